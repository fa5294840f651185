"""Texts as vectors of length 1: hashed words, which need no model, or a sentence-transformers model's, cached."""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.files import cache_folder, digest_of
from made_core.hub_code import refuse_hub_code
from made_core.progress import progress

from .features import hashed_counts, unit_vectors

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

Vectors: TypeAlias = np.ndarray | sparse.csr_array  # a row for each text
Embedder = Callable[[Sequence[str]], Vectors]

HASHING = "hashing"
_BATCH = 256  # texts between two writes to the cache


class SentenceEmbedder:
    """Runs on a GPU where there is one. The cache holds hashes and vectors, and no text."""

    def __init__(self, name: str, cached: bool = True) -> None:
        require_extra("embed", f"The embedder {name}")
        self.name = name
        self.cached = cached
        self._lock = threading.Lock()
        # A folder's model may be trained again under the same name.
        files = sorted((str(f.resolve()), f.stat().st_mtime_ns) for f in Path(name).rglob("*.safetensors"))
        self.cache = cache_folder() / "embeddings" / f"{digest_of([name, files])[:24]}.sqlite"

    @cached_property
    def model(self) -> "SentenceTransformer":
        from sentence_transformers import SentenceTransformer

        refuse_hub_code()
        try:
            return SentenceTransformer(self.name, model_kwargs={"use_safetensors": True, "dtype": "float32"})
        except (OSError, ValueError) as error:
            raise InputError(
                f"The embedder {self.name} cannot be loaded ({str(error).splitlines()[0]}). Give the name or folder "
                "of a sentence-transformers model."
            ) from None

    def save(self, folder: Path) -> None:
        self.model.save(str(folder), create_model_card=False)

    def _encode(self, texts: Sequence[str]) -> np.ndarray:
        return self.model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False).astype("<f2")

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        with self._lock:  # a tokenizer serves one thread at a time
            return self._through_cache(texts) if self.cached else self._encode(texts).astype(np.float32)

    def _through_cache(self, texts: Sequence[str]) -> np.ndarray:
        keys = {text: hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts}
        self.cache.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.cache, timeout=60)) as db:
            db.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

            def stored(text: str) -> bytes:
                row = db.execute("SELECT vector FROM vectors WHERE key = ?", [keys[text]]).fetchone()
                return row[0] if row else b""

            missing = sorted((text for text in keys if not stored(text)), key=len)
            for start in progress(range(0, len(missing), _BATCH), "Embedding", unit="batch", leave=False):
                batch = missing[start : start + _BATCH]
                rows = [(keys[text], own.tobytes()) for text, own in zip(batch, self._encode(batch), strict=True)]
                with db:
                    db.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            # Always as they were stored, so that a first and a later build see the same numbers.
            return np.array([np.frombuffer(stored(text), "<f2") for text in texts], np.float32)


def hashing_embedder(texts: Sequence[str]) -> sparse.csr_array:
    return unit_vectors(hashed_counts(list(texts)))


def load_embedder(name: str) -> Embedder:
    return hashing_embedder if name == HASHING else SentenceEmbedder(name)
