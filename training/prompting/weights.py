"""Tells one version of a local model from another, so that new weights do not get the old ones' answers."""

from functools import cache
from pathlib import Path

from xxhash import xxh3_128

from made_core.files import digest_of
from made_core.progress import progress
from made_core.stored import read_json
from made_runs.publishing.transformers_files import BASE_CONFIG

# The files that decide what a model answers.
_PATTERNS = ("*.safetensors", "pytorch_model*.bin", "*config.json", BASE_CONFIG, "tokenizer*", "chat_template*")
_CHUNK = 1 << 24


@cache
def _file_digest(path: Path, stamp: tuple[int, int, int]) -> str:
    """`stamp` keeps the cache from serving a file that has changed."""
    digest = xxh3_128()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


def hub_commit(model: str, revision: str | None = None) -> str | None:
    """The commit of a model from the Hub that is in the cache. None for a folder."""
    if Path(model).is_dir():
        return None
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(model, "config.json", revision=revision)
    return Path(config).parent.name if isinstance(config, str) else None


def fingerprint(model: str, revision: str | None = None) -> str:
    """A digest of the files in a model's folder, or the commit of a model from the Hub that is in the cache."""
    folder = Path(model)
    if not folder.is_dir():
        return hub_commit(model, revision) or model
    digests = {}
    files = sorted({path for pattern in _PATTERNS for path in folder.glob(pattern) if path.is_file()})
    for path in progress(files, "Checking the weights", unit="file"):
        status = path.stat()
        digests[path.name] = _file_digest(path.resolve(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    if "adapter_config.json" in digests:
        adapter = read_json(folder / "adapter_config.json")
        base = adapter["base_model_name_or_path"]
        if Path(base).resolve() != folder.resolve():
            from ..neural.models.pretrained import require_model

            require_model(base, adapter.get("revision"))
            digests["base"] = fingerprint(base, adapter.get("revision"))
    return digest_of(digests)
