import pytest

from made_dataset.terminology import read_terminology


@pytest.fixture(scope="package")
def synthetic_codes(terminology):
    return read_terminology(terminology)


@pytest.fixture
def taxonomy(made, synthetic_codes):
    """The synthetic terminology, for a test that works in a folder of its own."""
    return synthetic_codes
