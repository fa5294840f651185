"""Publishes the two `evaluate` modules as Spaces, from which they load without this project."""

import re
from dataclasses import replace
from pathlib import Path

import made_metric
import made_uq_metric
from made_core.files import write_text
from made_core.hub import Destination

_ACCURACY, _UNCERTAINTY = (Path(package.__file__ or "").parent for package in (made_metric, made_uq_metric))
_SHARED = [_ACCURACY / name for name in ("batches.py", "inputs.py", "releases.py")]
# The module, and then the files that it needs.
SPACES = {
    "made_metric": [_ACCURACY / "made_metric.py", _ACCURACY / "accuracy.py", *_SHARED],
    "made_uq": [
        *(_UNCERTAINTY / name for name in ("made_uq_metric.py", "uncertainty.py", "confidence.py", "reliability.py")),
        *_SHARED,
    ],
}
_PAGE = """\
<!doctype html>
<title>{repo}</title>
<p>An <code>evaluate</code> module: <code>evaluate.load("{repo}")</code>. README.md, under Files, describes it.
"""


def write_space(name: str, repo: str, out: Path) -> None:
    """All in one folder, since `evaluate` fetches only the siblings that the module itself imports."""
    module, *siblings = SPACES[name]
    for path in SPACES[name]:
        source = re.sub(r"^from made_metric\.", "from .", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        if path == module:
            source += "\n\n" + "".join(f"from .{sibling.stem} import __name__ as _\n" for sibling in siblings)
        write_text(out / (f"{name}.py" if path == module else path.name), source)
    card = module.with_name("README.md").read_text(encoding="utf-8")
    write_text(out / "README.md", card.replace(f'load("{name}")', f'load("{repo}")'))
    write_text(out / "requirements.txt", "evaluate\nnumpy>=2\nscipy>=1.14\n")
    write_text(out / "index.html", _PAGE.format(repo=repo))


def publish_metrics(to: Destination) -> list[str]:
    """To OWNER/made_metric and OWNER/made_uq, where `to.repo` starts with OWNER. Returns where they went."""
    owner = to.repo.partition("/")[0]
    places = []
    for name in SPACES:
        own = replace(to, repo=f"{owner}/{name}", dry_run=to.dry_run and to.dry_run / name)
        own.require_ready()
        with own.staging() as out:
            write_space(name, own.repo, out)
            places.append(own.deliver(out, "space", "Update the module"))
    return places
