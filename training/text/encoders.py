"""Sentence encoders for the clause retriever: a sentence-transformers model, or its ONNX export without PyTorch."""

import shutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.parallel import cores
from made_dataset.text.embedding import SentenceEmbedder

ONNX_PREFIX = "onnx:"
_ONNX_MODEL = "onnx/model.onnx"
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 128  # more than any clause has
_BATCH = 64
_MOST_REMEMBERED = 100_000  # texts


class Encoder(Protocol):
    """Gives each text a vector of length 1."""

    def __call__(self, texts: Sequence[str]) -> np.ndarray: ...

    def save(self, folder: Path) -> None: ...


def _onnx_file(name: str, file: str) -> Path:
    if Path(name).is_dir():
        return Path(name, file)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, file))


class OnnxEncoder:
    """The mean of a model's token vectors. `name` is a folder or a repository with its ONNX file and its tokenizer."""

    def __init__(self, name: str) -> None:
        require_extra("onnx", f"The embedder {name}")
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other threads have work to do
        try:
            self._files = {file: _onnx_file(name, file) for file in (_ONNX_MODEL, _TOKENIZER)}
            self._tokenizer = Tokenizer.from_file(str(self._files[_TOKENIZER]))
            # From its bytes, so that the model cannot name other files to read.
            self._session = onnxruntime.InferenceSession(self._files[_ONNX_MODEL].read_bytes(), options)
        except Exception as error:  # both libraries raise plain ones
            raise InputError(
                f"The embedder {name} cannot be loaded ({str(error).splitlines()[0]}). Give a repository or a folder "
                f"with {_ONNX_MODEL} and {_TOKENIZER}."
            ) from None
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.enable_padding()

    def _encode(self, texts: Sequence[str]) -> np.ndarray:
        encoded = self._tokenizer.encode_batch(texts)
        mask = np.array([one.attention_mask for one in encoded], np.int64)
        ids = np.array([one.ids for one in encoded], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {one.name: inputs[one.name] for one in self._session.get_inputs()})[0]
        sums = np.einsum("ntd,nt->nd", tokens, mask.astype(np.float32))
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        order = np.argsort(list(map(len, texts)), kind="stable")  # like lengths need little padding
        batches = np.split(order, range(_BATCH, len(order), _BATCH))
        return np.concatenate([self._encode([texts[row] for row in rows]) for rows in batches])[np.argsort(order)]

    def save(self, folder: Path) -> None:
        for file, source in self._files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, folder / file)


class Remembering:
    """Keeps an encoder's vectors in memory, since training meets most clauses in every fold."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._remembered: dict[str, np.ndarray] = {}
        self._lock = threading.Lock()  # folds run side by side, and would each embed the same clauses

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        with self._lock:
            found = {text: self._remembered[text] for text in texts if text in self._remembered}
            if new := sorted(set(texts) - found.keys()):
                found.update(zip(new, self._encoder(new), strict=True))
            if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered.update(found)
        return np.array([found[text] for text in texts])

    def save(self, folder: Path) -> None:
        self._encoder.save(folder)


def named_encoder(name: str) -> Encoder:
    """Returns the encoder that `--embedder` names."""
    is_onnx = name.startswith(ONNX_PREFIX)
    return Remembering(OnnxEncoder(name.removeprefix(ONNX_PREFIX)) if is_onnx else SentenceEmbedder(name))


def saved_encoder(folder: Path) -> Encoder:
    """Returns the encoder that a run has saved. It has no cache on disk, which would keep a trace of coded texts."""
    is_onnx = (folder / _ONNX_MODEL).exists()
    return Remembering(OnnxEncoder(str(folder)) if is_onnx else SentenceEmbedder(str(folder), cached=False))
