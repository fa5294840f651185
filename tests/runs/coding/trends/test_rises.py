"""The test for rises, and what must not be taken for one."""

from datetime import date
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from made_runs.coding.trends.exact_test import WINDOWS, rising
from tests.helpers import as_csv


def flagged(found):
    return [(rise.product, rise.code) for rise in found.rises if not rise.is_echo]


def write_sales(units, product="Pump"):
    rows = [[product, f"{2023 + month // 12}-{month % 12 + 1:02}", figure] for month, figure in enumerate(units)]
    Path("sales.csv").write_text(as_csv([["Product", "Month", "Units"], *rows]))
    return "sales.csv"


def test_a_tripled_code_is_found_by_scipys_exact_test(history):
    steady = [*history.monthly([8] * 12, "Break"), *history.monthly([20] * 12, "Crack", "Meter")]
    found = history.trends([*history.monthly([10] * 11 + [30], "Crack"), *steady])
    assert flagged(found) == [("Pump", "A0404")]
    rise = found.rises[0]
    assert (rise.periods, rise.reports, rise.earlier_reports) == ("2023-12", 30, 110)
    assert rise.expected == pytest.approx(110 * 31 / 334)
    assert rise.p_value == pytest.approx(binomtest(30, 140, 31 / 365, alternative="greater").pvalue)
    assert found.rises[1].notes == ["Much of this is the rise of A0404 Crack."]


@pytest.mark.parametrize("months", [2, 3, 6, 9])
def test_a_rise_that_began_earlier_is_still_found(history, months):
    assert flagged(history.trends(history.monthly([10] * (24 - months) + [30] * months))) == [("Pump", "A0401")]


def test_reports_that_grow_with_sales_are_no_rise_and_steady_ones_on_falling_sales_are(history):
    growing = history.monthly([10] * 11 + [40])
    assert history.trends(growing).rises
    found = history.trends(growing, sales=write_sales([1000] * 11 + [4000]))
    assert not found.rises
    assert set(found.rate("A04").values()) == {10}
    [rise] = history.trends(history.monthly([10] * 12), sales=write_sales([1000] * 11 + [200])).rises
    assert (rise.basis, rise.expected) == ("units", pytest.approx(2))


def test_without_the_latest_sales_the_counts_are_judged(history):
    found = history.trends(history.monthly([10] * 11 + [40]), sales=write_sales([1000] * 11))
    assert found.rises[0].basis == "days"
    assert "no units in the latest month" in found.warnings()[0]


def test_a_last_month_that_has_barely_begun_hides_no_rise_and_makes_none(history):
    begun = [[900 + n, "2024-01-02", "Pump", "Break"] for n in range(4)]
    assert not history.trends([*history.monthly([10] * 12), *begun]).rises
    found = history.trends([*history.monthly([10] * 11 + [30]), *begun])
    assert (found.rises[0].periods, found.rises[0].reports) == ("2023-12 to 2024-01", 34)
    assert "2024-01 is counted only up to 2024-01-02" in found.warnings()[0]


def test_half_a_month_is_judged_by_its_days(history):
    [rise] = history.trends(history.monthly([14] * 11 + [56]), last=date(2023, 12, 16)).rises
    assert (rise.reports, rise.expected) == (32, pytest.approx(154 * 16 / 334))


def test_a_first_month_in_part_or_a_missing_one_makes_no_rise(history):
    late_start = [row for row in history.monthly([84, 84]) if row[1] > "2023-01-22"]
    assert not history.trends(late_start).rises
    found = history.trends(history.monthly([40, 0, 0, 0, 40, 40]))
    assert not found.rises
    assert "no report at all from 2023-02, 2023-03, 2023-04" in found.warnings()[0]


def test_a_quiet_product_that_wakes_is_a_rise(history):
    found = history.trends([*history.monthly([1] * 12), *history.monthly([0] * 11 + [8], "Crack", "Meter")])
    assert flagged(found) == [("Meter", "A0404")]
    assert "may be new" in found.rises[0].notes[0]


def test_earlier_rows_that_are_still_uncoded_make_no_rise(history):
    assert not history.trends([*history.monthly([10] * 11 + [40]), *history.monthly([30] * 11, codes="")]).rises


def test_a_batch_is_no_rise_where_batches_are_usual(history):
    assert not history.trends(history.monthly([5, 40, 5, 5, 5, 45, 5, 5, 35, 5, 5, 40])).rises


def test_one_period_cannot_be_tested(history):
    assert "two months or more" in history.trends(history.monthly([30])).findings()["Rises"]


def test_power_and_false_alarms_in_a_small_simulation():
    rng = np.random.default_rng(0)
    means = np.tile(10 / np.arange(1, 201)[:, None], 13)
    exposures = [np.ones(means.shape)]
    alarms = sum(bool(rising(rng.poisson(means), exposures, WINDOWS["month"])) for _ in range(200))
    means[0, -1] = 30
    hits = sum(0 in rising(rng.poisson(means), exposures, WINDOWS["month"]) for _ in range(100))
    assert alarms <= 10
    assert hits >= 80


def test_a_rise_says_where_earlier_reports_used_a_term_without_a_code(history):
    rows = [*history.monthly([20] * 5, "Break; No Known Impact"), *history.monthly([0] * 5 + [20], "Break; E2403")]
    [rise] = history.trends(rows).rises
    assert rise.code == "E2403"
    assert "100% of the earlier reports have a term without a code" in rise.notes[0]
