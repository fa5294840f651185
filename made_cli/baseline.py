"""The command that trains the CPU model."""

from pathlib import Path
from typing import Annotated

from typer import Option

import made_dataset

from .options import Dataset, ReleaseName


def baseline(
    dataset: Dataset = "made",
    release: ReleaseName = None,
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder.")] = Path("runs/baseline"),
    model: Annotated[
        str, Option(metavar="NAME", help="`stack` is the full CPU model, and `linear` a plain and quicker one.")
    ] = "stack",
    embedder: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Also compare each clause with the codes by meaning, which is far slower. Name a "
            "sentence-transformers model, or write `onnx:` before the name of an ONNX one, which needs no PyTorch.",
        ),
    ] = None,
    phrases: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Your own words for codes: a workbook or CSV file with the columns Code and Phrase."
        ),
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The random seed for the network, and for folds without dates.")] = 0,
    max_eval_samples: Annotated[
        int | None,
        Option(
            "--max-eval-samples",
            "--max_eval_samples",
            metavar="N",
            help="Predict at most this many validation and test reports.",
        ),
    ] = None,
    max_validation_samples: Annotated[
        int | None,
        Option(
            "--max-validation-samples",
            "--max_validation_samples",
            metavar="N",
            help="Predict at most this many validation reports.",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another run in that folder.")] = False,
    purpose: Annotated[
        str | None,
        Option(
            "--for",
            metavar="USE",
            help="`coding` trains on the newest reports too; `benchmark` holds them out, for scores. Default: coding "
            "if the release has decisions from a review, or is from your own sheets and no dates were given.",
        ),
    ] = None,
) -> None:
    """Train the CPU model, write a run, and print its scores.

    Example: made baseline --dataset made --out runs/baseline
    """
    chosen = made_dataset.load(dataset, release)
    from made_runs.reporting import run_summary
    from made_training.cpu.baseline import coding_summary, train_baseline

    run = train_baseline(
        chosen,
        out,
        model=model,
        embedder=embedder,
        phrases=phrases,
        seed=seed,
        max_eval_samples=max_eval_samples,
        max_validation_samples=max_validation_samples,
        overwrite=overwrite,
        purpose=purpose,
    )
    if run.metadata.for_coding:
        print(coding_summary(run, chosen))
        return
    print(run_summary(run, chosen))
    if chosen.has_own_reports:
        unlearned = chosen.size("validation") + chosen.size("test_full")
        print(f"The newest {unlearned:,} reports were held out. To learn from them too, add --for coding --overwrite.")
