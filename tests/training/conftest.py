import shutil

import pytest
import torch
from safetensors.torch import load_file

from made_runs import Run
from made_training import disc_ft, gen_ft
from made_training.neural import tiny

SCRIPTS = {"disc": disc_ft, "gen": gen_ft}


@pytest.fixture(scope="session")
def models(release, tmp_path_factory):
    """A tiny random model of each architecture."""
    texts = release.table("train")["text"].to_pylist()
    return {name: tiny.write_model(name, texts, tmp_path_factory.mktemp(name)) for name in tiny.ARCHITECTURES}


@pytest.fixture(scope="session")
def pickled_model(models, tmp_path_factory):
    """The tiny ModernBERT with its weights in `pytorch_model.bin` only, as Ettin has them."""
    folder = shutil.copytree(models["modernbert"], tmp_path_factory.mktemp("pickled") / "model")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    return folder


@pytest.fixture(scope="session")
def flags(release, models):
    def of(script, architecture, out, **settings):
        short = {"max_train_samples": 21, "max_eval_samples": 11, "num_train_epochs": 1, "learning_rate": 5e-3}
        short |= {"max_new_tokens": 12} if script == "gen" else {}
        given = {"dataset": release.dataset, "model_name_or_path": models[architecture], "output_dir": out}
        given |= {"cpu_threads": 1, "disable_tqdm": True, "save_strategy": "no"} | short | settings
        return [text for key, value in given.items() if value is not None for text in (f"--{key}", str(value))]

    return of


@pytest.fixture(scope="session")
def train(flags, tmp_path_factory):
    """Runs a script in this process."""

    def run(script, architecture, out=None, **settings):
        out = out or tmp_path_factory.mktemp("run")
        SCRIPTS[script].main(flags(script, architecture, out, **settings))
        return Run(out)

    return run


@pytest.fixture(scope="session")
def generative_run(train):
    """Trained for long enough to write codes."""
    return train("gen", "llama", max_train_samples=None, max_eval_samples=101, num_train_epochs=4, max_new_tokens=40)
