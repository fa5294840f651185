"""`made predict`: loads a run's model, and hands it to `made_runs.coding`."""

from collections.abc import Sequence
from pathlib import Path

from made_core.files import StrPath, as_list
from made_dataset.readers.sheets.spreadsheet import Columns
from made_runs.coding.pipeline import CodingJob, CodingOptions
from made_runs.coding.rules.event_types import TypeMapping
from made_runs.coding.rules.row_rules import ALWAYS_REVIEW
from made_runs.coding.sheet import CodedSheet
from made_runs.coding.threshold.audit import AUDIT_SHARE
from made_runs.coding.threshold.review_threshold import Goal
from made_runs.model import Model
from made_runs.run import Run

from .models import LoadOptions, as_model_of, load_with
from .privacy import hosts_of, hub_offline


def code_reports(
    run: StrPath | Run,
    inputs: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    columns: Columns | None = None,
    review_rate: float | None = None,
    target_jaccard: float | None = None,
    threshold_from: StrPath | Sequence[StrPath] = (),
    always_review: str | Sequence[str] = ALWAYS_REVIEW,
    dataset: StrPath | None = None,
    base_url: str | None = None,
    allow_remote: bool = False,
    encoding: str | None = None,
    model: Model | None = None,
    trust_code: bool = False,
    audit: float = AUDIT_SHARE,
    map_event_type: TypeMapping = (),
    target_exact: float | None = None,
    with_excerpts: bool = False,
    terminology: StrPath | Sequence[StrPath] = (),
) -> CodedSheet:
    """Codes every row of some files, and marks those that a person should check.

    Args:
        run: A finished run. It gives the labels, the review threshold and, without `model`, the model.
        inputs: Spreadsheets, or FDA's files.
        out: The coded sheet to write, if any.
        columns: The names of a spreadsheet's columns. Those left out are the history's, if the run learned from one.
        review_rate: Set the threshold that sends this share of held-out reports to review.
        target_jaccard: Set it so that the accepted reports have this mean Jaccard. Without another goal, it is 0.8.
        threshold_from: Logs of decisions, or coded rows, to set it on in place of the validation reports.
        always_review: The event types that always need review, or "none".
        dataset: Where the run's dataset is, if it moved and is needed.
        base_url: A served run's server, if it moved.
        allow_remote: Allow sending the text to a run's server.
        encoding: That of text files which are not Unicode.
        model: Your own object with `predict(texts)`, for a run from `write_run`.
        trust_code: Allow running the Python file that a run of `--model_class` or `made calibrate --signal` holds.
        audit: The share of the accepted reports that people check all the same.
        map_event_type: What your own event types mean, as in `{"Fatal": "Death"}` or `["Fatal=Death"]`.
        target_exact: Set the threshold so that this share of the accepted reports is exactly right.
        with_excerpts: Quote the beginning of the nearest training reports, which are about other people.
        terminology: FDA's terminology, for a run whose own lacks Annexes B, C, D, F and G. By default it is taken from
            `MADE_TERMINOLOGY` or the cache, and never downloaded.

    Returns:
        The coded reports.

    Examples:
        >>> sheet = code_reports("runs/baseline", "complaints.xlsx", "coded.xlsx", columns=Columns("Description"))
    """
    options = CodingOptions(
        goal=Goal.of(review_rate, target_jaccard, target_exact),
        columns=columns,
        encoding=encoding,
        threshold_from=as_list(threshold_from),
        always_review=always_review,
        map_event_type=map_event_type,
        audit=audit,
        with_excerpts=with_excerpts,
        dataset=dataset,
        terminology=as_list(terminology),
    )
    run = run if isinstance(run, Run) else Run(run)
    run.require_finished()
    hosts = hosts_of(run, base_url, allow_remote) if model is None else []
    job = CodingJob(run, as_list(inputs), None if out is None else Path(out), options)
    with job.workspace() as work, hub_offline(model is None and not allow_remote):
        if model is not None:
            # Its answers are not kept, since nothing tells whether it is the same model the next time.
            return job.code(as_model_of(run, model, trust_code), None, "Your own model was given the text.")
        loaded = load_with(run, LoadOptions(dataset, base_url, allow_remote, work / "answers", trust_code))
        privacy = f"The text was sent to {' and '.join(hosts)}." if hosts else "The text did not leave the computer."
        return job.code(loaded, work, privacy)
