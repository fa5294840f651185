"""Two models on the same reports: their differences with paired intervals, and the labels that moved most."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import log

from .answer_notes import answer_notes
from .groups import group_differences, groups_by, require_grouping
from .intervals import contrast
from .label_table import label_rows
from .metrics import metric_of
from .pairing import Paired, load_paired, short_names
from .report_table import require_report_table, write_report_table
from .scoring import flat, metrics_of

MOVED_LABELS = 15
TRADE_OFF = "trade-off"


def load_together(
    sources: list[str], dataset: StrPath | None, release: str | None, **selection: Any
) -> dict[str, Paired]:
    """Loads runs or predictions files of one release, and returns them by their short names.

    A bare predictions file is paired with the release of the runs beside it.
    """
    names = short_names(sources)
    runs_first = sorted(zip(names, sources, strict=True), key=lambda named: Path(named[1]).is_file())
    loaded: dict[str, Paired] = {}
    for name, source in runs_first:
        first = next(iter(loaded.values()), None)
        if first and first.gold.release and Path(source).is_file():
            loaded[name] = load_paired(source, first.gold.release.address, first.gold.release.name, **selection)
        else:
            loaded[name] = load_paired(source, dataset, release, **selection)
    if len({paired.gold.release.digest for paired in loaded.values() if paired.gold.release}) > 1:
        raise InputError("These runs were made on different releases. Ask for one with --release, or take them apart.")
    return {name: loaded[name] for name in names}


def _moved_labels(first: Paired, second: Paired) -> list[dict[str, Any]]:
    moved = []
    for before, after in zip(label_rows(first), label_rows(second), strict=True):
        if before["f1"] != after["f1"]:
            described = {key: before[key] for key in ("label", "term", "bucket", "test_reports")}
            moved.append(described | {"first": before["f1"], "second": after["f1"]})
    # Weighted by support, or labels with one test report would fill the list.
    moved.sort(key=lambda row: -abs(row["second"] - row["first"]) * row["test_reports"] ** 0.5)
    return moved[:MOVED_LABELS]


def _verdict(metric: str, difference: Mapping[str, Any]) -> str | None:
    """Says whether the second model is clearly "better" or "worse", on a metric that only a better model can win."""
    row = metric_of(metric)
    interval = difference["interval"]
    if not (row.earns_verdict and interval) or interval[0] <= 0 <= interval[1]:
        return None
    return "better" if (interval[1] < 0) == row.lower_is_better else "worse"


def compare(
    first: StrPath,
    second: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 1000,
    seed: int = 0,
    by: str | None = None,
    per_report: StrPath | None = None,
    **selection: Any,
) -> dict[str, Any]:
    """Compares two models on the reports that both have, with paired 95% intervals.

    Args:
        first: A run's folder or Hub repository, or a predictions file.
        second: Likewise. Each difference is its score minus the first's.
        dataset: Where the gold labels are. By default `made`, else where the runs were made.
        release: By default the one that the runs were made on.
        bootstrap: The number of resamples.
        seed: For the resamples.
        by: Also compare Jaccard in each "quarter", "month", "product_code", "event_type" or "novelty", in `groups`.
        per_report: Write both models' results on each report to this CSV file.
        **selection: The keywords of `load_paired`, such as `split`, `after` and `before`.

    Returns:
        `differences` has each metric's two scores, their `difference`, its `interval` and a `verdict` on the second
        model: "better", "worse", "trade-off" where Jaccard clearly goes the other way, or None. `labels` has the labels
        whose F1 moved most.

    Examples:
        >>> compare("runs/baseline", "runs/mine")["differences"]["macro_f1"]["interval"]
    """
    require_grouping(by)
    require_report_table(per_report, [first, second])
    loaded = load_together([str(first), str(second)], dataset, release, **selection)
    keys = [{row.idx for row in paired.rows} for paired in loaded.values()]
    shared = keys[0] & keys[1]
    if not shared:
        raise InputError(f"{first} and {second} have no report in common. Predict the same reports with both.")
    if keys[0] != keys[1]:
        log.warning(f"They predict different reports, and are compared on the {len(shared):,} that both have.")
    models = [paired.only(shared) for paired in loaded.values()]
    groups = groups_by(models[0], by) if by else {}
    scores = [flat(metrics_of(paired)) for paired in models]
    differences: dict[str, dict[str, Any]] = {
        name: {
            "first": scores[0][name],
            "second": scores[1][name],
            "difference": estimate,
            "interval": None if half is None else [estimate - half, estimate + half],
        }
        for name, (estimate, half) in contrast(models, [-1, 1], bootstrap, seed).items()
    }
    warnings = [f"{name}: {text}" for name, result in zip(loaded, scores, strict=True) for text in result["warnings"]]
    by_group = group_differences(models[0], models[1], groups)
    # Pairing cannot undo it if a model chose the reports, by giving no row for those on which it would lose.
    choosers = [name for name, paired in loaded.items() if len(paired.rows) < len(paired.gold.references)]
    warnings += [f"{name}: Reports without its row are left out, so there is no verdict." for name in choosers]
    in_jaccard = _verdict("jaccard", differences["jaccard"])
    for metric, found in differences.items():
        verdict = None if choosers else _verdict(metric, found)
        # Guessing more labels can raise a macro-F1, and answering less can lower a Brier score. Both cost Jaccard.
        found["verdict"] = TRADE_OFF if verdict and in_jaccard and verdict != in_jaccard else verdict
    for found in by_group.values():
        found["verdict"] = None if choosers else _verdict("jaccard", found)
    comparison = {
        "names": list(loaded),
        **{key: scores[0][key] for key in ("n_evaluated", "n_test", "split", "selection", "release", "synthetic")},
        "ceilings": scores[0]["ceilings"],
        "differences": differences,
        "labels": _moved_labels(models[0], models[1]),
        "notes": [
            f"{name}: {text}"
            for name, paired in loaded.items()
            for text in (answer_notes(paired.run, paired.gold.split) if paired.run else ())
        ],
        "warnings": warnings,
    }
    if by:
        comparison["by"] = by
        comparison["groups"] = by_group
    if per_report:
        write_report_table(dict(zip(loaded, models, strict=True)), per_report)
    return comparison
