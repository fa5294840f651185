"""The card of a published run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from made_core.hub import HUB_PREFIX
from made_core.text_tables import markdown_text

from ..evaluation import card_values
from ..metadata import FINE_TUNED_KINDS, RunMetadata
from ..reporting.console import score_table
from .card_usage import Adapter, is_stock_model, usage

CARD = """\
---
{header}
---

# {model} on MADE

{description} that gives a medical-device adverse-event report its IMDRF Annex A and E codes. It assists a person's
coding and does not replace it.

{origin}

## Usage

{usage}

## Results

{limits}```text
{table}
```

`task.json` holds the labels, the text template and any thresholds; `run.json` the settings and library versions;
`scores.json` every score; and `test.jsonl` the predictions.
"""
BENCHMARK = "[MADE benchmark](https://aclanthology.org/2026.acl-long.2148/)"
DESCRIPTIONS = {
    "stack": "A CPU model",
    "linear": "A linear model on TF-IDF",
    "discriminative": "A fine-tuned classifier",
    "generative": "A fine-tuned generative model",
    "prompted": "A prompted language model",
    "ensemble": "An ensemble",
}


def _origin(metadata: RunMetadata) -> str:
    """Says what the model learned from, as far as the run shows it."""
    release = f"release `{metadata.release.name}` of the {BENCHMARK}"
    settings = metadata.settings
    reports = f"reports received until {metadata.training_cutoff}" if metadata.training_cutoff else "its training split"
    if metadata.kind not in DESCRIPTIONS:
        return f"It was evaluated on {release}. `run.json` has what its author recorded about how it was made."
    if metadata.members:
        names = ", ".join(map(markdown_text, metadata.members))
        return (
            f"It fuses {names}, with weights from the validation split of {release}. `members/` has each one's files."
        )
    if metadata.kind != "prompted":
        return f"It was trained on {release}, on {reports}."
    if settings.get("trained_run"):
        return f"It was fine-tuned in another run, and was asked with the prompt of that training about {release}."
    origin = f"It was prompted, without training, on {release}."
    if settings.get("shots"):
        origin += f" Each prompt had up to {settings['shots']} example(s) from {reports}."
    return origin


def _limits(metadata: RunMetadata, n_train: int) -> list[str]:
    """Returns a sentence for each way in which training or evaluation was cut short."""
    settings = metadata.settings
    limits = []
    if metadata.kind in FINE_TUNED_KINDS:
        cap = settings.get("max_train_samples")
        if cap and cap < n_train:
            limits.append(f"Training was capped at {cap:,} of {n_train:,} reports.")
        if (settings.get("max_steps") or 0) > 0:
            limits.append(f"Training was capped at {settings['max_steps']:,} step(s).")
    for split, name in (("validation", "Validation"), ("test", "Evaluation")):
        reports = metadata.reports[split]
        if reports.asked < reports.of:
            limits.append(f"{name} was capped at {reports.asked:,} of {reports.of:,} {split} reports.")
    if unanswered := sum(failure.split == "test" for failure in metadata.failed):
        limits.append(f"{unanswered:,} test report(s) got no answer, and are not scored.")
    return limits


def _results(metadata: RunMetadata, scores: Mapping[str, Any], task: str, dataset: str | None) -> list[EvalResult]:
    """The Hub shows these without the card's text, so the data set's name says what they were measured on."""
    release = metadata.release
    name = f"MADE {release.name}"
    if release.synthetic:
        name += ", synthetic"
    if scores["n_evaluated"] < scores["n_test"]:
        name += f", {scores['n_evaluated']:,} of {scores['n_test']:,} test reports"
    return [
        EvalResult(
            task_type=task,
            dataset_type=dataset or "made",
            dataset_name=name,
            dataset_config=release.name,
            dataset_split="test",
            metric_type=metric.key,
            metric_name=metric.title,
            metric_value=round(value, 4),
        )
        for metric, value in card_values(scores).items()
    ]


def _header(metadata: RunMetadata, scores: Mapping[str, Any], base_model: str | None, is_adapter: bool) -> str:
    address = metadata.release.dataset
    dataset = address.removeprefix(HUB_PREFIX).removeprefix("datasets/").partition("@")[0] if address else None
    library = None
    if is_stock_model(metadata):
        library = "peft" if is_adapter else "transformers"
    return ModelCardData(
        language=["en"],
        tags=["made", "multi-label-classification"],
        library_name=library,
        pipeline_tag="text-generation" if metadata.kind == "generative" else "text-classification",
        base_model=base_model,
        datasets=[dataset] if dataset else None,
        model_name=metadata.model,
        eval_results=_results(metadata, scores, "text-classification", dataset) or None,
    ).to_yaml()


@dataclass
class PublishedRun:
    """What a card is written from. The records are the published ones, which name no local folder."""

    repo: str  # where the card's examples load the run from
    metadata: RunMetadata
    members: Sequence[RunMetadata]
    n_train: int
    base_model: str | None  # the Hub repository that training started from
    adapter: Adapter | None
    label_sets_note: str | None


def model_card(run: PublishedRun, scores: Mapping[str, Any]) -> str:
    """Returns the text of a run's README.md."""
    metadata = run.metadata
    limits = " ".join(filter(None, [run.label_sets_note, *_limits(metadata, run.n_train)]))
    return CARD.format(
        header=_header(metadata, scores, run.base_model, run.adapter is not None),
        model=markdown_text(metadata.model),
        description=DESCRIPTIONS.get(metadata.kind, "A model"),
        origin=_origin(metadata),
        usage=usage(metadata, run.repo, run.adapter, run.members),
        limits=f"{limits}\n\n" if limits else "",
        table=score_table({"score": scores}),
    )
