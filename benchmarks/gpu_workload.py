"""What the GPU benchmark runs on: synthetic reports of the paper's lengths, and random models of its shapes."""

import json
import shutil
import string
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, PreTrainedTokenizerFast

import made_dataset
from made_core.errors import InputError
from made_core.files import write_json
from made_dataset.readers.authors_layout import LABELS, PATHS, SPLIT_FILES, TERMS
from made_training.neural.models.pretrained import AutoClass
from made_training.neural.planning import paper_config
from made_training.neural.planning.plan import readable

PAD_ID = 0
END_ID = 1
# Each is one token, and so short that the prompt's 5,000 characters hold more tokens than any recipe's limit.
WORDS = ["".join(letters) for letters in product(string.ascii_lowercase, repeat=2)]
# As in the paper's data. The spread of the lengths, which is that of their logarithm, is our choice.
CODES = [f"A{a:02}{b:02}{c:02}" for a, b, c in product(range(1, 12), repeat=3)][:1154]
CODES_A_REPORT = 9
LENGTH_SPREAD = 0.7
TINY_SHAPE = {
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_attention_heads": 8,
    "vocab_size": 2048,
}


@dataclass(frozen=True)
class Case:
    title: str
    paradigm: str
    recipe: str
    model: str

    @property
    def auto_class(self) -> AutoClass:
        return AutoModelForCausalLM if self.paradigm == "generative" else AutoModelForSequenceClassification


CASES = {
    "150m": Case("Ettin-150M", "discriminative", "ettin-150m", "jhu-clsp/ettin-encoder-150m"),
    "1b": Case("Llama-3.2-1B", "generative", "llama-3.2-1b", "meta-llama/Llama-3.2-1B"),
    "8b": Case("Llama-3.1-8B with LoRA", "generative", "llama-3.1-8b-lora", "meta-llama/Llama-3.1-8B"),
}


def report_lengths(count: int, mean: int) -> np.ndarray:
    """Log-normal numbers of tokens."""
    lengths = np.random.default_rng(0).lognormal(np.log(mean) - LENGTH_SPREAD**2 / 2, LENGTH_SPREAD, count)
    return lengths.astype(int) + 1


def write_release(folder: Path, lengths: np.ndarray) -> made_dataset.Release:
    """A release whose training reports have these numbers of tokens."""
    rng = np.random.default_rng(0)
    rows = []
    for idx, length in enumerate(lengths):
        text = " ".join(WORDS[word] for word in rng.integers(len(WORDS), size=length))
        codes = [CODES[code] for code in rng.choice(len(CODES), CODES_A_REPORT, replace=False)]
        rows.append(json.dumps({"idx": idx, "text": text, "labels": codes}))
    files = folder / "files"
    write_json(files / LABELS, CODES)
    write_json(files / TERMS, {code: code for code in CODES})
    write_json(files / PATHS, {})
    for split, name in SPLIT_FILES.items():
        (files / name).write_text("\n".join(rows if split == "train" else rows[:1]), encoding="utf-8")
    return made_dataset.build(files, folder / "dataset", synthetic=True)


def _tokenizer() -> PreTrainedTokenizerFast:
    """It spells a code in as many tokens as Llama's does: its letter, and its digits three at a time."""
    numbers = ["".join(digits) for digits in product(string.digits, repeat=3)]
    tokens = ["<pad>", "<end>", "<unknown>", "A", ";", "INPUT", "OUTPUT", *WORDS, *numbers]
    words = Tokenizer(models.WordLevel({token: number for number, token in enumerate(tokens)}, "<unknown>"))
    words.pre_tokenizer = pre_tokenizers.Split(Regex(r"\d{3}|[A-Za-z]+|\S"), "removed", invert=True)
    return PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token=tokens[PAD_ID],
        eos_token=tokens[END_ID],
        model_input_names=["input_ids", "attention_mask"],
    )


def write_model(case: Case, folder: Path, device: str, tiny: bool) -> None:
    """The weights are drawn on the device, where 8B take a second and not minutes."""
    changes: dict[str, object] = {"pad_token_id": PAD_ID, "bos_token_id": END_ID, "eos_token_id": END_ID}
    if case.paradigm == "discriminative":
        changes |= {"cls_token_id": END_ID, "sep_token_id": END_ID, "num_labels": len(CODES)}
        changes["problem_type"] = "multi_label_classification"
    config = paper_config(case.model, **changes, **(TINY_SHAPE if tiny else {}))
    torch.manual_seed(0)
    with torch.device(device):
        model = case.auto_class.from_config(config, dtype=config.dtype or torch.float32)
    size = model.get_memory_footprint()
    if size > shutil.disk_usage(folder.parent).free:
        raise InputError(f"The model needs {readable(size)} in {folder.parent}. Give --work on a larger disk.")
    model.save_pretrained(folder, max_shard_size="2GB")
    _tokenizer().save_pretrained(folder)
