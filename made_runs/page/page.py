"""Fills the page's template."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from made_dataset.files import StrPath, require_not_input, write_text

from ..comparing import load_together
from ..scoring import score_paired
from ..tables import figure, flat, reports_scored
from .entries import Entry
from .plots import PLOTS, colour, svg

HERE = Path(__file__).parent
COLUMNS = {
    "macro_f1": "Macro-F1",
    "macro_f1_head": "Head",
    "macro_f1_medium": "Medium",
    "macro_f1_tail": "Tail",
    "macro_f1_extreme_tail": "Extreme tail",
    "jaccard": "Jaccard",
    "prr": "PRR",
    "prr_stable": "PRR, stable",
    "spearman": "\N{GREEK SMALL LETTER RHO}",
    "ece_plus": "ECE+",
    "brier": "Brier",
}
LOWER_IS_BETTER = ("spearman", "ece_plus", "brier")
MISTAKES = 10


def paper_results() -> list[dict[str, Any]]:
    """As Agarwal et al. publish them, for their 10,288 test reports."""
    with (HERE / "paper_results.csv").open(encoding="utf-8") as file:
        return [
            row | {key: float(row[key]) if row.get(key) else None for key in COLUMNS} for row in csv.DictReader(file)
        ]


def write_report(
    sources: Sequence[StrPath],
    out: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 1000,
    seed: int = 0,
) -> Path:
    """`sources` are runs or predictions files, all for one release. The page quotes some of its test reports."""
    require_not_input(out, sources)
    loaded = load_together(list(map(str, sources)), dataset, release)
    entries = [
        Entry(name, own, flat(score_paired(own, bootstrap=bootstrap, seed=seed))) for name, own in loaded.items()
    ]
    scored_on = entries[0].paired.gold.release
    assert scored_on is not None
    texts = dict(zip(*scored_on.table("test", ["idx", "text"]).to_pydict().values(), strict=True))
    is_paper_test_set = bool(scored_on.manifest.get("is_paper_test_set"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    page = environment.get_template("page.html").render(
        release=scored_on,
        entries=entries,
        test_counts=Counter(code for codes in scored_on.table("test", ["labels"])[0].to_pylist() for code in codes),
        columns={
            key: name
            for key, name in COLUMNS.items()
            if is_paper_test_set or any(e.scores[key] is not None for e in entries)
        },
        paper=paper_results(),
        paper_columns={key: name for key, name in COLUMNS.items() if key not in ("prr_stable", "brier")},
        is_paper_test_set=is_paper_test_set,
        lower_is_better=LOWER_IS_BETTER,
        plots=[(title, svg(draw, entries), caption) for title, (draw, caption) in PLOTS.items()],
        mistakes=[entry.mistakes(texts, scored_on.taxonomy, MISTAKES) for entry in entries],
        bootstrap=bootstrap,
        figure=figure,
        colour=colour,
        reports_scored=reports_scored,
    )
    write_text(Path(out), page)
    return Path(out)
