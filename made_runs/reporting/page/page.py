"""Fills the page's template."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2

from made_dataset.files import StrPath, require_not_input

from ...evaluation.comparing import load_together
from ...evaluation.scoring import score_paired
from ...outputs import PAGE
from ..console import figure, flat, reports_scored
from ..paper import COLUMNS, PAPER_COLUMNS, paper_results
from .entries import Entry
from .plots import PLOTS, colour, svg

HERE = Path(__file__).parent
LOWER_IS_BETTER = ("spearman", "ece_plus", "brier")
MISTAKES = 10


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
    PAGE.require_replaceable(Path(out))
    loaded = load_together(list(map(str, sources)), dataset, release)
    entries = [
        Entry(name, paired, flat(score_paired(paired, bootstrap=bootstrap, seed=seed)))
        for name, paired in loaded.items()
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
            if is_paper_test_set or any(entry.scores[key] is not None for entry in entries)
        },
        paper=paper_results(),
        paper_columns=PAPER_COLUMNS,
        is_paper_test_set=is_paper_test_set,
        lower_is_better=LOWER_IS_BETTER,
        plots=[(title, svg(draw, entries), caption) for title, (draw, caption) in PLOTS.items()],
        mistakes=[entry.mistakes(texts, scored_on.taxonomy, MISTAKES) for entry in entries],
        bootstrap=bootstrap,
        figure=figure,
        colour=colour,
        reports_scored=reports_scored,
    )
    PAGE.write_text(Path(out), page)
    return Path(out)
