"""Plants 20 miscodes in a real history, trains a model on it, and counts those that the evidence lists first.

A planted code replaces one of a report's codes, in one of three ways that people go wrong, in turn. Nothing looks at a
text or at a model. The histories have miscodes of their own, which compete for the first places and count as misses.

The ranking was developed on `sutures` and `older-lenses`, with seeds under 100.

Example: python benchmarks/miscodes.py work --history lenses --seed 100
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

from harmless import PLAIN_LAYOUT, Row, read_rows, train
from measuring import annexes

from made_dataset.taxonomy import Taxonomy
from made_dataset.terminology import find_terminology, with_hierarchy
from made_runs.reporting import evidence_of

PLANTED = 20
LISTED = 40
TARGET = 14
HISTORIES = ("sutures", "older-lenses", "lenses", "vascular")


def read_history(name: str, taxonomy: Taxonomy) -> list[Row]:
    if name == "sutures":
        return read_rows("sutures", taxonomy)
    rows = read_rows(
        "more-devices.csv.gz" if name == "older-lenses" else "other-devices.csv.gz", taxonomy, PLAIN_LAYOUT
    )
    return [row for row in rows if ("ACRYSOF" in row.device) != (name == "vascular")]


def related_term(code: str, taxonomy: Taxonomy, in_history: list[str]) -> list[str]:
    """Someone picks another term of the right category."""
    return [other for other in taxonomy if other[:-2] == code[:-2]]


def habit(code: str, taxonomy: Taxonomy, in_history: list[str]) -> list[str]:
    """Someone gives a code that they often give, or copies it from another row. The commoner, the likelier."""
    return [other for other in in_history if other[0] == code[0]]


def slip(code: str, taxonomy: Taxonomy, in_history: list[str]) -> list[str]:
    """Someone mistypes one digit, and that is a code too."""
    alike = (other for other in taxonomy if other[0] == code[0] and len(other) == len(code))
    return [other for other in alike if sum(mine != theirs for mine, theirs in zip(code, other, strict=True)) == 1]


MISTAKES: tuple[Callable[[str, Taxonomy, list[str]], list[str]], ...] = (related_term, habit, slip)


def plant(rows: list[Row], taxonomy: Taxonomy, seed: int) -> tuple[list[Row], dict[str, str]]:
    """Returns the rows with the miscodes, and the kind of each by its report's id."""
    rng = random.Random(seed)
    in_history = [code for row in rows for code in row.codes.split("; ")]
    planted_rows = list(rows)
    planted: dict[str, str] = {}
    mistakes = cycle(MISTAKES)
    mistake = next(mistakes)
    for number in rng.sample(range(len(rows)), len(rows)):
        codes = rows[number].codes.split("; ")
        right = rng.choice(codes)
        # A broader or a narrower code than the right one is not plainly wrong.
        above = taxonomy.propagate(codes)
        wrong = [
            code
            for code in mistake(right, taxonomy, in_history)
            if code in taxonomy.selectable and code not in above and right not in taxonomy.ancestors(code)
        ]
        if wrong:
            codes[codes.index(right)] = rng.choice(wrong)
            planted_rows[number] = rows[number]._replace(codes="; ".join(codes))
            planted[rows[number].id] = mistake.__name__
            mistake = next(mistakes)
        if len(planted) == PLANTED:
            break
    return planted_rows, planted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the histories and their models")
    parser.add_argument("--history", action="append", choices=HISTORIES, help="repeatable; by default, all")
    parser.add_argument("--seed", type=int, action="append", help="repeatable; by default, 100")
    options = parser.parse_args()
    taxonomy = with_hierarchy(find_terminology([annexes()], []))
    for name in options.history or HISTORIES:
        history = read_history(name, taxonomy)
        for seed in options.seed or [100]:
            rows, planted = plant(history, taxonomy, seed)
            run = train(rows, options.work / f"{name}-{seed}")
            listed = [miscode.report.id for miscode in evidence_of(run.folder).miscodes]
            found = Counter(planted[report] for report in listed[:LISTED] if report in planted)
            kinds = ", ".join(f"{kind} {found[kind]} of {count}" for kind, count in Counter(planted.values()).items())
            print(
                f"{name}, {len(rows):,} reports, seed {seed}: {found.total()} of {PLANTED} are among the first "
                f"{LISTED} (target: {TARGET}), and {len(planted.keys() & listed[:100])} among the first 100. "
                f"By kind: {kinds}.",
                flush=True,
            )


if __name__ == "__main__":
    main()
