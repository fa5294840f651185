"""The card of a published run."""

from collections.abc import Mapping, Sequence
from typing import Any

from huggingface_hub import EvalResult, ModelCardData

from made_core.hub import HUB_PREFIX
from made_core.text_tables import markdown_text

from ..decisions.notes import label_sets_note
from ..reporting.console import score_table
from .card_usage import Adapter, is_stock_model, usage
from .transformers_files import FINE_TUNED_KINDS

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
METRICS = {
    "micro_f1": "Micro-F1",
    "jaccard": "Jaccard",
    "prr": "PRR",
    "prr_stable": "PRR, stable",
    "spearman": "Spearman rho",
    "ece_plus": "ECE+",
}


def _origin(info: Mapping[str, Any]) -> str:
    """Says what the model learned from, as far as the run shows it."""
    release = f"release `{info['release']['name']}` of the {BENCHMARK}"
    settings = info["settings"]
    reports = f"reports received until {info['training_cutoff']}" if info["training_cutoff"] else "its training split"
    if info["kind"] not in DESCRIPTIONS:
        return f"It was evaluated on {release}. `run.json` has what its author recorded about how it was made."
    if info.get("members"):
        names = ", ".join(map(markdown_text, info["members"]))
        return (
            f"It fuses {names}, with weights from the validation split of {release}. `members/` has each one's files."
        )
    if info["kind"] != "prompted":
        return f"It was trained on {release}, on {reports}."
    if settings.get("trained_run"):
        return f"It was fine-tuned in another run, and was asked with the prompt of that training about {release}."
    origin = f"It was prompted, without training, on {release}."
    if settings.get("shots"):
        origin += f" Each prompt had up to {settings['shots']} example(s) from {reports}."
    return origin


def _limits(info: Mapping[str, Any], n_train: int | None) -> list[str]:
    """Returns a sentence for each way in which training or evaluation was cut short."""
    settings = info["settings"]
    limits = []
    if info["kind"] in FINE_TUNED_KINDS:
        cap = settings.get("max_train_samples")
        if cap and (n_train is None or cap < n_train):
            limits.append(f"Training was capped at {cap:,}{f' of {n_train:,}' if n_train else ''} reports.")
        if (settings.get("max_steps") or 0) > 0:
            limits.append(f"Training was capped at {settings['max_steps']:,} step(s).")
    for split, name in (("validation", "Validation"), ("test", "Evaluation")):
        reports = info["reports"][split]
        if reports["asked"] < reports["of"]:
            limits.append(f"{name} was capped at {reports['asked']:,} of {reports['of']:,} {split} reports.")
    if unanswered := sum(failure["split"] == "test" for failure in info.get("failed", ())):
        limits.append(f"{unanswered:,} test report(s) got no answer, and are not scored.")
    return limits


def _results(info: Mapping[str, Any], scores: Mapping[str, Any], task: str, dataset: str | None) -> list[EvalResult]:
    """The Hub shows these without the card's text, so the data set's name says what they were measured on."""
    release = info["release"]
    name = f"MADE {release['name']}"
    if release["synthetic"]:
        name += ", synthetic"
    if scores["n_evaluated"] < scores["n_test"]:
        name += f", {scores['n_evaluated']:,} of {scores['n_test']:,} test reports"
    values = [("macro_f1", "Macro-F1", scores["macro_f1"]["overall"])]
    values += [(key, title, scores.get(key)) for key, title in METRICS.items()]
    return [
        EvalResult(
            task_type=task,
            dataset_type=dataset or "made",
            dataset_name=name,
            dataset_config=release["name"],
            dataset_split="test",
            metric_type=key,
            metric_name=title,
            metric_value=round(float(value), 4),
        )
        for key, title, value in values
        if value is not None
    ]


def _header(info: Mapping[str, Any], scores: Mapping[str, Any], base_model: str | None, is_adapter: bool) -> str:
    address = info["release"]["dataset"]
    dataset = address.removeprefix(HUB_PREFIX).removeprefix("datasets/").partition("@")[0] if address else None
    library = None
    if is_stock_model(info):
        library = "peft" if is_adapter else "transformers"
    return ModelCardData(
        language=["en"],
        tags=["made", "multi-label-classification"],
        library_name=library,
        pipeline_tag="text-generation" if info["kind"] == "generative" else "text-classification",
        base_model=base_model,
        datasets=[dataset] if dataset else None,
        model_name=info["model"],
        eval_results=_results(info, scores, "text-classification", dataset) or None,
    ).to_yaml()


def model_card(
    info: Mapping[str, Any],
    scores: Mapping[str, Any],
    base_model: str | None,
    *,
    repo: str = ".",
    n_train: int | None = None,
    adapter: Adapter | None = None,
    members: Sequence[Mapping[str, Any]] = (),
) -> str:
    """Returns the text of a run's README.md.

    Args:
        info: The published `run.json`, with its `kind`.
        scores: What `score` gives for the run.
        base_model: The Hub repository that training started from.
        repo: Where the card's examples load the run from.
        n_train: The size of the release's training split.
        adapter: For a LoRA run, its base model.
        members: For an ensemble, the published `run.json` of each run within it.
    """
    limits = " ".join(filter(None, [label_sets_note(info.get("decided_for")), *_limits(info, n_train)]))
    return CARD.format(
        header=_header(info, scores, base_model, adapter is not None),
        model=markdown_text(info["model"]),
        description=DESCRIPTIONS.get(info["kind"], "A model"),
        origin=_origin(info),
        usage=usage(info, repo, adapter, members),
        limits=f"{limits}\n\n" if limits else "",
        table=score_table({"score": scores}),
    )
