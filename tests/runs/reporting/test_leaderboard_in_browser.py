"""The leaderboard's page, in Chromium."""

import math
import shutil
from dataclasses import replace

import msgspec
import pytest
from playwright.sync_api import expect

from made_runs.leaderboard import Declaration, add_entry, read_board
from made_runs.reporting import write_leaderboard_page
from made_runs.reporting.page.history import over_releases
from made_runs.reporting.page.leaderboard import Addresses, leaderboard_page
from tests.helpers import DATA
from tests.runs.reporting.looking import (
    PHONE,
    assert_a_tap_sorts_a_half_hidden_column,
    assert_fits_a_phone,
    assert_markup_is_text,
    heading,
    names_in,
    printed_on_a4,
    rows_of,
    signals_of,
    tab_to,
)
from tests.runs.reporting.synthetic import N_TEST, build_month, write_model

MARKUP = "</script></title><img src=x onerror=alert(1)>\"'{{7*7}}&amp;"
LINK = 'https://example.org/"><img/src=x>'
MAY = "#standings-0"
JUNE = "#standings-1"
DASH = "\N{EN DASH}"
AGEING = {"name": "ageing", "cutoff": "2025-05", "paradigm": "generative", "size": "8B"}
STEADY = {"name": "steady", "cutoff": "2024-12-31", "paradigm": "discriminative", "size": "150M"}
ENTRIES = [
    (5, AGEING, lambda n: n % 7 < 6),
    (5, STEADY, lambda n: n % 7 < 4),
    (6, AGEING, lambda n: n % 7 < 2),
    (6, STEADY, lambda n: n % 7 < 4),
    (6, {"name": "memorised", "cutoff": "2025-06-14", "size": "70B"}, lambda n: n < 56 or n % 7 < 4),
    (6, {"name": MARKUP, "paradigm": MARKUP, "size": MARKUP, "link": LINK}, lambda n: n % 7 < 4 and n > 0),
]
BEST_FIRST = ["memorised", "steady", MARKUP, "ageing"]


@pytest.fixture(scope="module")
def board(tmp_path_factory, terminology):
    folder = tmp_path_factory.mktemp("leaderboard")
    releases = {month: build_month(folder, terminology, month) for month in (5, 6)}
    for month, declared, is_right in ENTRIES:
        file = write_model(folder / "model.jsonl", releases[month], is_right, with_scores="link" not in declared)
        add_entry(file, folder / "board", dataset=folder / f"made-{month}", **declared)
    return folder / "board"


@pytest.fixture(scope="module")
def page(board):
    return write_leaderboard_page(board, board.with_name("leaderboard.html"))


def test_the_newest_release_shows_its_leader_its_ties_and_why_to_doubt_them(shown):
    assert shown.inner_text(".headline:visible").startswith("“memorised” is the most accurate model")
    caveat = shown.inner_text(".release-summary:visible .warning")
    assert "“memorised” may have seen 56 of these reports" in caveat
    assert "“steady” scores highest" in caveat

    rows = rows_of(shown, JUNE)
    assert names_in(shown, JUNE) == BEST_FIRST
    assert [rows[name]["Rank"].text for name in BEST_FIRST] == ["1", f"2{DASH}3", f"2{DASH}3", "4"]
    assert [rows[name]["Jaccard"].text for name in BEST_FIRST] == [f"{n / N_TEST:.3f}" for n in (88, 64, 63, 32)]
    assert [rows[name]["Jaccard"].mark for name in BEST_FIRST] == ["★", "", "", ""]
    binomial = 1.96 * math.sqrt(4 / 7 * 3 / 7 / N_TEST)
    assert float(rows["steady"]["Jaccard"].under.removeprefix("±")) == pytest.approx(binomial, rel=0.1)

    plot = shown.locator("[data-plot=accuracy_against_uncertainty]:visible")
    assert plot.locator(".legend li").all_inner_texts() == ["memorised", "steady", "ageing"]
    assert f"without uncertainties: “{MARKUP}”." in plot.inner_text()
    assert "do not compare with the scores above" in shown.inner_text("#published")
    assert shown.locator("#paper").get_by_text("GPT-5").count() == shown.get_by_text("GPT-5").count() == 1


def test_a_release_is_chosen_by_its_link_and_kept_through_sections_and_back(page, visit):
    tab = visit(page)
    tab.get_by_role("link", name="month5").click()
    tab.locator(MAY).wait_for()
    assert (names_in(tab, MAY), names_in(tab, JUNE)) == (["ageing", "steady"], [])
    assert tab.inner_text("#standings h2:visible") == "Standings in release month5"
    assert set(tab.locator("#plots figure:visible h3 span").all_inner_texts()) == {"Release month5"}
    tab.get_by_role("link", name="Cut-offs").click()
    address = tab.url
    tab.reload()
    assert tab.inner_text(".releases [aria-current]") == "month5"
    tab.go_back()
    tab.go_back()
    tab.locator(JUNE).wait_for()
    tab.goto("about:blank")
    tab.goto(address)
    assert names_in(tab, MAY) == ["ageing", "steady"]
    expect(tab.locator("#cutoffs h2")).to_be_in_viewport()


def test_a_change_of_release_keeps_the_sort(page, visit):
    tab = visit(page)
    heading(tab, JUNE, "Jaccard").click()
    heading(tab, JUNE, "Jaccard").click()
    tab.get_by_role("link", name="month5").click()
    tab.locator(MAY).wait_for()
    assert tab.inner_text(f"{MAY} [aria-sort=ascending] button") == "Jaccard"
    assert names_in(tab, MAY) == ["steady", "ageing"]


def test_a_change_across_releases_gets_a_verdict_and_no_mark(page, visit):
    tab = visit(page)
    history = rows_of(tab, "#history-jaccard")
    assert {name: history[name]["Verdict"].text for name in ("ageing", "steady", "memorised")} == {
        "ageing": "Clearly worse than in month5",
        "steady": "No clear change since month5",
        "memorised": "Only one release",
    }
    assert history["ageing"]["Change"].text == "\N{MINUS SIGN}0.571"
    unpaired = 1.96 * math.sqrt((6 / 7 * 1 / 7 + 2 / 7 * 5 / 7) / N_TEST)
    assert float(history["ageing"]["Change"].under.removeprefix("±")) == pytest.approx(unpaired, rel=0.1)
    assert tab.locator("#history .mark").count() == 0
    tab.select_option("#history-metric", "AURC")
    assert rows_of(tab, "#history-aurc")["ageing"]["Verdict"].text == "Clearly worse than in month5"  # as it rose
    tab.select_option("#history-metric", "Macro-F1")
    assert rows_of(tab, "#history-macro_f1")["ageing"]["Verdict"].text.startswith("No verdict")


def test_a_section_says_that_it_is_filtered_and_can_show_all(page, visit):
    tab = visit(page)
    assert tab.locator(".filtered:visible").count() == 0
    tab.fill("#search", "no such model")
    for section in ("#plots", "#details", "#history", "#cutoffs"):
        assert "leave 0 of 4 models" in tab.inner_text(f"{section} .filtered:visible")
    tab.locator("#history").get_by_role("button", name="Show all").click()
    assert names_in(tab, "#history-jaccard") == BEST_FIRST
    assert tab.locator(".filtered:visible").count() == 0


def test_a_models_scores_across_releases_and_around_its_cutoff(page, visit):
    tab = visit(page)
    history = rows_of(tab, "#history-jaccard")
    assert [history["ageing"][month].text for month in ("month5", "month6")] == ["0.857†", "0.286"]
    assert history["memorised"]["month5"].text == DASH
    tab.select_option("#history-metric", "Macro-F1")
    assert names_in(tab, "#history-jaccard") == []
    assert rows_of(tab, "#history-macro_f1")["steady"]["month6"].text == rows_of(tab, JUNE)["steady"]["Macro-F1"].text

    def sides(row):
        return [row[name].text for name in ("Jaccard", "Reports", "Jaccard'", "Reports'", "Change")]

    rows = rows_of(tab, "#cutoffs-1")
    assert sides(rows["memorised"]) == ["0.571", "56", "1.000", "56", "\N{MINUS SIGN}0.429"]
    readings = ["Clearly worse after it", "Every report is later", "Every report is later", "No cut-off declared"]
    assert [row["Model"].under for row in rows.values()] == readings
    [(name, pooled)] = rows_of(tab, "#cutoffs-pooled").items()
    assert (name, sides(pooled)) == ("ageing", ["0.286", "112", "0.857", "112", "\N{MINUS SIGN}0.571"])


def test_the_details_of_a_release(shown):
    recall = rows_of(shown, "#recall-1")["steady"]
    assert float(recall["Head"].text) == pytest.approx(4 / 7, abs=0.01)
    assert recall["Head'"].text == "1.000"  # precision: its only wrong code is no head label
    assert shown.locator("#calibration-1 .groups th").all_inner_texts() == ["Relative Brier ↓", "ECE+ ↓"]
    assert shown.locator("#novelty-1 .groups th").all_inner_texts() == ["Jaccard ↑", "AURC ↓"]
    signals = signals_of(shown, "#signals-1", "steady")
    assert list(signals) == ["own", "novelty", "label_count"]
    assert signals["own"]["AURC"][:2] == rows_of(shown, JUNE)["steady"]["AURC"][:2]
    assert {row["AURC"].under[0] for row in signals.values()} == {"±"}
    assert rows_of(shown, "#recall-0") == {}  # another release's


def test_a_stored_board_shows_beside_a_new_entry_and_says_what_is_outdated(visit, tmp_path):
    stored = shutil.copytree(DATA / "stored" / "board-v1-copies", tmp_path / "stored")
    shutil.copytree(DATA / "stored" / "board-v3", stored, dirs_exist_ok=True, ignore=shutil.ignore_patterns("plain-*"))
    tab = visit(write_leaderboard_page(stored / "board", tmp_path / "mixed.html"))
    assert "An earlier version of MADE scored 1 of" in tab.inner_text(".outdated")
    assert "made leaderboard rescore" in tab.inner_text(".outdated")
    rows = rows_of(tab, "#standings-0")
    assert rows["Plain"]["Jaccard"].text == rows["Inflated"]["Jaccard"].text
    assert rows["Plain"]["Brier"].mark == "★"
    assert float(rows["Inflated"]["ECE+"].text) < float(rows["Plain"]["ECE+"].text)
    assert rows["Inflated"]["ECE+"].mark == ""
    assert rows_of(tab, "#recall-0")["Plain"]["Head"].text == DASH


def test_pooling_weighs_by_reports_and_counts_none_twice(board):
    may, june = read_board(board).releases
    [in_june] = [entry for entry in june.entries if entry.name == "memorised"]
    in_may = msgspec.structs.replace(may.entries[0], declared=in_june.declared)
    pooled = over_releases([(may, in_may), (june, in_june)])
    assert (pooled.before.n_reports, pooled.after.n_reports) == (168, 56)
    assert pooled.before.values["jaccard"] == pytest.approx((96 + 56) / 168)
    deviation = math.sqrt(112 * 6 / 7 * 1 / 7 / 168**2 + 4 / 7 * 3 / 7 / 56)
    assert pooled.margin == pytest.approx(1.96 * deviation, rel=0.1)
    assert over_releases([(june, in_june), (june, in_june)]) is None
    assert over_releases([(may, may.entries[0]), (june, in_june)]) is None  # retrained


def test_sorting_and_filters_which_survive_back(page, visit):
    tab = visit(page)
    heading(tab, JUNE, "Size").click()
    assert names_in(tab, JUNE) == ["memorised", "ageing", "steady", MARKUP]
    heading(tab, JUNE, "Model").click()
    assert names_in(tab, JUNE) == [MARKUP, "ageing", "memorised", "steady"]

    tab.select_option("#paradigm", MARKUP)
    assert names_in(tab, JUNE) == [MARKUP]
    tab.select_option("#paradigm", "All")
    tab.check("#unseen")
    assert names_in(tab, JUNE) == ["ageing", "steady"]
    tab.select_option("#size", "Up to 1B")
    assert names_in(tab, JUNE) == names_in(tab, "#cutoffs-1") == names_in(tab, "#history-jaccard") == ["steady"]
    assert rows_of(tab, JUNE)["steady"]["Rank"].text == f"2{DASH}3"
    assert set(tab.locator("#plots figure:visible g[data-model]:not(.faded) > title").all_text_contents()) == {"steady"}
    tab.fill("#search", "AGE")
    assert tab.inner_text("#found") == "No model matches"

    tab.select_option("#size", "Any")
    tab.goto("about:blank")
    tab.go_back()
    tab.locator("#found", has_text="1 of 4 models").wait_for()
    assert names_in(tab, JUNE) == ["ageing"]


def test_markup_in_a_declaration_stays_text(shown):
    row = rows_of(shown, JUNE)[MARKUP]
    assert row["Size"].text == MARKUP
    assert row["Model"].under.startswith(MARKUP)
    assert shown.locator(f"{JUNE} a").get_attribute("href") == LINK
    assert_markup_is_text(shown)


def test_on_a_phone_and_by_keyboard(page, visit):
    tab = visit(page, PHONE)
    tab_to(tab, tab.get_by_role("link", name="month5"))
    tab.keyboard.press("Enter")
    tab.locator(MAY).wait_for()
    tab_to(tab, tab.locator("#unseen"))
    tab.keyboard.press("Space")
    assert names_in(tab, MAY) == ["steady"]
    tab.keyboard.press("Space")
    tab_to(tab, heading(tab, MAY, "Size"))
    tab.keyboard.press("Enter")
    tab.keyboard.press("Enter")
    assert names_in(tab, MAY) == ["steady", "ageing"]
    assert_a_tap_sorts_a_half_hidden_column(tab, MAY, "Jaccard")
    assert_fits_a_phone(visit(page, PHONE))


def test_in_print_no_column_is_cut(page, visit):
    text = "".join(printed_on_a4(visit(page)))
    assert "Brier" in text
    assert "GPT-5" in text


def test_without_scripts_every_release_shows(page, browser):
    tab = browser.new_page(java_script_enabled=False, offline=True)
    tab.goto(page.as_uri())
    titles = tab.locator("#standings h2:visible").all_inner_texts()
    assert titles == ["Standings in release month5", "Standings in release month6"]
    assert tab.locator("#standings table:visible").count() == 2
    tab.close()


def test_among_many_models_a_search_picks_one_out_of_the_plots(board, visit, tmp_path):
    few = read_board(board)
    many = []
    for release in few.releases:
        copies = [msgspec.structs.replace(release.entries[-1], declared=Declaration(f"copy {n}")) for n in range(20)]
        many.append(replace(release, entries=copies))
    (tmp_path / "many.html").write_text(leaderboard_page(replace(few, releases=many), Addresses()), encoding="utf-8")
    tab = visit(tmp_path / "many.html")
    assert tab.inner_text(".headline:visible").endswith("“copy 0”, “copy 1” and 18 others are tied.")
    assert {row["Rank"].text for row in rows_of(tab, JUNE).values()} == {f"1{DASH}20", ""}
    tab.fill("#search", "copy 19")
    for name in ("accuracy_against_uncertainty", "history_jaccard"):
        assert tab.locator(f"[data-plot={name}]:visible .found > title").all_text_contents() == ["copy 19"]


def test_a_board_without_entries(board, visit, tmp_path):
    (tmp_path / "board").mkdir()
    (tmp_path / "board/board.json").write_bytes((board / "board.json").read_bytes())
    tab = visit(write_leaderboard_page(tmp_path / "board", tmp_path / "empty.html"))
    assert tab.inner_text(".headline") == "This board has no entries."
