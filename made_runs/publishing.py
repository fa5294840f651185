"""Puts a run's model on the Hub, with its card, thresholds and scores."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from made_dataset.errors import InputError
from made_dataset.files import share_or_copy, write_json, write_text
from made_dataset.hub import Destination, is_on_hub
from made_dataset.release import Release

from .gold import Gold
from .run import EXCERPTS, INFO, Run
from .scoring import score
from .tables import score_table
from .task import NAME as TASK
from .task import Task

# A model's answers can quote the report.
MAY_HOLD_TEXT = ("generations", EXCERPTS)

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
    return Path(value).name if isinstance(value, str) and "\n" not in value and Path(value).is_absolute() else value


def export_run(run: Run, release: Release, out: Path, with_definitions: bool, with_text: bool) -> None:
    """The model lies at the top, where `from_pretrained` looks."""
    run.require_finished()
    if release.has_own_reports and not with_text:
        raise InputError(
            f"{run.folder} learned from your own spreadsheets, and a model can give away words of its training text. "
            "To publish it all the same, add --with-text."
        )
    withheld = shutil.ignore_patterns(TASK, "README.md", INFO, ".*", *() if with_text else MAY_HOLD_TEXT)
    shutil.copytree(run.model_folder, out, ignore=withheld, copy_function=share_or_copy, dirs_exist_ok=True)
    for path in (*run.folder.glob("*.jsonl"), *run.folder.glob("*.npy")):
        share_or_copy(path, out / path.name)
    if with_text and (run.folder / "generations").exists():
        shutil.copytree(
            run.folder / "generations", out / "generations", copy_function=share_or_copy, dirs_exist_ok=True
        )
    task = Task.load(run.model_folder)
    task.taxonomy = task.taxonomy if with_definitions else task.taxonomy.without_definitions()
    task.save(out)
    info, scores = _without_local_paths(run.info), score(run.folder, gold=Gold.of_release(release))
    info["release"]["dataset"] = run.info["release"]["dataset"] if is_on_hub(run.info["release"]["dataset"]) else None
    info.pop("server", None)
    if not with_text:  # a user's own prompt may quote reports, and a server's error the prompt
        info["settings"] = {k: v for k, v in info["settings"].items() if k not in ("system_prompt", "user_template")}
        info["failed"] = [one | {"cause": ""} for one in info.get("failed", ())]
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


def publish_run(
    run: Run, release: Release, to: Destination, *, with_definitions: bool = False, with_text: bool = False
) -> str:
    """Returns where it went."""
    to.require_ready()
    with to.staging() as out:
        export_run(run, release, out, with_definitions, with_text)
        return to.deliver(out, "model", "Add the model and its scores")
