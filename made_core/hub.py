"""Downloads from and uploads to the Hugging Face Hub, with its refusals put into words."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from .errors import InputError
from .files import StrPath, cache_folder, one_writer
from .progress import log

if TYPE_CHECKING:
    from huggingface_hub import HfApi

HUB_PREFIX = "hf://"
_CARD = "README.md"  # which the Hub may write itself when a repository is created
_REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*(@[\w.-]+)?")


def is_on_hub(address: StrPath) -> bool:
    """`hf://OWNER/NAME` always is. So is OWNER/NAME, unless OWNER is a folder or "runs": then it is a typo."""
    if not isinstance(address, str) or address.startswith("runs/"):
        return False
    return address.startswith(HUB_PREFIX) or bool(_REPO.fullmatch(address) and not Path(address).parent.exists())


def locate(address: StrPath, repo_type: str) -> Path:
    """A local folder as it is, or a repository's cached copy."""
    if not is_on_hub(address):
        return Path(address)
    try:
        return download(str(address), repo_type)
    except InputError as error:
        if str(address).startswith(HUB_PREFIX):
            raise
        raise InputError(f"There is no folder {address}. {error}") from None


def refusal_of(error: BaseException | None) -> str | None:
    """Returns the status and the Hub's own reason, if it was the Hub's refusal that led to `error`."""
    from huggingface_hub import errors

    # The client hides some refusals behind errors of its own, as where nothing is cached.
    refusal = error
    while not isinstance(refusal, errors.HfHubHTTPError):
        if refusal is None:
            return None
        refusal = refusal.__cause__
    # What is wrong with a card is only in the client's error.
    reason = str(error) if type(error) is ValueError else refusal.server_message or ""
    reason = " ".join(reason.split()).rstrip(".")
    return f"HTTP {refusal.response.status_code}{': ' * bool(reason)}{reason}"


def download_advice(refusal: str, page: str) -> str:
    """Says what to do about what `refusal_of` returned for the repository at `page`."""
    if refusal.startswith(("HTTP 401", "HTTP 403", "HTTP 404")):
        return f"If it is gated, accept its terms at {page} and log in with `hf auth login`; otherwise check the name."
    return "Run this again later."


def download(address: str, repo_type: str, patterns: Sequence[str] | None = None) -> Path:
    """The cached folder of `hf://OWNER/NAME`, or of `hf://OWNER/NAME@REVISION`."""
    from huggingface_hub import constants, errors, snapshot_download

    repo, _, revision = address.removeprefix(HUB_PREFIX).removeprefix("datasets/").strip("/").partition("@")
    page = f"{constants.ENDPOINT}/{'datasets/' if repo_type == 'dataset' else ''}{repo}"
    try:
        allowed = None if patterns is None else list(patterns)
        return Path(snapshot_download(repo, repo_type=repo_type, revision=revision or None, allow_patterns=allowed))
    except errors.HFValidationError:
        raise InputError(f"{address} is not the name of a repository. Write it as hf://OWNER/NAME.") from None
    except errors.RevisionNotFoundError:
        raise InputError(f"{page} has no revision {revision!r}. Check its name.") from None
    except Exception as error:  # the HTTP library's own errors come through as well
        if refusal := refusal_of(error):
            raise InputError(f"The Hub refused {repo} ({refusal}). {download_advice(refusal, page)}") from None
        raise InputError(
            f"{page} cannot be reached ({type(error.__cause__ or error).__name__}). Check the connection, or download "
            "its files elsewhere and give their folder."
        ) from None


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields an empty folder with room for a model, which the system's temporary folder often lacks."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cache_folder()) as folder:
        yield Path(folder)


@dataclass
class Destination:
    """A repository on the Hub or, for a dry run, a folder that gets exactly what would go up.

    Attributes:
        repo: Its name, as `OWNER/NAME`.
        private: Whether a new repository is private.
        dry_run: An empty folder. With it, nothing is uploaded.
        token: By default `HF_TOKEN`, or that of `hf auth login`.
    """

    repo: str
    private: bool = True
    dry_run: Path | None = None
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.repo = self.repo.removeprefix(HUB_PREFIX).removeprefix("datasets/")

    def require_ready(self) -> None:
        from huggingface_hub import get_token

        if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", self.repo):
            raise InputError(f"{self.repo} is not the name of a repository. Write it as OWNER/NAME.")
        if self.dry_run and (self.dry_run.is_file() or any(self.dry_run.glob("*"))):
            raise InputError(f"{self.dry_run} is not empty. Give --out a new folder.")
        if not (self.dry_run or self.token or get_token()):
            raise InputError(
                "Uploading needs a Hugging Face token that may write. Run `hf auth login`, or set HF_TOKEN."
            )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """The folder to fill, and then to `deliver`."""
        if not self.dry_run:
            with scratch_folder() as folder:
                yield folder
            return
        with one_writer(self.dry_run / ".lock", self.dry_run, keep_lock_file=False):
            if any(path.name != ".lock" for path in self.dry_run.iterdir()):
                raise InputError(f"{self.dry_run} is not empty. Give --out a new folder.")
            yield self.dry_run

    @contextmanager
    def _api(self) -> Iterator["HfApi"]:
        from huggingface_hub import HfApi

        try:
            yield HfApi(token=self.token)
        except InputError:
            raise
        except Exception as error:
            if refusal := refusal_of(error):
                is_about_token = refusal.startswith("HTTP 401") or refusal == "HTTP 403"
                advice = "Check that the token may write there" if is_about_token else "Put that right"
                raise InputError(
                    f"The Hub refused the upload to {self.repo} ({refusal}). {advice}, then run this again."
                ) from None
            if not (isinstance(error, OSError) or type(error).__module__.startswith("httpx")):
                raise
            raise InputError(f"The Hub cannot be reached ({type(error).__name__}). Run this again later.") from None

    def current_file(self, repo_type: str, name: str) -> Path | None:
        if self.dry_run:
            return None
        with self._api() as api:
            exists = api.file_exists(self.repo, name, repo_type=repo_type)
            return Path(api.hf_hub_download(self.repo, name, repo_type=repo_type)) if exists else None

    def _stale(self, present: list[str], ours: list[str], new: list[str]) -> list[str]:
        """Returns what an earlier version had and this one lacks. Someone else's file is never replaced."""
        if taken := sorted(set(present).intersection(new) - {*ours, _CARD}):
            raise InputError(f"{self.repo} holds {taken[0]}, which MADE did not put there. Choose another repository.")
        stale = sorted(set(present).intersection(ours) - set(new))
        if stale:
            log.warning(
                f"Removing {', '.join(stale)} from {self.repo}. Its earlier commits still hold them: to be rid of "
                "them, squash its history on the Hub, or delete the repository."
            )
        if others := sorted(set(present) - {*ours, *new, ".gitattributes"}):
            log.warning(f"{self.repo} also holds {', '.join(others[:10])}, which is not MADE's to remove.")
        return stale

    def deliver(
        self,
        folder: Path,
        repo_type: str,
        message: str,
        tag: str | None = None,
        ours: Callable[[list[str]], list[str]] | None = None,
    ) -> str:
        """Uploads `folder` in one commit, to a repository that is created if need be. Returns where it went.

        `ours` picks, from the names in the repository, those of an earlier version. The same commit removes the ones
        that `folder` lacks.
        """
        if self.dry_run:
            return str(self.dry_run)
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        with self._api() as api:
            sdk = "static" if repo_type == "space" else None
            created = api.create_repo(
                self.repo, repo_type=repo_type, private=self.private, exist_ok=True, space_sdk=sdk
            )
            repo = created.repo_id
            is_private = bool(api.repo_info(repo, repo_type=repo_type).private)
            if self.private and not is_private:
                raise InputError(
                    f"{repo} exists and is public. "
                    f"To publish there, add --public (for a training script, --hub_private_repo false)."
                )
            if is_private and not self.private:
                log.warning(f"{repo} exists, and stays private. Its settings on the Hub can change that.")
            names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
            stale = []
            if ours:
                present = api.list_repo_files(repo, repo_type=repo_type)
                stale = self._stale(present, ours(present), names)
            additions = [CommitOperationAdd(name, folder / name) for name in names]
            deletions = [CommitOperationDelete(name) for name in stale]
            commit = api.create_commit(repo, [*additions, *deletions], repo_type=repo_type, commit_message=message)
            if tag:
                api.create_tag(repo, repo_type=repo_type, tag=tag, revision=commit.oid, exist_ok=True)
        return str(created)
