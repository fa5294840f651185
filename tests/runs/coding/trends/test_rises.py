"""The test for rises, and what must not be taken for one."""

from datetime import date
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import betabinom, binomtest

from made_runs.coding.trends.exact_test import WINDOWS, rising, upper_tail, usable_windows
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


def box(history, day, size, codes="Crack"):
    return [[next(history.ids), day, "Pump", codes] for _ in range(size)]


def test_a_box_on_one_day_is_one_event_where_boxes_came_before(history):
    rows = [*history.monthly([10] * 12), *box(history, "2023-02-07", 9, "Break"), *box(history, "2023-12-05", 12)]
    found = history.trends(rows)
    assert not found.rises
    assert found.count("A0404")["2023-12"] == 12
    assert "12 on 2023-12-05 (Pump, A0404)" in found.warnings()[0]


@pytest.mark.parametrize(("earlier", "latest"), [(0, 12), (6, 13)])
def test_a_batch_without_precedent_counts_in_full(history, earlier, latest):
    boxes = [*box(history, "2023-02-07", earlier, "Break"), *box(history, "2023-12-05", latest)]
    found = history.trends([*history.monthly([10] * 12), *boxes])
    assert flagged(found) == [("Pump", "A0404")]
    assert not found.warnings()


def test_more_boxes_are_a_rise_and_its_figures_are_reports(history):
    days = ["2023-02-07", *(f"2023-12-{day:02}" for day in range(1, 8))]
    boxes = [row for day, size in zip(days, [9, 9, 1, 1, 1, 1, 1, 1], strict=True) for row in box(history, day, size)]
    rise = history.trends([*history.monthly([20] * 12), *boxes]).rises[0]
    assert (rise.code, rise.reports, rise.earlier_reports) == ("A0404", 15, 9)
    assert rise.p_value == pytest.approx(binomtest(7, 8, 31 / 365, alternative="greater").pvalue)
    assert rise.notes == ["Some came in batches, so the test counts these 15 reports as 7 events."]


@pytest.mark.parametrize("days", [[28], [7, 14, 21, 28]])
def test_dates_by_the_month_or_the_week_make_no_batches(history, days):
    rows = history.monthly([12] * 11 + [36])
    for number, row in enumerate(rows):
        row[1] = f"{row[1][:8]}{days[number % len(days)]:02}"
    found = history.trends(rows)
    assert found.counts.is_event.all()
    assert flagged(found) == [("Pump", "A0401")]


def test_a_code_with_many_reports_a_day_can_still_rise(history):
    rows = [*history.monthly([280] * 5 + [560]), *box(history, "2023-01-09", 40)]
    assert flagged(history.trends(rows)) == [("Pump", "A0401")]


def test_the_tails_are_scipys():
    rng = np.random.default_rng(0)
    recent, earlier = rng.integers(1, 200, (2, 200))
    reports = recent + earlier
    share = recent / reports * rng.uniform(0.6, 0.99, 200)
    exact = [binomtest(*test, alternative="greater").pvalue for test in zip(recent, reports, share, strict=True)]
    assert upper_tail(recent, earlier, share, np.ones(200)) == pytest.approx(exact, rel=1e-6)
    uneven = betabinom.sf(recent - 1, reports, reports * share / 2, reports * (1 - share) / 2)
    assert upper_tail(recent, earlier, share, np.full(200, 3.0)) == pytest.approx(uneven, rel=1e-5)


def rises_in(counts):
    exposures = [np.ones(counts.shape)]
    return rising(counts, exposures, np.zeros(len(counts), int), usable_windows(WINDOWS["month"], counts.shape[1]))


def test_power_and_false_alarms_in_a_small_simulation():
    rng = np.random.default_rng(0)
    means = np.tile(10 / np.arange(1, 201)[:, None], 13)
    alarms = sum(bool(rises_in(rng.poisson(means))) for _ in range(200))
    means[0, -1] = 30
    hits = sum(0 in rises_in(rng.poisson(means)) for _ in range(100))
    assert alarms <= 10
    assert hits >= 80


def test_batches_that_no_date_shows_raise_no_more_false_alarms():
    rng = np.random.default_rng(0)
    events = rng.poisson(np.tile(20 / np.arange(1, 201)[:, None], 24), (100, 200, 24))
    reports = events + rng.negative_binomial(np.maximum(events, 1), 0.5) * (events > 0)
    assert sum(bool(rises_in(counts)) for counts in reports) <= 5


def test_a_rise_says_where_earlier_reports_used_a_term_without_a_code(history):
    rows = [*history.monthly([20] * 5, "Break; No Known Impact"), *history.monthly([0] * 5 + [20], "Break; E2403")]
    [rise] = history.trends(rows).rises
    assert rise.code == "E2403"
    assert "100% of the earlier reports have a term without a code" in rise.notes[0]
