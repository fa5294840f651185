"""Puts a run's model on the Hub, with its card, thresholds and scores. Only files that the run lists go up."""

import re
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from made_dataset import inventory
from made_dataset.errors import InputError
from made_dataset.files import digest_of, share_or_copy, write_json, write_text
from made_dataset.hub import Destination, is_on_hub
from made_dataset.inventory import Inventory, is_behind_link
from made_dataset.progress import log
from made_dataset.release import Release
from made_dataset.stored import as_typed, read_json, read_versioned

from . import run_files
from .evaluation.gold import Gold
from .evaluation.scoring import score
from .metadata import RunMetadata
from .model_card import model_card
from .run import FORMAT_VERSION, Run
from .run_files import CARD, EXCERPTS, INFO, SCORES
from .task import NAME as TASK

# A model's answers can quote the report.
MAY_HOLD_TEXT = ("generations", EXCERPTS)
PROMPT_SETTINGS = ("system_prompt", "user_template")
ADAPTER_CONFIG = "adapter_config.json"


def _is_local_path(text: str) -> bool:
    is_absolute = PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute()
    return "\n" not in text and (is_absolute or bool(re.match(r"(\.\.?|~)[/\\]", text)))


def _without_local_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_local_paths(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_without_local_paths, value))
    return PureWindowsPath(value).name if isinstance(value, str) and _is_local_path(value) else value


def _published_info(run: Run, with_text: bool) -> dict[str, Any]:
    info = _without_local_paths(run.info)
    dataset = run.metadata.release.dataset
    info["release"]["dataset"] = dataset if dataset and is_on_hub(dataset) else None
    info.pop("server", None)
    if not with_text:  # a user's own prompt may quote reports, and a server's error the prompt
        prompts = [info["settings"].pop(key, None) for key in PROMPT_SETTINGS]
        if any(prompts):
            info["withheld_prompt"] = digest_of(prompts)
        info["failed"] = [failure | {"cause": ""} for failure in info.get("failed", ())]
    return info


def _files_to_copy(run: Run, with_text: bool) -> dict[str, Path]:
    """Returns the checked files that go up unchanged but for local paths, by their names on the Hub."""
    predictions = filter(run_files.PREDICTIONS.matches, run.inventory.names())
    files = run.model_files() | {name: run.inventory.checked(name) for name in predictions}
    withheld = {TASK, CARD, INFO, *(() if with_text else MAY_HOLD_TEXT)}
    files = {name: path for name, path in files.items() if name.partition("/")[0] not in withheld}
    for path in files.values():
        name = path.relative_to(run.folder).as_posix()
        # The Hub's cache is made of links. Elsewhere only a hash can show that one leads to the run's own file.
        if is_behind_link(run.folder, name) and not (run.is_on_hub or run.inventory.files.get(name)):
            raise InputError(f"{path} is a link, and is not published. Put the file itself in its place.")
    return files


def _copy(source: Path, target: Path) -> None:
    """Libraries write the folder that a model was loaded from into its configuration files."""
    config = read_json(source) if source.name.endswith("config.json") else None
    origins = {key: config[key] for key in config if key.endswith("name_or_path")} if isinstance(config, dict) else {}
    if config and _without_local_paths(origins) != origins:
        write_json(target, config | _without_local_paths(origins))
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        share_or_copy(source, target)


def export_run(run: Run, release: Release, out: Path, with_definitions: bool, with_text: bool) -> None:
    """Writes what goes up into `out`. The model lies at the top, where `from_pretrained` looks."""
    run.require_finished()
    if release.has_own_reports and not with_text:
        raise InputError(
            f"{run.folder} learned from your own spreadsheets, and a model can give away words of its training text. "
            "To publish it all the same, add --with-text."
        )
    files = _files_to_copy(run, with_text)
    task = run.task()
    run.validation(task.labels)  # checks the counts
    scores = score(run.folder, gold=Gold.of_release(release))
    info = _published_info(run, with_text)
    base_model = run.metadata.model if is_on_hub(run.metadata.model) else None
    if ADAPTER_CONFIG in files and Path(run.metadata.model).exists():
        log.warning(f"The adapter's base model is the folder {info['model']}, which others need too. Publish it apart.")

    published = Inventory.empty(out, run_files.published_layout(run.metadata))
    published.claim([*files, TASK, INFO, SCORES, CARD])
    for name, path in files.items():
        _copy(path, out / name)
    if not with_definitions:
        task.taxonomy = task.taxonomy.without_definitions()
    task.save(out)
    write_json(out / INFO, info)
    write_json(out / SCORES, scores)
    write_text(out / CARD, model_card(info, scores, base_model))
    published.close()


def _published_before(to: Destination, names: list[str]) -> list[str]:
    """Picks the files of an earlier run from those in the repository."""
    if inventory.NAME in names and (path := to.current_file("model", inventory.NAME)):
        return [inventory.NAME, *Inventory(path.parent, run_files.PREDICTIONS).files]
    if INFO in names and (path := to.current_file("model", INFO)):
        metadata = as_typed(read_versioned(path, FORMAT_VERSION), RunMetadata, path)
        return list(filter(run_files.published_layout(metadata, any_model=True).matches, names))
    return []


def publish_run(
    run: Run, release: Release, to: Destination, *, with_definitions: bool = False, with_text: bool = False
) -> str:
    """Uploads a finished run, and removes what an earlier one left in the repository. Returns where it went."""
    to.require_ready()
    with to.staging() as out:
        export_run(run, release, out, with_definitions, with_text)
        return to.deliver(out, "model", "Add the model and its scores", ours=lambda names: _published_before(to, names))
