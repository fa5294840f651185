"""Puts a run's model on the Hub, with its card, thresholds and scores."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from made_dataset.files import share_or_copy, write_json, write_text
from made_dataset.hub import upload
from made_dataset.release import Release

from .gold import Gold
from .run import INFO, Run
from .scoring import score
from .tables import score_table
from .task import NAME as TASK
from .task import Task

CARD = """\
---
{header}---

# {model}, trained on MADE

A {paradigm} model that gives a medical-device adverse-event report its IMDRF Annex A and E codes. It was trained on
release `{release}` of the [MADE benchmark](https://aclanthology.org/2026.acl-long.2148/){cutoff}. It assists a
person's coding and does not replace it.

```text
{table}
```

`task.json` holds the labels, the text template and any thresholds; `run.json` the settings and library versions;
`scores.json` every score; and `test.jsonl` the predictions.
"""


def _without_local_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_local_paths(inner) for key, inner in value.items()}
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def export_run(run: Run, release: Release, out: Path) -> None:
    """The model lies at the top, where `from_pretrained` looks. IMDRF's definitions and all report text stay out."""
    run.require_finished()
    rewritten = shutil.ignore_patterns(TASK, "README.md", INFO)
    shutil.copytree(run.model_folder, out, ignore=rewritten, copy_function=share_or_copy, dirs_exist_ok=True)
    for path in (*run.folder.glob("*.jsonl"), *run.folder.glob("*.npy")):
        share_or_copy(path, out / path.name)
    task = Task.load(run.model_folder)
    task.taxonomy = task.taxonomy.without_definitions()
    task.save(out)
    info, scores = _without_local_paths(run.info), score(run.folder, gold=Gold.of_release(release))
    write_json(out / INFO, info)
    write_json(out / "scores.json", scores)
    header = {"language": ["en"], "tags": ["made", "multi-label-classification"]}
    card = CARD.format(
        header=yaml.safe_dump(header | ({"base_model": info["model"]} if info["model"].count("/") == 1 else {})),
        model=info["model"],
        paradigm=info["paradigm"],
        release=info["release"]["name"],
        cutoff=f", on reports received until {info['training_cutoff']}" if info["training_cutoff"] else "",
        table=score_table({"score": scores}),
    )
    write_text(out / "README.md", card)


def publish_run(run: Run, release: Release, repo: str, *, private: bool = True, token: str | None = None) -> str:
    """Returns the repository's address."""
    with TemporaryDirectory(dir=run.folder, prefix=".") as folder:
        export_run(run, release, Path(folder))
        return upload(Path(folder), repo, "model", "Add the model and its scores", private=private, token=token)
