"""The commands of `made leaderboard`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from .options import Dataset

if TYPE_CHECKING:
    from made_runs.leaderboard import Entry

HELP = "Keep a leaderboard across releases, in which every entry can be scored again."

Board = Annotated[str, Option(metavar="DIR", help="The board's folder.")]
AnyBoard = Annotated[str, Option(metavar="DIR", help="The board: a folder, or a dataset repository on the Hub.")]
Datasets = Annotated[
    list[str] | None,
    Option(
        metavar="DIR",
        help="A dataset with the board's releases; repeatable. Default: made, and where entries were added from.",
    ),
]
Repository = Annotated[
    str | None, Option(metavar="URL", help="Where entries are sent: the git repository with MADE and board/.")
]
PublicDataset = Annotated[
    str | None,
    Option(metavar="hf://REPO", help="Where authors get the reports. Default: MADE_REPO of the workflow entry.yml."),
]


def _print_scores(entries: list["Entry"], is_synthetic: bool) -> None:
    from made_runs.reporting.result_tables import SYNTHETIC
    from made_runs.reporting.table import Cell, Figure, Table

    titles = {"macro_f1": "Macro-F1", "jaccard": "Jaccard", "aurc": "AURC (lower is better)"}
    rows: list[list[Cell]] = []
    for entry in entries:
        scores = entry.results.scores
        rows.append([entry.name, scores.n_reports, *(Figure.of(scores, key) for key in titles)])
    print(Table(["Entry", "Reports", *titles.values()], rows).text())
    if is_synthetic:
        print(SYNTHETIC)
    for entry in entries:
        for text in entry.results.warnings:
            print(f"Warning, {entry.name}: {text}")


def add(
    source: Annotated[str, Argument(metavar="RUN|FILE", help="A run's folder or repository, or a predictions file.")],
    board: Board = "board",
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The model's name in every release. Default: the run's or the file's."),
    ] = None,
    dataset: Annotated[
        str | None,
        Option(metavar="DIR", help="The dataset with the true labels. Default: a run's own, and for a file made."),
    ] = None,
    release: Annotated[
        str | None,
        Option(metavar="NAME", help="The release that was predicted. Default: a run's own, and for a file the newest."),
    ] = None,
    paradigm: Annotated[
        str | None,
        Option(metavar="TEXT", help="The method, such as instruct, by which the page filters. Default: a run's own."),
    ] = None,
    size: Annotated[str | None, Option(metavar="TEXT", help="The number of parameters, such as 8B.")] = None,
    cutoff: Annotated[
        str | None,
        Option(
            metavar="DATE",
            help="The last day or month from which the model may have seen reports, in pretraining too. Default: the "
            "end of the training split for a model without pretraining, and otherwise none.",
        ),
    ] = None,
    link: Annotated[str | None, Option(metavar="URL", help="A page about the model.")] = None,
    repository: Annotated[
        str | None, Option(metavar="REPO", help="Where the run is on the Hub, so that others can score it later.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the release's entry of this name.")] = False,
) -> None:
    """Score a run or a predictions file, and enter it on a board.

    Example: made leaderboard add runs/baseline --board board --name "CPU model"
    """
    from made_runs.leaderboard import add_entry
    from made_runs.leaderboard.folder import MARKER, facts_for

    is_new = not Path(board, MARKER).exists()
    entry = add_entry(
        source,
        board,
        name=name,
        dataset=dataset,
        release=release,
        paradigm=paradigm,
        size=size,
        cutoff=cutoff,
        link=link,
        repository=repository,
        overwrite=overwrite,
    )
    facts = facts_for(board, entry)
    _print_scores([entry], facts.synthetic)
    if entry.declared.cutoff is None:
        print("It declares no --cutoff, so the page cannot say whether the model may have seen these reports.")
    if is_new:
        print(f"There was no board in {board}, so a new one was started. To join another, give --board its folder.")
    print(f"\nThe entry is on {board}, for release {facts.name}. Type next: made leaderboard page --board {board}")


def verify(
    board: AnyBoard = "board",
    dataset: Datasets = None,
    against: Annotated[
        Path | None, Option(metavar="DIR", help="The accepted board: check new entries, and allow no other change.")
    ] = None,
) -> None:
    """Score every entry again from its stored predictions.

    Example: made leaderboard verify --board board --dataset made
    """
    from made_dataset import InputError
    from made_runs.leaderboard import verify_board

    found = verify_board(board, dataset or (), against=against)
    print(f"Entries that were scored again, and are sound: {found.n_sound:,}.")
    if found.n_outdated and against is None:
        print(
            f"An earlier version of MADE scored {found.n_outdated:,} of them. "
            "`made leaderboard rescore` brings them up to date."
        )
    if listed := "".join(f"\n  {problem}" for problem in found.problems):
        raise InputError(f"{board} does not verify. Restore an edited entry, or add it again with --overwrite.{listed}")


def rescore(board: Board = "board", dataset: Datasets = None) -> None:
    """Bring entries that an earlier MADE scored up to date, from their stored predictions.

    Example: made leaderboard rescore --board board --dataset made
    """
    from made_dataset import InputError
    from made_runs.leaderboard import rescore_board

    found = rescore_board(board, dataset or ())
    print(f"Entries that were brought up to date: {found.n_rescored:,}. Up to date already: {found.n_current:,}.")
    if listed := "".join(f"\n  {problem}" for problem in found.problems):
        raise InputError(f"Some entries of {board} were left as they are.{listed}")


def refresh(
    board: Board = "board",
    dataset: Dataset = "made",
    release: Annotated[str | None, Option(metavar="NAME", help="The release to score on. Default: the newest.")] = None,
    runs: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Where the entries' runs are; repeatable. Default: runs.")
    ] = None,
    name: Annotated[list[str] | None, Option("--name", metavar="NAME", help="Only this model; repeatable.")] = None,
    download: Annotated[bool, Option("--download", help="Allow fetching the runs that entries name.")] = False,
    trust_code: Annotated[
        bool, Option("--trust-code", help="With --name: allow running the Python file that its run holds.")
    ] = False,
    allow_remote: Annotated[
        bool, Option("--allow-remote", help="With --name: allow sending the reports to its run's server.")
    ] = False,
    base_url: Annotated[str | None, Option(metavar="URL", help="With --name: that server, if it moved.")] = None,
) -> None:
    """Score every model that can be loaded on a new release, and list the others.

    Example: made leaderboard refresh --board board --dataset made
    """
    from made_training.leaderboard import refresh_board

    refreshed = refresh_board(
        board,
        dataset,
        release,
        runs=runs or (),
        names=name or (),
        download=download,
        trust_code=trust_code,
        allow_remote=allow_remote,
        base_url=base_url,
    )
    print(
        f"Release {refreshed.release.name}: {len(refreshed.scored):,} scored now, {len(refreshed.present):,} entered "
        f"before, {len(refreshed.skipped):,} not scored."
    )
    if refreshed.scored:
        print()
        _print_scores(refreshed.scored, refreshed.release.synthetic)
    if refreshed.skipped:
        print("\nNot scored:", *(f"  {model}: {why}" for model, why in refreshed.skipped.items()), sep="\n")


def page(
    board: AnyBoard = "board",
    out: Annotated[Path, Option(metavar="HTML", help="Where to write the page.")] = Path("leaderboard.html"),
    repository: Repository = None,
    dataset: PublicDataset = None,
) -> None:
    """Write the board as one static page. It needs no dataset.

    Example: made leaderboard page --repository https://github.com/my-lab/made --dataset hf://my-lab/made
    """
    from made_runs.reporting import write_leaderboard_page

    write_leaderboard_page(board, out, repository=repository, dataset=dataset)
    print(f"The page is in {out}.")


def publish(
    repo: Annotated[str, Argument(metavar="SPACE", help="OWNER/NAME on the Hub.")],
    board: AnyBoard = "board",
    public: Annotated[bool, Option("--public", help="Create the Space as public, and not private.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Upload nothing, and write what would go up to --out.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder that --dry-run writes.")] = None,
    repository: Repository = None,
    dataset: PublicDataset = None,
) -> None:
    """Upload the board's page as a static Space.

    Example: made leaderboard publish my-lab/leaderboard --dry-run --out preview
    """
    if dry_run != (out is not None):
        raise BadParameter("--dry-run and --out DIR go together.")
    from made_core.hub import Destination
    from made_runs.leaderboard import publish_page
    from made_runs.reporting import write_leaderboard_page

    write_page = partial(write_leaderboard_page, repository=repository, dataset=dataset)
    place = publish_page(board, Destination(repo, private=not public, dry_run=out), write_page)
    print(f"Nothing was uploaded. What would go up is in {place}" if dry_run else f"Published to {place}")


COMMANDS = (add, verify, rescore, refresh, page, publish)
