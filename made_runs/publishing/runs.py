"""Puts a run's model on the Hub, with its card, thresholds and scores. Only files that the run lists go up."""

import re
from pathlib import Path, PurePosixPath, PureWindowsPath

from made_core import inventory
from made_core.errors import InputError
from made_core.files import copy_file, digest_of, write_json, write_text
from made_core.hub import Destination, is_on_hub
from made_core.inventory import Inventory
from made_core.ownership import is_behind_link
from made_core.progress import log
from made_core.stored import as_typed, read_json, read_versioned
from made_dataset.storage.release import Release

from .. import run_files
from ..decisions.deciding import label_sets_note
from ..evaluation.gold import Gold
from ..evaluation.scoring import score
from ..metadata import FINE_TUNED_KINDS, FORMAT_VERSION, RunMetadata
from ..migrations import upgraded_metadata
from ..run import Run
from ..run_files import CARD, EXCERPTS, INFO, SCORES
from ..task import NAME as TASK
from .card_usage import Adapter
from .model_card import PublishedRun, model_card
from .transformers_files import ADAPTER_CONFIG, BASE_CONFIG, CONFIG, set_tokenizer_to_run

# A model's answers and its reasoning can quote the report.
MAY_HOLD_TEXT = ("generations", EXCERPTS)
PROMPT_SETTINGS = ("system_prompt", "user_template", "example_template")


def _is_local_path(text: str) -> bool:
    is_absolute = PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute()
    return "\n" not in text and (is_absolute or bool(re.match(r"(\.\.?|~)[/\\]", text)))


def _without_folder(text: str) -> str:
    return PureWindowsPath(text).name if _is_local_path(text) else text


def _without_local_paths(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_local_paths(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_without_local_paths, value))
    return _without_folder(value) if isinstance(value, str) else value


def prompt_digest(system: str | None, user: str | None, example: str | None = None) -> str:
    """Returns what a run that is published without its prompt keeps of it."""
    return digest_of([system, user, example] if example else [system, user])


def _published_metadata(run: Run, with_text: bool) -> RunMetadata:
    metadata = as_typed(_without_local_paths(run.metadata.to_dict()), RunMetadata, run.folder / INFO)
    dataset = run.metadata.release.dataset
    metadata.release.dataset = dataset if dataset and is_on_hub(dataset) else None
    metadata.server = None
    if not with_text:  # a user's own prompt may quote reports, and a server's error the prompt
        prompts = [metadata.settings.pop(key, None) for key in PROMPT_SETTINGS]
        if any(prompts):
            metadata.withheld_prompt = prompt_digest(*prompts)
        for failure in metadata.failed:
            failure.cause = ""
    return metadata


def _files_to_copy(run: Run, with_text: bool) -> dict[str, Path]:
    """Returns the checked files that go up unchanged but for local paths, by their names on the Hub."""
    predictions = filter(run_files.PREDICTIONS.matches, run.inventory.names())
    files = run.model_files() | {name: run.inventory.checked(name) for name in predictions}
    withheld = {TASK, CARD, INFO, *(() if with_text else MAY_HOLD_TEXT)}
    if run.metadata.members:
        withheld.add(run_files.MEMBERS)  # each is exported by these same rules
    files = {name: path for name, path in files.items() if name.partition("/")[0] not in withheld}
    for path in files.values():
        name = path.relative_to(run.folder).as_posix()
        # The Hub's cache is made of links. Elsewhere only a hash can show that one leads to the run's own file.
        if is_behind_link(run.folder, name) and not (run.is_on_hub or run.inventory.files.get(name)):
            raise InputError(f"{path} is a link, and is not published. Put the file itself in its place.")
    if ADAPTER_CONFIG in files and CONFIG in files:  # where Transformers would take it for a whole model
        files[BASE_CONFIG] = files.pop(CONFIG)
    return files


def _adapter(files: dict[str, Path]) -> Adapter | None:
    """Describes the base model of a LoRA run, by the name that is published."""
    if ADAPTER_CONFIG not in files or BASE_CONFIG not in files:
        return None
    config = read_json(files[ADAPTER_CONFIG])
    base = config["base_model_name_or_path"]
    return Adapter(
        base=_without_folder(base),
        revision=config.get("revision"),
        is_local=_is_local_path(base) or Path(base).exists(),
        is_quantized="quantization_config" in read_json(files[BASE_CONFIG]),
    )


def _base_on_hub(metadata: RunMetadata, adapter: Adapter | None) -> str | None:
    """Returns the Hub repository that was fine-tuned, if one was."""
    base = adapter.base if adapter else metadata.model
    return base if metadata.kind in FINE_TUNED_KINDS and is_on_hub(base) else None


def _copy(source: Path, target: Path) -> None:
    """Libraries write the folder that a model was loaded from into its configuration files."""
    config = read_json(source) if source.name.endswith("config.json") else None
    settings = config if isinstance(config, dict) else {}
    origins = {
        key: _without_folder(value)
        for key, value in settings.items()
        if key.endswith("name_or_path") and isinstance(value, str) and _is_local_path(value)
    }
    if origins:
        write_json(target, settings | origins)
    else:
        copy_file(source, target)


def _export_files(run: Run, files: dict[str, Path], out: Path, with_definitions: bool, with_text: bool) -> None:
    """Writes the files of a run, or of one of its members, with its task and its `run.json`."""
    out.mkdir(parents=True, exist_ok=True)
    for name, path in files.items():
        _copy(path, out / name)
    set_tokenizer_to_run(out, run.metadata)
    task = run.task()
    if not with_definitions:
        task.taxonomy = task.taxonomy.without_definitions()
    task.save(out)
    write_json(out / INFO, _published_metadata(run, with_text).to_dict())


def export_run(
    run: Run, release: Release, out: Path, with_definitions: bool, with_text: bool, repo: str | None = None
) -> None:
    """Writes what goes up into `out`. The model lies at the top, where `from_pretrained` looks.

    The card's examples load it from `repo`, or without one from the working folder.
    """
    run.require_finished()
    run.require_benchmark()
    if release.has_own_reports and not with_text:
        raise InputError(
            f"{run.folder} learned from your own spreadsheets, and a model can give away words of its training text. "
            "To publish it all the same, add --with-text."
        )
    files = {held: _files_to_copy(held, with_text) for held in run.with_members()}
    task = run.task()
    run.validation(task.labels)  # checks the counts
    scores = score(run.folder, gold=Gold.of_release(release))
    metadata, *members = (_published_metadata(held, with_text) for held in files)
    for adapter in map(_adapter, files.values()):
        if adapter and adapter.is_local:
            log.warning(
                f"The adapter's base model is the folder {adapter.base}, which others need too. Publish it apart."
            )

    published = Inventory.empty(out, run_files.published_layout(run.metadata))
    published.claim([SCORES, CARD])
    for held, sources in files.items():
        within = held.model_folder.relative_to(run.model_folder)
        published.claim([(within / name).as_posix() for name in (*sources, TASK, INFO)])
        _export_files(held, sources, out / within, with_definitions, with_text)
    write_json(out / SCORES, scores)
    adapter = _adapter(files[run])
    base_model = _base_on_hub(run.metadata, adapter)
    described = PublishedRun(repo or ".", metadata, members, task.n_train, base_model, adapter, label_sets_note(run))
    write_text(out / CARD, model_card(described, scores))
    published.close()


def _published_before(to: Destination, names: list[str]) -> list[str]:
    """Picks the files of an earlier run from those in the repository."""
    if inventory.NAME in names and (path := to.current_file("model", inventory.NAME)):
        return [inventory.NAME, *Inventory(path.parent, run_files.PREDICTIONS).files]
    if INFO in names and (path := to.current_file("model", INFO)):
        metadata = upgraded_metadata(read_versioned(path, FORMAT_VERSION), path)
        return list(filter(run_files.published_layout(metadata, any_model=True).matches, names))
    return []


def publish_run(
    run: Run, release: Release, to: Destination, *, with_definitions: bool = False, with_text: bool = False
) -> str:
    """Uploads a finished run, and removes what an earlier one left in the repository.

    Args:
        run: The run.
        release: The release that it was made on, for its scores.
        to: The repository, or for a dry run a folder.
        with_definitions: Include IMDRF's definitions.
        with_text: Include what may quote reports: generations with their reasoning, prompts and excerpts.

    Returns:
        Where it went.

    Examples:
        >>> publish_run(run, run.release(), Destination("my-lab/coder"))
    """
    to.require_ready()
    with to.staging() as out:
        export_run(run, release, out, with_definitions, with_text, to.repo)
        return to.deliver(out, "model", "Add the model and its scores", ours=lambda names: _published_before(to, names))
