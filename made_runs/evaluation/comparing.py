"""Two models on the same reports: their differences with paired intervals, and the labels that moved most."""

from pathlib import Path
from typing import Any

from made_dataset.errors import InputError
from made_dataset.files import StrPath
from made_dataset.progress import log

from ..reporting.console import flat
from .intervals import contrast
from .label_table import label_rows
from .pairing import Paired, load_paired, short_names
from .scoring import score_paired

MOVED_LABELS = 15


def load_together(
    sources: list[str], dataset: StrPath | None, release: str | None, **selection: Any
) -> dict[str, Paired]:
    """By short name. A bare predictions file is paired with the release of the runs beside it."""
    names, loaded = short_names(sources), dict[str, Paired]()
    for name, source in sorted(zip(names, sources, strict=True), key=lambda pair: Path(pair[1]).is_file()):
        first = next(iter(loaded.values()), None)
        own = first.gold.release if first and Path(source).is_file() else None
        loaded[name] = load_paired(source, own.address if own else dataset, own.name if own else release, **selection)
    if len({paired.gold.release.digest for paired in loaded.values() if paired.gold.release}) > 1:
        raise InputError("These runs were made on different releases. Ask for one with --release, or take them apart.")
    return {name: loaded[name] for name in names}


def compare(
    first: StrPath,
    second: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 1000,
    seed: int = 0,
    **selection: Any,
) -> dict[str, Any]:
    """Each difference is the second's score minus the first's, on the reports that both have."""
    loaded = load_together([str(first), str(second)], dataset, release, **selection)
    keys = [{row.idx for row in paired.rows} for paired in loaded.values()]
    if not (shared := keys[0] & keys[1]):
        raise InputError(f"{first} and {second} have no test report in common. Predict the same reports with both.")
    if keys[0] != keys[1]:
        log.warning(f"They predict different reports, and are compared on the {len(shared):,} that both have.")
    models = [paired.only(shared) for paired in loaded.values()]
    scores = [score_paired(paired) for paired in models]
    differences = {
        name: {
            "first": flat(scores[0])[name],
            "second": flat(scores[1])[name],
            "difference": estimate,
            "interval": [estimate - half, estimate + half],
        }
        for name, (estimate, half) in contrast(models, [-1, 1], bootstrap, seed).items()
    }
    labels = [
        {key: one[key] for key in ("label", "term", "bucket", "test_reports")}
        | {"first": one["f1"], "second": other["f1"]}
        for one, other in zip(*map(label_rows, models), strict=True)
        if one["f1"] != other["f1"]
    ]
    # Weighted by support, or labels with one test report would fill the list.
    labels.sort(key=lambda row: -abs(row["second"] - row["first"]) * row["test_reports"] ** 0.5)
    return {
        "names": list(loaded),
        **{key: scores[0][key] for key in ("n_evaluated", "n_test", "release", "synthetic")},
        "differences": differences,
        "labels": labels[:MOVED_LABELS],
        "warnings": [f"{name}: {text}" for name, own in zip(loaded, scores, strict=True) for text in own["warnings"]],
    }
