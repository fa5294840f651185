"""The steps by which a stranger enters a model: where the board and the dataset are, and what to type."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from made_core.errors import InputError
from made_core.hub import HUB_PREFIX
from made_core.stored import read_yaml

from .rendering import web_address

WORKFLOW = Path(".github", "workflows", "entry.yml")  # beside the board, it names the dataset as MADE_REPO


@dataclass(frozen=True)
class Addresses:
    """What a board does not store, and its page must tell. None stands for what the maintainer has not named."""

    repository: str | None = None  # holds MADE's code and `board/`, and takes entries as pull requests
    dataset: str | None = None

    def __post_init__(self) -> None:
        if self.repository is not None and (not web_address(self.repository) or urlsplit(self.repository).username):
            raise InputError(
                "--repository is the web address that `git clone` takes, without a user's name or a token. Write it "
                "as https://HOST/OWNER/NAME."
            )

    @classmethod
    def of_board(cls, board: Path, repository: str | None, dataset: str | None) -> "Addresses":
        """Takes the dataset, unless it is given, from the workflow that checks the board's pull requests."""
        workflow = board.resolve().parent / WORKFLOW
        if not dataset and workflow.is_file():
            variables = read_yaml(workflow).get("env")
            if isinstance(variables, dict) and variables.get("MADE_REPO"):
                dataset = f"{HUB_PREFIX}{variables['MADE_REPO']}"
        return cls(repository, dataset or None)

    @property
    def dataset_page(self) -> str | None:
        """The dataset's page on the Hub, if it is there."""
        if not (self.dataset and self.dataset.startswith(HUB_PREFIX)):
            return None
        name = self.dataset.removeprefix(HUB_PREFIX).removeprefix("datasets/").partition("@")[0]
        return f"https://huggingface.co/datasets/{name}"

    @property
    def clone_command(self) -> str:
        return shlex.join(["git", "clone", self.repository or "", "made-board"])

    @property
    def page_flags(self) -> str:
        """The flags with which `made leaderboard page` writes these addresses."""
        named = {"--repository": self.repository, "--dataset": self.dataset}
        return shlex.join(word for flag, value in named.items() if value for word in (flag, value))

    def dataset_flags(self, release: str | None = None) -> str:
        """Returns the flags that name the dataset and a release, quoted, since a stranger may have named that."""
        return shlex.join(["--dataset", self.dataset or "made", *(["--release", release] if release else [])])
