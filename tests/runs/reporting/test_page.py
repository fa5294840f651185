import re
from pathlib import Path

import pytest

from made_dataset import load, read_terminology
from made_dataset.building import authors
from made_dataset.files import sha256
from made_runs.reporting.page.entries import label_tree
from tests.helpers import one_of_each_split, record, write_json, write_lines

HOSTILE = "</p><script>document.title='taken'</script><img src=x onerror=alert(1)> {{ 7*7 }}"


@pytest.fixture
def page(made, terminology):
    made(
        "build",
        write_json("r.json", [*one_of_each_split(), record(5, "20250101", HOSTILE)]),
        "--terminology",
        terminology,
    )
    rows = load().table("test").to_pylist()
    write_lines(
        "bad.jsonl",
        [
            {"idx": row["idx"], "predictions": ["<b>", "A04"], "scores": {"A04": (row["idx"] == 5 and 0.9) or 0.6}}
            for row in rows
        ],
    )
    write_lines("good.jsonl", [{"idx": row["idx"], "predictions": row["labels"]} for row in rows])
    assert made("report", "bad.jsonl", "good.jsonl", "--out", "page.html", "--bootstrap", 20).status == 0
    return Path("page.html").read_text(encoding="utf-8")


def test_the_page_is_self_contained_escapes_text_and_keeps_the_papers_rows_apart(page):
    assert "<img" not in page and "&lt;b&gt;" in page and not re.search(r"(src|href)=\"(?!#|data:,\")", page)
    assert "GPT-5" not in page.split('id="paper"')[0] and "GPT-5" in page


def test_on_the_authors_test_set_the_papers_rows_join_the_leaderboard(page, made, monkeypatch):
    made("export")
    monkeypatch.setattr(authors, "PAPER_TEST_SHA256", sha256(Path("made-export/test.jsonl")))
    made("build", "made-export", "--release", "theirs")
    made("report", "good.jsonl", "--bootstrap", 0)
    joined = Path("report.html").read_text(encoding="utf-8")
    assert 'id="paper"' not in joined and "GPT-5" in joined.split("</table>")[0]


@pytest.mark.parametrize("width", [1400, 390])
def test_in_a_browser_it_sorts_searches_fits_and_runs_no_reports_script(page, visit, width):
    tab = visit("page.html", width=width)
    assert tab.title().startswith("MADE") and tab.locator(".quote").first.text_content().endswith(HOSTILE.lower())
    for first in ("good.jsonl", "bad.jsonl"):
        tab.locator("#leaderboard").get_by_role("button", name="Jaccard").click()
        assert tab.locator("#leaderboard tbody .name bdi").first.inner_text() == first
    tab.fill("#search", "BREAK")
    assert tab.locator("#labels tbody tr:visible th").all_inner_texts() == ["A0401"]
    assert tab.evaluate("document.documentElement.scrollWidth") == width


def test_a_mistakes_labels_form_a_tree(terminology):
    tree = label_tree({"E23": 0.1, "E1707": 0.2, "A0401": None}, ["E23", "E2330"], read_terminology(terminology))
    assert [(node.code, node.depth, node.verdict) for node in tree] == [
        *(("A04", 0, ""), ("A0401", 1, "wrong")),
        *(("E23", 0, "right"), ("E1707", 1, "wrong"), ("E2330", 1, "missed")),
    ]
