"""The quarterly workflow cannot be run here, so what it relies on is checked in its file."""

import shutil
import subprocess
from datetime import date
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

PATH = Path(__file__).parents[1] / ".github" / "workflows" / "refresh.yml"
WORKFLOW = yaml.safe_load(PATH.read_bytes())
SCHEDULES = [entry["cron"] for entry in WORKFLOW[True]["schedule"]]  # YAML reads the key `on` as true


def dates_of(cron):
    _, _, days, months, _ = cron.split()
    months = range(1, 13) if months == "*" else months.split(",")
    return [date(year, int(month), int(day)) for year in (2027, 2028) for month in months for day in days.split(",")]


def test_the_schedule_is_renewed_well_within_githubs_60_days_and_releases_stay_quarterly():
    dates = sorted(day for cron in SCHEDULES for day in dates_of(cron))
    assert max((later - earlier).days for earlier, later in pairwise(dates)) < 30  # so one run may be dropped
    keep_alive = WORKFLOW["jobs"]["keep-alive"]
    assert f"workflows/{PATH.name}/enable" in keep_alive["steps"][0]["run"]
    assert keep_alive["permissions"] == {"actions": "write"}
    [releasing] = [cron for cron in SCHEDULES if f"!= '{cron}'" not in WORKFLOW["jobs"]["refresh"]["if"]]
    assert len(dates_of(releasing)) == 8


def test_pytorch_is_installed_for_the_cpu_before_anything_asks_for_it():
    installs = [step["run"] for step in WORKFLOW["jobs"]["refresh"]["steps"] if "pip install" in step.get("run", "")]
    assert installs[0].endswith("/whl/cpu torch")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", *PATH.parent.glob("*.yml")]).returncode == 0
