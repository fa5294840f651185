"""The analyst's pages, typed into a real PowerShell as their reader would. No other page's command may differ there."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from tests.helpers import ROOT, installed_program
from tests.manual import ANALYSTS, assert_prints, blocks, examples

pytestmark = pytest.mark.slow


@pytest.fixture
def powershell(tmp_path):
    """Returns a function that runs lines in `tmp_path`, or wherever an earlier line went with `cd`."""
    program = installed_program("pwsh")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }
    folder = tmp_path

    def run(lines):
        nonlocal folder
        script = tmp_path / "typed.ps1"
        stop_at_failure = "$ErrorActionPreference = 'Stop'\n$PSNativeCommandUseErrorActionPreference = $true"
        script.write_text(f"{stop_at_failure}\n{lines}\n(Get-Location).Path", encoding="utf-8")
        command = [program, "-NoProfile", "-NonInteractive", "-File", script]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        *printed, location = done.stdout.splitlines()
        folder = Path(location)
        return "\n".join(printed)

    return run


def rows_of(sheet):
    headings, *rows = sheet.iter_rows()
    return [{heading.value: cell for heading, cell in zip(headings, row, strict=True)} for row in rows]


def decide_two_rows(path):
    """Step 6 of the first page."""
    book = openpyxl.load_workbook(path)
    first, second, *_ = rows_of(book.active)
    first["final_codes"].value = "ok"
    second["pick device problem"].value = "A0401 Break"
    book.save(path)


def test_the_first_page_leads_from_an_empty_folder_to_a_final_table(powershell, tmp_path):
    for example in examples(ROOT / "docs" / "start_analyst.md"):
        if example.code.startswith("made review"):
            decide_two_rows(tmp_path / "made-practice" / "coded.xlsx")
        if example.language == "sh":
            assert_prints(example, powershell(example.code))
    rows = rows_of(openpyxl.load_workbook(tmp_path / "made-practice" / "final.xlsx").active)
    decided = [row for row in rows if row["status"].value == "decided"]
    assert len(rows) == 300
    assert [row["reviewer"].value for row in decided] == ["Your name", "Your name"]
    assert any("A0401" in row["final_codes"].value for row in decided)


@pytest.mark.parametrize("page", ANALYSTS, ids=lambda page: page.name)
def test_a_guide_prints_what_it_shows(page, powershell, after_demo):
    assert blocks("python", [page]) == []
    for example in examples(page):
        if example.language == "sh":
            assert_prints(example, powershell(example.code))


@pytest.mark.skipif(sys.platform == "win32", reason="printf shows the words")
def test_powershell_splits_every_command_of_the_manual_as_a_unix_shell_does(powershell):
    lines = [line for language in ("sh", "bash") for block in blocks(language) for line in block.splitlines()]
    lines = [line for line in lines if line.startswith(("made ", "python ", "accelerate "))]
    printed = powershell("\n".join(f"printf '%s\\t' {line}\nprintf '\\n'" for line in lines))
    found = [line.split("\t")[:-1] for line in printed.splitlines() if line]
    assert found == [shlex.split(line, comments=True) for line in lines]
