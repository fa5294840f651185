"""Downloads from and uploads to the Hugging Face Hub, with its refusals put into words."""

from collections.abc import Sequence
from pathlib import Path

from .errors import InputError

HUB_PREFIX = "hf://"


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
    except (errors.HfHubHTTPError, OSError) as error:
        # Where nothing is cached, the client hides a refusal behind an error of its own.
        refusal = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        status = getattr(getattr(refusal, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise InputError(
                f"The Hub refused {repo} (HTTP {status}). If it is gated, accept its terms at {page} and log in with "
                "`hf auth login`; otherwise check the name."
            ) from None
        raise InputError(
            f"{page} cannot be reached ({type(refusal or error).__name__}). Check the connection, or download its "
            "files elsewhere and give their folder."
        ) from None


def require_token(token: str | None = None) -> str:
    from huggingface_hub import get_token

    if not (token := token or get_token()):
        raise InputError(
            "Uploading needs a Hugging Face token with write access. Run `hf auth login`, or set HF_TOKEN."
        )
    return token


def upload(folder: Path, repo: str, repo_type: str, message: str, *, private: bool, token: str | None = None) -> str:
    """Uploads the folder in one commit, to a repository that is created if need be. Returns its address."""
    from huggingface_hub import HfApi, errors

    api = HfApi(token=require_token(token))
    try:
        created = api.create_repo(repo.removeprefix(HUB_PREFIX), repo_type=repo_type, private=private, exist_ok=True)
        api.upload_folder(repo_id=created.repo_id, repo_type=repo_type, folder_path=folder, commit_message=message)
    except errors.HFValidationError:
        raise InputError(f"{repo} is not the name of a repository. Write it as OWNER/NAME.") from None
    except errors.HfHubHTTPError as error:
        raise InputError(
            f"The Hub refused the upload to {repo} (HTTP {error.response.status_code}). Check that the token may "
            "write there, then run this again."
        ) from None
    return str(created)
