"""Makes a static embedder from MiniLM: a table with one vector for each token, as an ONNX model for `--embedder onnx:`.

It shows whether the clause retriever needs a model that reads words in their context. It needs the `onnx` package.

Example: python benchmarks/static_embedder.py static
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

MODEL = "Xenova/all-MiniLM-L6-v2"
# BERT's vocabulary has its special tokens, then single characters, and then words from the commonest on.
TOKENS = 30_522
START = 101
END = 102
FIRST_CHARACTER = 1_000
FIRST_WORD = 1_996
SMOOTHING = 1e-3  # a word with this share of all text counts half
BATCH = 512


def token_vectors() -> np.ndarray:
    """Returns each token's embedding as a text of its own."""
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    parts = []
    for tokens in np.split(np.arange(TOKENS), range(BATCH, TOKENS, BATCH)):
        ids = np.column_stack([np.full_like(tokens, START), tokens, np.full_like(tokens, END)])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        parts.append(session.run(None, inputs)[0].mean(axis=1))
    return np.concatenate(parts)


def weighted(vectors: np.ndarray) -> np.ndarray:
    """Centres the vectors, and shortens those of common words, whose shares are taken from Zipf's law."""
    shares = 1 / (np.arange(TOKENS).clip(FIRST_WORD) - FIRST_WORD + 2)
    shares /= shares[FIRST_WORD:].sum()
    weights = SMOOTHING / (SMOOTHING + shares)
    weights[:FIRST_CHARACTER] = 0
    return ((vectors - vectors[FIRST_WORD:].mean(axis=0)) * weights[:, None]).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True)
    table = weighted(token_vectors())
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["tokens"])],
        "static",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [None, None, table.shape[1]])],
        [numpy_helper.from_array(table, "table")],
    )
    (folder / "onnx").mkdir()
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "onnx" / "model.onnx")
    shutil.copyfile(hf_hub_download(MODEL, "tokenizer.json"), folder / "tokenizer.json")


if __name__ == "__main__":
    main()
