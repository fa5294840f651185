"""The page of `made report`, in Chromium."""

import pytest
from playwright.sync_api import expect

from made_dataset import load
from made_runs import compare, score
from made_runs.reporting.page import write_report
from made_runs.reporting.page.standings import standings_metrics
from made_runs.reporting.result_tables import GROUP_CEILING
from tests.helpers import read_lines, write_lines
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
from tests.runs.reporting.synthetic import MARKUP, N_TEST, UNTESTED, build_month, write_model

RESAMPLES = 40
STANDINGS = "#leaderboard"
LONG = "Llama-3.1-70B-Instruct_few-shot_k10_self-consistency_temperature0.7"
# In an order that is no ranking. "close" is "top" with six more errors.
MODELS = {
    "part": {"is_right": lambda n: True, "n_reports": 12},
    "m10": {"is_right": lambda n: n % 7 < 1},
    "m": {"is_right": lambda n: n % 7 < 4},
    "m-twin": {"is_right": lambda n: n % 7 < 4},
    "close": {"is_right": lambda n: n % 7 < 6 and n >= 6},
    "top": {"is_right": lambda n: n % 7 < 6},
    "m2": {"is_right": lambda n: n % 7 < 3, "with_scores": False},
    MARKUP: {"is_right": lambda n: n % 7 < 2},
    LONG: {"is_right": lambda n: n % 7 < 5},
}
BEST_FIRST = ["top", "close", LONG, "m", "m-twin", "m2", MARKUP, "m10"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, terminology):
    folder = tmp_path_factory.mktemp("report")
    release = build_month(folder, terminology, 6)
    for name, options in MODELS.items():
        write_model(folder / name, release, **options)
    return folder


def report(folder, names, out, **options):
    return write_report([folder / name for name in names], folder / out, folder / "made-6", **options)


@pytest.fixture(scope="module")
def page(folder):
    return report(folder, MODELS, "all.html", bootstrap=RESAMPLES)


def test_the_best_comes_first_everywhere_and_a_partial_file_is_not_ranked(page, visit):
    tab = visit(page)
    assert tab.inner_text(".headline") == "“top” is the most accurate model, and its lead is more than chance."
    assert names_in(tab, STANDINGS) == names_in(tab, "#further") == [*BEST_FIRST, "part"]
    rows = rows_of(tab, STANDINGS)
    assert [rows[name]["Jaccard"].text for name in ("top", "close", "m10")] == ["0.857", "0.804", "0.143"]
    assert [rows[name]["Rank"].text for name in ("top", "m", "m-twin", "part")] == [
        "1",
        "4\u20135",
        "4\u20135",
        "\u2013",
    ]

    assert f"partial: 12 of {N_TEST} reports" in rows["part"]["Model"].under
    assert float(rows["part"]["PRR, stable"].text) > float(rows["top"]["PRR, stable"].text)
    assert {cell.mark for cell in rows["part"].values()} == {""}
    assert "part" not in tab.locator(".findings bdi").all_inner_texts()
    heading(tab, STANDINGS, "PRR, stable").click()
    assert names_in(tab, STANDINGS)[-2:] == ["m2", "part"]


def test_leads_and_ties_are_those_of_made_compare(folder, visit):
    tab = visit(report(folder, ["close", "top"], "two.html", bootstrap=RESAMPLES))
    rows = rows_of(tab, STANDINGS)
    found = compare(folder / "close", folder / "top", folder / "made-6", bootstrap=RESAMPLES)["differences"]
    seen = set()
    for metric in standings_metrics(found):
        low, high = found[metric.key]["interval"]
        expected = ("=", "=")
        if metric.key in ("prr", "prr_stable", "spearman", "ece_plus"):
            expected = ("", "")
        elif low > 0 or high < 0:
            expected = ("", "★") if (low > 0) != metric.lower_is_better else ("★", "")
        assert (rows["close"][metric.heading].mark, rows["top"][metric.heading].mark) == expected, metric.key
        seen.add(expected)
    assert seen >= {("=", "="), ("", "★")}

    # Their own intervals overlap, and yet the lead is clear.
    gap = 6 / N_TEST
    assert float(rows["top"]["Jaccard"].under.removeprefix("±")) > gap
    margin = found["jaccard"]["interval"][1] - gap
    card = tab.inner_text(".findings [data-metric=jaccard]")
    assert "Clear lead" in card
    assert f"{gap:.3f} ahead of “close”, and chance could explain only {margin:.3f}." in card


def test_the_key_defines_every_column_and_labels_without_a_report_are_dashes(shown):
    rows = rows_of(shown, STANDINGS)
    key = dict(zip(*(shown.locator(f"#key {part}").all_inner_texts() for part in ("dt", "dd")), strict=True))
    for name in list(rows["top"])[2:]:
        direction = "↓ lower" if name in ("\N{GREEK SMALL LETTER RHO}", "ECE+", "Brier", "AURC") else "↑ higher"
        assert f"{name} {direction} is better" in key
    assert "at least 1 in 100 training reports" in key["Head ↑ higher is better"]

    labels = rows_of(shown, "#labels")
    assert [code for code, row in labels.items() if row["top"].text == "\u2013"] == list(UNTESTED)
    assert rows["Highest possible"]["Macro-F1"].text == f"{1 - len(UNTESTED) / len(labels):.3f}"
    assert [rows["Highest possible"][name].text for name in ("Head", "Medium")] == ["1.000", "0.000"]


def test_every_run_can_be_told_apart_in_a_plot_or_is_said_to_be_absent(page, visit):
    tab = visit(page)
    plot = tab.locator("[data-plot=f1_by_frequency]")
    assert plot.locator(".legend li").all_inner_texts() == [*BEST_FIRST, "part (partial)"]
    swatches = plot.locator(".legend svg").evaluate_all(
        "(all) => all.map((svg) => [svg.firstChild.getAttribute('stroke-dasharray'), svg.lastChild.outerHTML])"
    )
    assert len({marker.partition("fill")[0] for _, marker in swatches}) == len(MODELS)
    assert len({dash for dash, _ in swatches}) >= 8
    assert "“m” and “m-twin” have the same curve." in plot.inner_text()
    places = "(all) => all.map((marker) => marker.getAttribute('x'))"
    first, second = (set(plot.locator(f"g[data-model='{number}'] use").evaluate_all(places)) for number in (3, 4))
    assert first
    assert second
    assert not first & second

    assert "Press a name to pick it out" in plot.inner_text()
    plot.get_by_role("button", name="m-twin").click()
    assert plot.locator("g[data-model]:not(.aside)").get_attribute("data-model") == "4"
    plot.get_by_role("button", name="m-twin").click()
    assert plot.locator(".aside").count() == 0

    for name in ("rejection", "reliability"):
        plot = tab.locator(f"[data-plot={name}]")
        assert "m2" not in plot.locator(".legend li").all_inner_texts()
        assert [note for note in plot.locator(".note").all_inner_texts() if "scores" in note and note.endswith("“m2”.")]


def test_alone_a_file_without_scores_has_no_empty_plot(folder, visit):
    tab = visit(report(folder, ["m2"], "bare.html", bootstrap=0))
    assert tab.inner_text(".headline") == "“m2” is the only ranked model."
    assert tab.locator(".drawing").count() == 2
    assert "without scores" in tab.inner_text("[data-plot=reliability]")


def test_sorting_is_by_name_or_value_and_starts_from_the_top(page, visit):
    tab = visit(page)
    heading(tab, STANDINGS, "Model").click()
    assert names_in(tab, STANDINGS) == [MARKUP, "close", LONG, "m", "m-twin", "m2", "m10", "top", "part"]
    for is_descending in (False, True):  # a lower Brier is better, and so comes first
        heading(tab, STANDINGS, "Brier").click()
        rows = rows_of(tab, STANDINGS)
        *scored, without, _ = names_in(tab, STANDINGS)
        values = [float(rows[name]["Brier"].text) for name in scored]
        assert values == sorted(values, reverse=is_descending)
        assert without == "m2"

    tab.set_viewport_size({"width": 1280, "height": 400})
    frame = tab.get_by_role("region", name="Labels")
    frame.scroll_into_view_if_needed()
    assert frame.evaluate("(frame) => { frame.scrollTop = 150; return frame.scrollTop }") == 150
    heading(tab, "#labels", "Train").dispatch_event("click")  # Playwright's own click would scroll first
    assert frame.evaluate("(frame) => frame.scrollTop") == 0


def test_sorting_by_code_keeps_a_code_with_its_children(page, visit):
    tab = visit(page)
    heading(tab, "#labels", "Train").click()
    heading(tab, "#labels", "Code").click()
    codes = names_in(tab, "#labels")
    assert codes[:4] == ["A04", "A0401", "A0404", "A10"]
    assert codes == sorted(codes)


def test_standings_and_plots_name_their_release_and_prr_is_not_the_curves_height(shown):
    for title in shown.locator("#standings h2, figure h3").all_inner_texts():
        assert title.endswith("elease month6")
    assert "a lower curve can have the higher PRR" in shown.inner_text("[data-plot=rejection]")


def test_the_standings_prr_can_be_traced_to_a_signal_and_each_signal_is_explained(shown):
    signals = signals_of(shown, "#signals", "top")
    roles = {name: row["Signal"].under for name, row in signals.items()}
    assert roles == {"own": "in the standings", "novelty": "needs no model", "label_count": "needs no model"}
    for column in ("AURC", "PRR", "PRR, stable"):
        assert signals["own"][column][:2] == rows_of(shown, STANDINGS)["top"][column][:2]
    assert {row["AURC"].under[0] for row in signals.values()} == {"±"}
    assert shown.locator(".signal-key dt").all_inner_texts() == list(signals)
    assert "How many labels were predicted" in shown.inner_text(".signal-key")


def test_novelty_buckets_and_ceilings_are_those_of_made_score(folder, shown):
    scored = score(folder / "m", folder / "made-6")
    for name, group in scored["novelty"].items():
        assert rows_of(shown, "#novelty")["m"][name].text == f"{group['jaccard']:.3f}"
    assert rows_of(shown, "#recall")["m"]["Head"].text == f"{scored['recall_head']:.3f}"
    calibration = rows_of(shown, "#calibration")["m"]
    assert [calibration[name].text for name in ("Head", "Head'", "Head''")] == [
        f"{scored[name + '_head']:.3f}" for name in ("relative_brier", "calibration_error", "ece_plus")
    ]
    assert f"of at most {scored['ceilings']['macro_f1']:.3f}" in shown.inner_text(".findings [data-metric=macro_f1]")


def test_by_novelty_adds_a_plot_and_each_groups_macro_f1_with_its_ceiling(folder, visit):
    tab = visit(report(folder, ["m"], "novelty.html", bootstrap=0, by="novelty"))
    assert "Likeness to training" in tab.text_content("[data-plot=jaccard_by_group] .drawing")
    n_labels = len(load(folder / "made-6").labels)
    assert rows_of(tab, "#groups")["m"][GROUP_CEILING].text == f"{1 - len(UNTESTED) / n_labels:.3f}"


def test_a_model_that_spoils_its_answers_wins_nothing(folder, visit):
    """It blanks the answers that it doubts, and gives every report a label that it would otherwise never find."""
    honest = read_lines(folder / "m")
    for row in honest:
        row["predictions"] = [code for code in row["predictions"] if code != "A1409"]
        row["uncertainty"] = 1 - min(row["scores"].values())
    spoiled = [row | {"predictions": ["A1409", *(row["predictions"] * (row["uncertainty"] < 0.3))]} for row in honest]
    flooded = [row | {"predictions": ["A1409", *row["predictions"]]} for row in honest]
    for name, rows in (("honest", honest), ("spoiled", spoiled), ("flooded", flooded)):
        write_lines(folder / name, rows)
    tab = visit(report(folder, ["spoiled", "flooded", "honest"], "spoiled.html", bootstrap=RESAMPLES))
    rows = rows_of(tab, STANDINGS)
    assert float(rows["spoiled"]["PRR, stable"].text) > float(rows["honest"]["PRR, stable"].text)
    assert float(rows["flooded"]["Macro-F1"].text) > float(rows["honest"]["Macro-F1"].text)
    assert "★" not in {cell.mark for name in ("spoiled", "flooded") for cell in rows[name].values()}
    assert [rows[name]["Macro-F1"].mark for name in ("flooded", "honest")] == ["⇄", "⇄"]
    assert tab.inner_text(".headline").endswith("but “honest” gets more of a report right.")
    assert tab.inner_text(".findings [data-metric=aurc] .leader") == "“honest”"


def test_a_tie_that_passes_over_a_better_model_has_a_note(folder, visit):
    """Of 112 reports, "close" has 6 fewer right than "top", all among its own. "unsteady" has 8 fewer, but others."""
    release = load(folder / "made-6")
    write_model(folder / "unsteady", release, lambda n: n >= 24)
    tab = visit(report(folder, ["top", "close", "unsteady"], "three.html", bootstrap=RESAMPLES))
    rows = rows_of(tab, STANDINGS)
    assert [rows[name]["Jaccard"].mark for name in ("top", "close", "unsteady")] == ["=", "", "="]
    assert "Jaccard: “unsteady” is tied for best and “close” is not" in tab.inner_text("#standings")


def test_a_search_finds_codes_terms_and_buckets_and_survives_back(page, visit):
    tab = visit(page)
    for query, codes in (("MEDIUM", list(UNTESTED)), ("a0404", ["A0404"]), ("<b>", []), ("of  obstruction", ["A1409"])):
        tab.fill("#search", query)
        assert names_in(tab, "#labels") == codes
    tab.goto("about:blank")
    tab.go_back()
    tab.locator("#found", has_text="1 of ").wait_for()
    assert names_in(tab, "#labels") == ["A1409"]


def test_markup_in_a_name_or_a_report_stays_text(page, visit):
    tab = visit(page)
    tab.locator("#mistakes summary", has_text=MARKUP).click()
    assert "</p><script>alert(" in tab.locator(".quote:visible").first.inner_text()
    assert MARKUP in rows_of(tab, "#labels")["A04"]
    assert_markup_is_text(tab)


def test_on_a_phone_and_by_keyboard(page, visit):
    tab = visit(page, PHONE)
    tab_to(tab, heading(tab, STANDINGS, "Brier"))
    tab_to(tab, heading(tab, STANDINGS, "Jaccard"), "Shift+Tab")
    tab.keyboard.press("Enter")
    assert names_in(tab, STANDINGS)[0] == "top"
    tab.keyboard.press("Space")
    assert names_in(tab, STANDINGS)[0] == "m10"
    assert tab.inner_text(f"{STANDINGS} [aria-sort=ascending] button") == "Jaccard"
    assert_fits_a_phone(tab)


def test_on_a_phone_a_tap_sorts_and_hidden_models_are_announced(page, visit):
    tab = visit(page, PHONE)
    assert_a_tap_sorts_a_half_hidden_column(tab, STANDINGS, "Jaccard")
    cue = tab.locator(".framed:has(#labels) .cue")
    expect(cue).to_be_visible()
    expect(cue).to_contain_text(f"more columns: close · {LONG} · m · m-twin")
    tab.get_by_role("region", name="Labels").evaluate("(frame) => frame.scrollLeft = frame.scrollWidth")
    expect(cue).to_contain_text("← Slide for")


def test_in_print_no_column_is_cut_and_a_long_table_repeats_its_headings(page, visit):
    tab = visit(page)
    # A table of labels that runs over several sheets, as a real one does.
    tab.locator("#labels tbody").evaluate("(body) => body.innerHTML = body.innerHTML.repeat(5)")
    sheets = printed_on_a4(tab)
    with_labels = [text for text in sheets if "A1409" in text]
    assert len(with_labels) >= 2
    assert all("Bucket" in text for text in with_labels)
    assert "GPT-5" in "".join(sheets)
