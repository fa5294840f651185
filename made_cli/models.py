"""The command that codes a sheet."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from .options import (
    DateColumn,
    DeviceColumns,
    Encoding,
    EventTypeColumn,
    IdColumn,
    Inputs,
    LabelColumns,
    Sheet,
    TextColumns,
)
from .review import OtherAnnexes


def predict(
    run: Annotated[str, Argument(metavar="RUN", help="The model: a run's folder, or its Hub repository.")],
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="FILE", help="The coded sheet: .xlsx, .csv or .jsonl.")],
    text_column: TextColumns = None,
    id_column: IdColumn = None,
    device_column: DeviceColumns = None,
    event_type_column: EventTypeColumn = None,
    label_column: LabelColumns = None,
    sheet: Sheet = None,
    review_rate: Annotated[
        float | None,
        Option(metavar="SHARE", help="Send about this share of the rows to review for their uncertainty."),
    ] = None,
    target_jaccard: Annotated[
        float | None,
        Option(
            metavar="J",
            help="Accept rows only so far that their mean overlap with the right codes (Jaccard) is at least this, "
            "with 90% confidence. Default: 0.8.",
        ),
    ] = None,
    target_exact: Annotated[
        float | None,
        Option(metavar="SHARE", help="Accept rows only so far that this share of them is exactly right."),
    ] = None,
    threshold_from: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="Test the model on these coded rows or logs of decisions, in place of its own validation "
            "reports; repeatable.",
        ),
    ] = None,
    always_review: Annotated[
        list[str] | None,
        Option(
            metavar="TYPES",
            help="Event types that always need review. Default: death,injury. With `none`, a text need not be "
            "known to be harmless either.",
        ),
    ] = None,
    dataset: Annotated[
        str | None, Option(metavar="DIR", help="Where the run's dataset is, if it moved and is needed.")
    ] = None,
    base_url: Annotated[str | None, Option(metavar="URL", help="A served run's server, if it moved.")] = None,
    allow_remote: Annotated[bool, Option("--allow-remote", help="Allow sending the text to a run's server.")] = False,
    encoding: Encoding = None,
    trust_code: Annotated[
        bool,
        Option(
            "--trust-code",
            help="Allow running the Python file that a run of --model_class, or of made calibrate --signal, holds.",
        ),
    ] = False,
    date_column: DateColumn = None,
    audit: Annotated[
        float | None, Option(metavar="SHARE", help="Queue this share of the accepted rows as an audit. Default: 0.05.")
    ] = None,
    map_event_type: Annotated[
        list[str] | None,
        Option(metavar="WORD=TYPE", help="What an event type of your own means, as in Fatal=Death; repeatable."),
    ] = None,
    with_excerpts: Annotated[
        bool, Option("--with-excerpts", help="Quote the nearest training reports, which are about other people.")
    ] = False,
    terminology: OtherAnnexes = None,
) -> None:
    """Code reports with a trained run, and mark those that a person should check.

    A run that learned from your own sheets knows their columns, so a sheet in the same layout needs no options.

    Example: made predict runs/baseline complaints.xlsx --text-column Description --out coded.xlsx
    """
    from made_dataset import Columns
    from made_runs import Run
    from made_runs.coding.rules.row_rules import ALWAYS_REVIEW
    from made_runs.coding.threshold.audit import AUDIT_SHARE
    from made_training.coding import code_reports

    opened = Run(run)
    columns = None
    if text_column or id_column or device_column or event_type_column or label_column or date_column or sheet:
        history = opened.metadata.columns
        columns = Columns(
            text=text_column or (history.text if history else ()),
            id=id_column,
            device=device_column or (),
            event_type=event_type_column,
            labels=label_column or (),
            date=date_column,
            sheet=sheet,
        )
    coded = code_reports(
        opened,
        inputs,
        out,
        columns=columns,
        review_rate=review_rate,
        target_jaccard=target_jaccard,
        target_exact=target_exact,
        with_excerpts=with_excerpts,
        threshold_from=threshold_from or (),
        always_review=always_review or ALWAYS_REVIEW,
        audit=AUDIT_SHARE if audit is None else audit,
        map_event_type=map_event_type or (),
        dataset=dataset,
        base_url=base_url,
        allow_remote=allow_remote,
        trust_code=trust_code,
        encoding=encoding,
        terminology=terminology or (),
    )
    print(*(f"{name}: {text}" for name, text in coded.summary().items()), sep="\n")
    about = "its About sheet" if out.suffix.lower() == ".xlsx" else f"{out}.about.md"
    print(f"The suggested codes are in {out}, and {about} has the details.")
    print(f"Decide the rows that need review there, and then run `made review {out} --out final.xlsx`.")
    if any(report.answer.failure for report in coded.reports):
        raise Exit(1)
