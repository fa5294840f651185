import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from made_dataset import load, read_terminology
from made_dataset.building import authors
from made_dataset.files import sha256
from made_runs.reporting.page.entries import label_tree
from tests.helpers import one_of_each_split, record, write_json, write_lines

HOSTILE = "</p><script>document.title='taken'</script><img src=x onerror=alert(1)> {{ 7*7 }}"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
# Uses the page as a person would, and leaves what it saw in the body.
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const column = (id) => all(`#${id} tbody tr`).filter(row => !row.hidden).map(row => row.cells[0].innerText);
const jaccard = [...document.querySelectorAll("#leaderboard button")].find(button => button.textContent === "Jaccard");
const seen = {title: document.title, plots: all("figure svg").length, images: document.images.length};
jaccard.click(); seen.best = column("leaderboard")[0];
jaccard.click(); seen.worst = column("leaderboard")[0];
const box = document.getElementById("search"); box.value = "BREAK"; box.dispatchEvent(new Event("input"));
seen.labels = column("labels");
seen.text = document.querySelector(".text").textContent;
seen.overflows = document.documentElement.scrollWidth > document.documentElement.clientWidth;
document.body.dataset.seen = JSON.stringify(seen);
</script>"""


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
    assert "<img" not in page and "&lt;b&gt;" in page and not re.search(r"(src|href)=\"(?!#)", page)
    assert "GPT-5" not in page.split('id="paper"')[0] and "GPT-5" in page


def test_on_the_authors_test_set_the_papers_rows_join_the_leaderboard(page, made, monkeypatch):
    made("export")
    monkeypatch.setattr(authors, "PAPER_TEST_SHA256", sha256(Path("made-export/test.jsonl")))
    made("build", "made-export", "--release", "theirs")
    made("report", "good.jsonl", "--bootstrap", 0)
    joined = Path("report.html").read_text(encoding="utf-8")
    assert 'id="paper"' not in joined and "GPT-5" in joined.split("</table>")[0]


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [1400, 500])
def test_in_a_browser_it_sorts_searches_fits_and_runs_no_reports_script(page, tmp_path, width):
    Path("probed.html").write_text(page.replace("</body>", PROBE + "</body>"), encoding="utf-8")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    options = ["--headless", "--disable-gpu", "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND", *quiet]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options += [f"--user-data-dir={tmp_path / 'profile'}", f"--window-size={width},900", "--dump-dom"]
    dom = subprocess.run(
        [CHROMIUM, *options, (tmp_path / "probed.html").as_uri()], capture_output=True, timeout=120
    ).stdout
    seen = json.loads(html.unescape(re.search(r'data-seen="([^"]*)"', dom.decode())[1]))
    assert seen["title"].startswith("MADE") and seen["text"].endswith(HOSTILE.lower())
    assert (seen["best"].split()[0], seen["worst"].split()[0]) == ("good.jsonl", "bad.jsonl")
    assert (seen["labels"], seen["plots"], seen["images"], seen["overflows"]) == (["A0401"], 4, 0, False)


def test_a_mistakes_labels_form_a_tree(terminology):
    tree = label_tree({"E23": 0.1, "E1707": 0.2, "A0401": None}, ["E23", "E2330"], read_terminology(terminology))
    assert [(node.code, node.depth, node.verdict) for node in tree] == [
        *(("A04", 0, ""), ("A0401", 1, "wrong")),
        *(("E23", 0, "right"), ("E1707", 1, "wrong"), ("E2330", 1, "missed")),
    ]
