import re
import shutil
from pathlib import Path

import pytest

from made_core.files import sha256
from made_dataset import InputError, build, read_terminology
from made_dataset.building import authors
from made_runs.outputs import LEADERBOARD_PAGE, PAGE
from made_runs.reporting import write_report
from made_runs.reporting.page.scored_runs import label_tree
from tests.helpers import one_of_each_split, read_lines, record, write_json, write_lines

HOSTILE = "</p><script>document.title='taken'</script><img src=x onerror=alert(1)> {{ 7*7 }}"


@pytest.fixture(scope="module")
def home(tmp_path_factory, terminology):
    """A dataset, two models' predictions, and their page."""
    folder = tmp_path_factory.mktemp("page")
    reports = write_json(folder / "r.json", [*one_of_each_split(), record(5, "20250101", HOSTILE)])
    rows = build(reports, folder / "made", terminology=terminology).table("test").to_pylist()
    bad = [{"idx": row["idx"], "predictions": ["<b>", "A04"], "scores": {"A04": 0.6}} for row in rows]
    good = [{"idx": row["idx"], "predictions": row["labels"]} for row in rows]
    files = [write_lines(folder / "bad.jsonl", bad), write_lines(folder / "good.jsonl", good)]
    write_report(files, folder / "page.html", folder / "made", bootstrap=20)
    return folder


@pytest.fixture
def page(made, home):
    shutil.copytree(home, ".", dirs_exist_ok=True)
    return Path("page.html").read_text(encoding="utf-8")


def test_the_page_is_self_contained_escapes_text_and_keeps_the_papers_rows_apart(page):
    assert "<img" not in page
    assert "&lt;b&gt;" in page
    assert not re.search(r"(src|href)=\"(?!#|data:,\")", page)
    assert "GPT-5" not in page.split('id="paper"')[0]
    assert "GPT-5" in page


def test_on_the_authors_test_set_the_papers_rows_join_the_leaderboard(page, made, monkeypatch):
    made("export")
    monkeypatch.setattr(authors, "PAPER_TEST_SHA256", sha256(Path("made-export/test.jsonl")))
    made("build", "made-export", "--release", "theirs")
    made("report", "good.jsonl", "--bootstrap", 0)
    joined = Path("report.html").read_text(encoding="utf-8")
    assert 'id="paper"' not in joined
    assert "GPT-5" in joined.split("</table>")[0]


def test_a_page_that_has_no_receipt_is_replaced_unless_it_was_edited(page, made):
    flags = ["report", "good.jsonl", "--bootstrap", 0, "--out"]
    Path("edited.html").write_text(page.replace("Standings", "Ours"), encoding="utf-8")
    made(*flags, "edited.html").refused("edited.html", "not replaced")
    Path("checked-out.html").write_text(page, encoding="utf-8", newline="\r\n")
    Path("released.html").write_text("<!doctype html>\n<title>MADE results, release a</title>\n</html>")
    for name in ("checked-out.html", "released.html"):
        PAGE.require_replaceable(Path(name))
        with pytest.raises(InputError, match="not replaced"):
            LEADERBOARD_PAGE.require_replaceable(Path(name))


def test_a_partial_file_is_marked_on_the_console_and_in_tables_and_figures(page, made):
    write_lines("part.jsonl", read_lines("bad.jsonl")[:1])
    assert "2 (1 missing)" in made("score", "part.jsonl").out
    assert "1 of 2 (1 missing)" in made("score", "part.jsonl", "--skip-missing").out
    made("report", "part.jsonl", "good.jsonl", "--bootstrap", 0, "--tables", "out", "--figures", "out")
    assert "| part.jsonl | 2 (1 missing) |" in Path("out/results.md").read_text(encoding="utf-8")
    assert "not comparable with the others: part.jsonl." in Path("out/further.tex").read_text(encoding="utf-8")
    assert "part.jsonl (partial)" in Path("out/f1_by_bucket.svg").read_text(encoding="utf-8")


def test_a_mistakes_labels_form_a_tree(terminology):
    tree = label_tree({"E23": 0.1, "E1707": 0.2, "A0401": None}, ["E23", "E2330"], read_terminology(terminology))
    assert [(node.code, node.depth, node.verdict) for node in tree] == [
        *(("A04", 0, ""), ("A0401", 1, "wrong")),
        *(("E23", 0, "right"), ("E1707", 1, "wrong"), ("E2330", 1, "missed")),
    ]
