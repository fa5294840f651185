"""The card of a published run."""

from collections.abc import Mapping
from typing import Any

import yaml

from .reporting.console import score_table

CARD = """\
---
{header}---

# {model}, trained on MADE

A {paradigm} model that gives a medical-device adverse-event report its IMDRF Annex A and E codes. It was trained on
release `{release}` of the [MADE benchmark](https://aclanthology.org/2026.acl-long.2148/){cutoff}. It assists a
person's coding and does not replace it.

```text
{table}
```

`task.json` holds the labels, the text template and any thresholds; `run.json` the settings and library versions;
`scores.json` every score; and `test.jsonl` the predictions.
"""


def model_card(info: Mapping[str, Any], scores: Mapping[str, Any], base_model: str | None) -> str:
    """`info` is the published `run.json`, and `base_model` the Hub repository that training started from."""
    header: dict[str, Any] = {"language": ["en"], "tags": ["made", "multi-label-classification"]}
    if base_model:
        header["base_model"] = base_model
    return CARD.format(
        header=yaml.safe_dump(header),
        model=info["model"],
        paradigm=info["paradigm"],
        release=info["release"]["name"],
        cutoff=f", on reports received until {info['training_cutoff']}" if info["training_cutoff"] else "",
        table=score_table({"score": scores}),
    )
