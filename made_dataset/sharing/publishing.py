"""Puts a dataset's releases on the Hub, in one commit with a tag."""

from pathlib import Path

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, copy_file, write_json, write_text
from made_core.hub import Destination

from ..building.verification import verify
from ..storage.card import LONG_TAIL, card_text
from ..storage.layout import CARD, OPTIONAL_DETAILS, RELEASE_FILES, listed_releases
from ..storage.manifest import NAME as MANIFEST
from ..storage.manifest import with_checksum
from ..storage.release import Release, load, releases


def _plot_long_tail(release: Release, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    start = 1
    counts = release.metadata.train_label_counts
    for name, codes in release.buckets.items():
        if codes:
            own = sorted((counts[code] for code in codes), reverse=True)
            edges = np.arange(start, start + len(own) + 1) - 0.5
            axes.stairs(own, edges, fill=True, baseline=0.7, label=f"{name.replace('_', ' ')} ({len(own):,})")
            start += len(own)
    axes.set(yscale="log", xlabel="Labels, by frequency", ylabel="Training reports", xlim=(0.5, start - 0.5))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def _require_publishable(dataset: StrPath) -> list[Release]:
    listed = releases(load(dataset).dataset)
    for release in listed:
        if release.metadata.source == "authors":
            raise InputError(
                f"Release {release.name} was imported from the authors' gated data, which is theirs to share. "
                "Publish a dataset that is built from FDA's files alone."
            )
        if release.has_own_reports:
            raise InputError(
                f"Release {release.name} holds the text of your own spreadsheets, which may be confidential. "
                "Publish a dataset that is built from FDA's files alone."
            )
    for name, found in verify(listed[0].dataset).items():
        if found:
            raise InputError(f"Release {name} is not sound: {found[0]} `made verify` lists every violation.")
    return listed


def _require_nothing_lost(local: list[Release], to: Destination) -> None:
    """People cite a release by name, so one that is on the Hub never changes or goes."""
    card = to.current_file("dataset", CARD)
    if card is None or "made_format_version" not in card.read_text(encoding="utf-8", errors="replace"):
        return
    digests = {release.name: release.digest for release in local}
    for published in listed_releases(card.parent):
        if digests.get(published.name) != published.digest:
            raise InputError(
                f"{to.repo} has a release {published.name} that this dataset lacks or has in another form. Refresh "
                f"the published one (--dataset hf://{to.repo}), or choose another repository."
            )


def _stage(release: Release, out: Path, with_definitions: bool) -> None:
    withheld = () if with_definitions else set(map(release.detail, OPTIONAL_DETAILS))
    names = [name for name in release.outputs if name not in withheld]
    for name in names:
        copy_file(release.checked(name), out / name)
    outputs = {name: release.metadata.outputs[name] for name in names}
    write_json(out / release.detail(MANIFEST), with_checksum(release.manifest | {"outputs": outputs}))


def _published_before(names: list[str]) -> list[str]:
    return [name for name in names if name == LONG_TAIL or RELEASE_FILES.matches(name)]


def publish(dataset: StrPath, to: Destination, *, with_definitions: bool = False) -> str:
    """Verifies a dataset and uploads all its releases, tagged with the default one's name.

    Args:
        dataset: Its folder.
        to: The repository, or a folder for a dry run.
        with_definitions: Also upload IMDRF's definitions of the codes, and its annexes other than A and E.

    Returns:
        Where it went.
    """
    to.require_ready()
    listed = _require_publishable(dataset)
    _require_nothing_lost(listed, to)
    with to.staging() as out:
        for release in listed:
            _stage(release, out, with_definitions)
        _plot_long_tail(listed[0], out / LONG_TAIL)
        write_text(out / CARD, card_text(listed, to.repo, with_plot=True))
        return to.deliver(out, "dataset", f"Release {listed[0].name}", tag=listed[0].name, ours=_published_before)
