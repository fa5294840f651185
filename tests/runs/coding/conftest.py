import pytest

from made_dataset.terminology import read_terminology
from tests.coded_sheets import write_annexes


@pytest.fixture(scope="package")
def all_annexes(tmp_path_factory):
    return write_annexes(tmp_path_factory.mktemp("annexes") / "annexes.csv")


@pytest.fixture(scope="package")
def synthetic_codes(terminology, all_annexes):
    return read_terminology(terminology, all_annexes).all_annexes


@pytest.fixture
def taxonomy(made, synthetic_codes):
    """The synthetic terminology, for a test that works in a folder of its own."""
    return synthetic_codes
