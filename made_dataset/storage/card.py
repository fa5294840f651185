"""Writes a dataset's card: the YAML that `load_dataset` reads, and a page for people."""

import re
from collections.abc import Sequence

import pyarrow as pa
import yaml

from made_core.files import digest_of

from .layout import DIGEST_PREFIX, FORMAT_VERSION, LIST_CHECKSUM, SPLITS, Listed, list_checksum
from .release import SCHEMA, Release

LONG_TAIL = "long_tail.png"
CITATION = """\
@inproceedings{agarwal2026made,
  title = {{MADE}: A Living Benchmark for Multi-Label Text Classification with Uncertainty Quantification of
           Medical Device Adverse Events},
  author = {Agarwal and Wenzel and Baur and Zimmer and Harvey and Ma},
  booktitle = {ACL},
  year = {2026}
}"""
_SIGNATURE = "\n<!-- Written by MADE: {} -->\n"
_DTYPES = {"date32[day]": "date32"}

BODY = """\
# MADE: medical-device adverse events, coded with IMDRF Annexes A and E
{warning}
Reports from FDA's MAUDE database for hierarchical multi-label classification, split by the date that FDA received them.

```python
from datasets import load_dataset

made = load_dataset("{location}")  # the default release
made = load_dataset("{location}", "{default}")  # a release by name
```

## Releases

| Release | train | validation | test | test_full | Labels | Test period |
|---|--:|--:|--:|--:|--:|---|
{rows}
{plot}
`test` is the part of `test_full` that is scored. Each folder under `releases/` holds the vocabulary, the frequency
buckets, the taxonomy, and a manifest with the settings, the hashes, and the reports that each stage dropped.

## Columns

| Column | Holds |
|---|---|
| `idx` | FDA's report key |
| `text` | The device, the event type and the event description, in lower case |
| `labels`, `label_ids` | The assigned codes with their ancestors, within the vocabulary |
| `assigned` | The codes before propagation |
| `unmapped_terms` | The report's terms that have no IMDRF code; where there are any, its labels are incomplete |
| `date_received`, `event_type`, `product_code` | As FDA gives them |
| `near_duplicate` | Whether it closely copies a report of train or of an earlier release; null where not computed |

## Sources and their terms

The reports and their problem terms come from FDA and those who report to it; openFDA's data is CC0. They are
unverified, and do not show that a device caused an event or how often events occur. The codes are IMDRF's, whose
terms of reuse are unconfirmed.

## Relation to the paper

The task is that of Agarwal, Wenzel, Baur, Zimmer, Harvey and Ma, [MADE: A Living Benchmark for Multi-Label Text
Classification with Uncertainty Quantification of Medical Device Adverse
Events](https://aclanthology.org/2026.acl-long.2148/), ACL 2026. Their pipeline is unpublished. A release built from
FDA's files does not reproduce the authors' rows, and its scores do not compare with theirs. These choices are ours:

- Only the event description enters `text`, and not the manufacturer's narrative.
- There is one row for each report key, and of reports with the same description only the earliest.
- Reports with a term that has no code are kept, unless the manifest's settings say otherwise.
- Downsampling thins near-copies, then dense HDBSCAN clusters, and leaves each label a floor of reports.
- The test subset is stratified over labels, and has every label of the test period.

```bibtex
{citation}
```
"""

SYNTHETIC = (
    "\n**This dataset is synthetic.** `made demo` generated it, and no score on it says anything about quality.\n"
)


def _feature(field: pa.Field, labels: list[str]) -> dict[str, object]:
    if field.name == "label_ids":
        return {"name": field.name, "list": {"class_label": {"names": {str(i): name for i, name in enumerate(labels)}}}}
    if pa.types.is_list(field.type):
        return {"name": field.name, "list": str(field.type.value_type)}
    return {"name": field.name, "dtype": _DTYPES.get(str(field.type), str(field.type))}


def features(release: Release) -> list[dict[str, object]]:
    """Returns the release's columns as the card declares them."""
    return [_feature(field, release.labels) for field in SCHEMA]


def data_files(release: Release) -> list[dict[str, object]]:
    """Returns each split's files as the card declares them."""
    return [{"split": split, "path": list(release.metadata.splits[split].files)} for split in SPLITS]


def _config(release: Release, is_default: bool) -> dict[str, object]:
    return {
        "config_name": release.name,
        "default": is_default,
        # Part of the cache key of `datasets`. Without it, a rebuilt release can load with its old rows.
        "description": DIGEST_PREFIX + release.digest,
        "data_files": data_files(release),
    }


def _row(release: Release) -> str:
    test = release.metadata.splits["test_full"]
    period = f"{test.first} to {test.last}" if test.first else "not dated"
    counts = [f"{count:,}" for count in (*map(release.size, SPLITS), len(release.labels))]
    return f"| {' | '.join([release.name, *counts, period])} |"


def _header(releases: Sequence[Release]) -> dict[str, object]:
    return {
        "pretty_name": "MADE (synthetic sample)" if releases[0].synthetic else "MADE",
        "language": ["en"],
        # The reports are CC0, and the codes are IMDRF's. The card's "Sources and their terms" says so.
        "license": "other",
        "license_name": "cc0-reports-with-imdrf-codes",
        "license_link": "https://open.fda.gov/license/",
        "task_categories": ["text-classification"],
        "task_ids": ["multi-label-classification"],
        "made_format_version": FORMAT_VERSION,
        LIST_CHECKSUM: list_checksum([Listed(release.name, release.digest) for release in releases]),
        "configs": [_config(release, release is releases[0]) for release in releases],
        "dataset_info": [{"config_name": r.name, "features": features(r)} for r in releases],
    }


def card_text(releases: Sequence[Release], location: str = "made", with_plot: bool = False) -> str:
    """The first release is the default."""
    body = BODY.format(
        warning=SYNTHETIC if releases[0].synthetic else "",
        location=location,
        plot=f"\n![Training reports for each label]({LONG_TAIL})\n" * with_plot,
        citation=CITATION,
        default=releases[0].name,
        rows="\n".join(map(_row, releases)),
    )
    header = yaml.dump(_header(releases), Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False)
    text = f"---\n{header}---\n\n{body}"
    return text + _SIGNATURE.format(digest_of(text)[:16])


def is_edited(card: str) -> bool:
    """Whether someone has changed a card since MADE wrote it. Of one without a signature, only the end can tell."""
    signed = re.fullmatch("(.*)" + _SIGNATURE.format(r"(\w+)"), card, re.DOTALL)
    if signed:
        return digest_of(signed[1])[:16] != signed[2]
    return LIST_CHECKSUM in card or not card.endswith(f"{CITATION}\n```\n")
