"""Tiny random models of the paper's architectures: for the trial where the Hub cannot be reached, and for tests."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast, set_seed

from made_core.files import cache_folder
from made_dataset.storage.release import Release

ARCHITECTURES = ("modernbert", "modernbert-decoder", "llama")
END = "<|end|>"


def _tokenizer(texts: Iterable[str], size: int) -> PreTrainedTokenizerFast:
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=[END], initial_alphabet=alphabet, show_progress=False)
    bpe.train_from_iterator(texts, trainer)
    # Like Llama's and GPT-2's, it has no padding token.
    return PreTrainedTokenizerFast(tokenizer_object=bpe, eos_token=END)


def write_model(architecture: str, texts: Iterable[str], folder: Path, width: int = 32, vocabulary: int = 600) -> Path:
    """Saves a random two-layer model, with a tokenizer trained on `texts`, and returns its folder."""
    tokenizer = _tokenizer(texts, vocabulary)
    special = {"pad_token_id": None, "bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    if architecture != "llama":
        special = dict.fromkeys([*special, "cls_token_id", "sep_token_id"], tokenizer.eos_token_id)
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=2048,
        **special,
        **({"classifier_pooling": "mean"} if architecture == "modernbert" else {}),
    )
    set_seed(0)
    auto_class = AutoModel if architecture == "modernbert" else AutoModelForCausalLM
    auto_class.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def cached_model(paradigm: str, release: Release) -> Path:
    """Returns the folder of a tiny model. It is made once, so that every rank and a resumed run start alike."""
    architecture = "modernbert" if paradigm == "discriminative" else "llama"
    folder = cache_folder() / "tiny" / release.digest[:12] / f"tiny-{architecture}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            draft = folder.with_suffix(".tmp")
            shutil.rmtree(draft, ignore_errors=True)
            texts = release.table("train", ["text"])["text"][:5000].to_pylist()
            write_model(architecture, texts, draft, width=128, vocabulary=4000).rename(folder)
    return folder
