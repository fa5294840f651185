"""After a refresh of the dataset: loads the models of a board's entries, to score them on the new test split."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from made_core.errors import InputError
from made_core.files import StrPath, cache_folder
from made_dataset.storage.release import load
from made_runs.model import BatchModel
from made_runs.run import Run

from .models import LoadOptions, load_with
from .privacy import hub_offline

if TYPE_CHECKING:
    from made_runs.leaderboard.refreshing import Refreshed


def refresh_board(
    board: StrPath,
    dataset: StrPath = "made",
    release: str | None = None,
    *,
    runs: StrPath | Sequence[StrPath] = (),
    names: Sequence[str] = (),
    download: bool = False,
    trust_code: bool = False,
    allow_remote: bool = False,
    base_url: str | None = None,
) -> "Refreshed":
    """Scores each model of a board that can be loaded on a release for which it has no entry yet.

    Each entry is stored as soon as it is scored, so after a kill this goes on with the next model.

    Args:
        board: The board's folder.
        dataset: The dataset's folder or Hub repository.
        release: By default its newest.
        runs: Folders in which to look for the entries' runs. By default `runs`. A run that was added on this machine is
            also looked for where it was.
        names: Only these models.
        download: Allow fetching a run from the Hub repository that its entry names, and any base model.
        trust_code: Allow running the Python file that a run of `--model_class` holds. It needs `names`.
        allow_remote: Allow sending the reports to a run's server. It needs `names`.
        base_url: That server, if it moved. It needs `names`.

    Returns:
        The new entries in `scored`, and in `skipped` why each other model has none.

    Examples:
        >>> refresh_board("board").skipped
    """
    # Here, since the package imports this module for every use of a model.
    from made_runs.leaderboard.adding import fingerprint_of
    from made_runs.leaderboard.refreshing import score_on_release

    if (trust_code or allow_remote or base_url) and not names:
        raise InputError(
            "--trust-code, --allow-remote and --base-url are for entries that you have looked at. Add --name."
        )
    scored_on = load(dataset, release)

    def load_run(run: Run) -> BatchModel:
        answers = None
        if any(held.metadata.kind == "prompted" for held in run.with_members()):
            # Kept, so that no answer is paid for twice after a kill or a failed request.
            answers = cache_folder() / "answers" / f"{fingerprint_of(run)[:32]}.sqlite"
            answers.parent.mkdir(parents=True, exist_ok=True)
        server = base_url if run.is_served else None
        return load_with(run, LoadOptions(scored_on.address, server, allow_remote, answers, trust_code))

    with hub_offline(not download):
        return score_on_release(
            board, scored_on, load_run, runs=runs, names=names, download=download, allow_remote=allow_remote
        )
