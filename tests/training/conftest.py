"""Tiny models and their training. PyTorch is imported only once a test asks for one of these."""

import shutil
from importlib import import_module

import pytest

from made_runs import Run


@pytest.fixture(scope="session")
def models(release, tmp_path_factory):
    """A tiny random model of each architecture."""
    pytest.importorskip("torch")
    from made_training.neural.models import tiny

    texts = release.table("train")["text"].to_pylist()
    return {name: tiny.write_model(name, texts, tmp_path_factory.mktemp(name)) for name in tiny.ARCHITECTURES}


@pytest.fixture(scope="session")
def pickled_model(models, tmp_path_factory):
    """The tiny ModernBERT with its weights in `pytorch_model.bin` only, as Ettin has them."""
    import torch
    from safetensors.torch import load_file

    folder = shutil.copytree(models["modernbert"], tmp_path_factory.mktemp("pickled") / "model")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


@pytest.fixture(scope="session")
def flags(release, models):
    def of(script, architecture, out, **settings):
        short = {"max_train_samples": 21, "max_eval_samples": 11, "num_train_epochs": 1, "learning_rate": 5e-3}
        short |= {"max_length": 48} | ({"max_new_tokens": 8} if script == "gen" else {})
        given = {"dataset": release.dataset, "model_name_or_path": models[architecture], "output_dir": out}
        given |= {"cpu_threads": 1, "disable_tqdm": True, "save_strategy": "no"} | short | settings
        return [text for key, value in given.items() if value is not None for text in (f"--{key}", str(value))]

    return of


@pytest.fixture(scope="session")
def train(flags, tmp_path_factory):
    """Runs a script in this process."""

    def run(script, architecture, out=None, **settings):
        out = out or tmp_path_factory.mktemp("run")
        import_module(f"made_training.{script}_ft").main(flags(script, architecture, out, **settings))
        return Run(out)

    return run


@pytest.fixture(scope="session")
def generative_run(train):
    """Trained for long enough to write codes."""
    return train("gen", "llama", max_train_samples=None, max_eval_samples=51, num_train_epochs=4, max_new_tokens=40)
