"""Turns a template into one self-contained page."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from pathlib import Path
from urllib.parse import urlsplit

import jinja2

from made_runs.evaluation.metrics import METRICS
from made_runs.outputs import with_checksum

from ..paper import PAPER_METRICS, PAPER_REPORTS, paper_results
from ..result_tables import SYNTHETIC
from ..table import Column, Figure, Name
from .details import detail_tables, signal_meanings
from .drawing import swatch
from .standings import Verdict, column_group, findings, headline, standings_metrics, ties_out_of_order

TEMPLATES = Path(__file__).with_name("templates")


def web_address(link: str | None) -> str | None:
    """Returns a link if it is an http or https address, since any other kind could run a script or open a file."""
    if not link or not re.fullmatch(r"https?://[^\s\x00-\x1f]+", link, re.IGNORECASE):
        return None
    try:
        return link if urlsplit(link).hostname else None
    except ValueError:
        return None


def _in_page_words(warning: str) -> str:
    """Puts the headings of the columns in place of the keys that a scorer's warning names."""
    return re.sub(r"\b(prr_stable|brier)\b", lambda key: f"“{METRICS[key[0]].heading}”", warning)


def _spans(groups: Iterable[str]) -> list[tuple[str, int]]:
    """Joins the neighbouring columns that are in one group."""
    return [(group, len(list(columns))) for group, columns in groupby(groups)]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.filters["spans"] = _spans
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["in_page_words"] = _in_page_words
    environment.filters["column_group"] = column_group
    environment.tests["figure"] = lambda cell: isinstance(cell, Figure)
    environment.tests["name"] = lambda cell: isinstance(cell, Name)
    environment.globals |= {
        "METRICS": METRICS,
        "PAPER_METRICS": PAPER_METRICS,
        "PAPER_REPORTS": PAPER_REPORTS,
        "SYNTHETIC": SYNTHETIC,
        "Column": Column,
        "Figure": Figure,
        "Verdict": Verdict,
        "detail_tables": detail_tables,
        "findings": findings,
        "headline": headline,
        "paper_results": paper_results,
        "signal_meanings": signal_meanings,
        "standings_metrics": standings_metrics,
        "swatch": swatch,
        "ties_out_of_order": ties_out_of_order,
        "web_address": web_address,
    }
    return environment


def render(template: str, **values: object) -> str:
    """Fills in one of the templates. Every value is escaped, unless it is `Markup`."""
    page = _environment().get_template(template).render(**values)
    return with_checksum(re.sub(r"\r\n?", "\n", page))  # a quoted report may have other line ends
