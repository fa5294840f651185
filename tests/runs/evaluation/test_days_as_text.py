"""`after` and `before` take a day as text too."""

import pytest

from made_dataset import InputError
from made_runs import score


def test_a_day_may_be_given_as_text(cpu_run, release):
    days = sorted(release.table("test", ["date_received"])["date_received"].to_pylist())
    middle = days[len(days) // 2]
    assert score(cpu_run.folder, after=str(middle))["n_evaluated"] == sum(day > middle for day in days)
    assert score(cpu_run.folder, before=str(middle))["n_evaluated"] == sum(day < middle for day in days)
    with pytest.raises(InputError, match="no date"):
        score(cpu_run.folder, after="June")
