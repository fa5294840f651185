import gc
import os
import shutil
import socket
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

# Set before any library reads them, and inherited by subprocesses: no test may reach a default address.
_HOME = tempfile.TemporaryDirectory(prefix="made-tests-")
_NOBODY = "http://127.0.0.1:9"
os.environ.update(
    HF_HOME=f"{_HOME.name}/hf",
    HF_ENDPOINT=_NOBODY,
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    MADE_CACHE=f"{_HOME.name}/made",
    MADE_TERMINOLOGY_URL=_NOBODY,
    OMP_NUM_THREADS="1",  # tests run side by side
    SSL_CERT_DIR=_HOME.name,  # the stand-ins need no certificates, and each new client would load them all
)
for _name in ("MADE_TERMINOLOGY", "HF_TOKEN", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_HUB_OFFLINE", "OPENFDA_API_KEY"):
    os.environ.pop(_name, None)
os.environ.pop("SSL_CERT_FILE", None)

from huggingface_hub import constants  # noqa: E402
from hypothesis import settings  # noqa: E402

import made_dataset  # noqa: E402
from made_cli.demo import demo  # noqa: E402
from made_cli.main import main  # noqa: E402
from made_dataset.sample import write_sample  # noqa: E402
from made_training.cpu.baseline import train_baseline  # noqa: E402
from tests.helpers import installed_program  # noqa: E402
from tests.hub_stand_in import serve_hub  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

if not find_spec("torch"):  # elsewhere, a test that needs it skips itself
    collect_ignore = ["training/neural", "training/options", "training/prompting", "test_docs.py", "test_research.py"]
    collect_ignore += ["training/test_models.py", "training/test_predict.py", "training/distillation"]
if not find_spec("playwright"):
    collect_ignore_glob = ["runs/reporting/*_in_browser.py"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that asks for a fine-tuning script's `flags`, itself or through a fixture, launches training."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).with_name("training")) and "flags" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """The trainers collect garbage many times a run, and would walk through all the libraries' objects each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host in ("127.0.0.1", "localhost", None), f"a test tried to reach {host}"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Asserts exit status 2 and one message with these words."""
        assert self.status == 2, self
        assert self.err.count("Error:") == 1
        for word in words:
            assert str(word) in self.err


@pytest.fixture
def made(monkeypatch, capsys, tmp_path):
    """Runs the `made` command in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["made", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def real():
    """FDA's and IMDRF's own files, which the project may not hold."""
    folder = Path(os.environ.get("MADE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("MADE_TEST_DATA does not name a folder of real files")
    return folder.resolve()


@pytest.fixture(scope="session")
def annexes(real):
    return real / "terminology" / "fda-annexes-2025.xlsx"


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """Synthetic reports, and their terminology."""
    return write_sample(tmp_path_factory.mktemp("sample"), reports=600)


@pytest.fixture(scope="session")
def terminology(sample):
    return sample[1]


@pytest.fixture(scope="session")
def release(sample, tmp_path_factory):
    """Shared between tests: do not change it."""
    return made_dataset.build(sample[0], tmp_path_factory.mktemp("dataset") / "made", terminology=sample[1])


@pytest.fixture(scope="session")
def cpu_run(release, tmp_path_factory):
    """Shared between tests: do not change it."""
    return train_baseline(release, tmp_path_factory.mktemp("run") / "baseline")


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """What `made demo` writes. Shared between tests: do not change it."""
    folder = tmp_path_factory.mktemp("demo")
    demo(folder)
    return folder


@pytest.fixture
def after_demo(demo_folder, tmp_path):
    """Puts a copy of what `made demo` writes into `tmp_path`."""
    shutil.copytree(demo_folder, tmp_path, dirs_exist_ok=True)


@pytest.fixture(scope="module")
def browser():
    """One for a module: while Playwright is open, its event loop keeps other tests from starting their own."""
    sync_playwright = pytest.importorskip("playwright.sync_api").sync_playwright
    path = installed_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield chromium
        chromium.close()


@pytest.fixture
def hub():
    with serve_hub() as stand_in:
        yield stand_in


@pytest.fixture
def online(hub, monkeypatch):
    """The stand-in for the Hub, at which this process's client is pointed."""
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(os.environ["HF_ENDPOINT"], hub.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setenv("HF_TOKEN", hub.token)
    return hub
