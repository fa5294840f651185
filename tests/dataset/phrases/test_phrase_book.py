import re

import pytest

from made_dataset import InputError, read_terminology
from made_dataset.phrases.book import Entry, entry_of, read_phrases, shipped_entries
from made_dataset.taxonomy import Taxonomy, Term

TAXONOMY = Taxonomy({"A0401": Term("Break"), "E2330": Term("Pain"), "E9999": Term("A Later Code")})


def runs_of_words(text, length):
    words = re.findall(r"[a-z0-9]+", text.lower())
    return {tuple(words[start : start + length]) for start in range(len(words) - length + 1)}


def test_every_code_has_phrases_and_none_copies_a_definition(annexes):
    taxonomy = read_terminology(annexes)
    book = {code: entry.phrases for code, entry in shipped_entries().items()}
    assert {entry.usage for entry in shipped_entries().values()} == {0, 1, 2, 3, 4}
    assert set(book) == set(taxonomy)
    assert min(map(len, book.values())) >= 4

    of_any = set().union(*(runs_of_words(term.definition, 5) for term in taxonomy.values()))
    for code, phrases in book.items():
        of_own = runs_of_words(taxonomy[code].definition, 4)
        assert [one for one in phrases if runs_of_words(one, 4) & of_own or runs_of_words(one, 5) & of_any] == []


def test_own_phrases_follow_the_shipped_ones_and_a_code_may_have_none():
    own = {"E2330": ["ouch", "it hurt"], "E9998": ["zorbital"]}
    assert entry_of("E2330", own) == Entry((*shipped_entries()["E2330"].phrases, "ouch"), 4)
    assert entry_of("E9998", own) == Entry(("zorbital",), 2)
    assert entry_of("E9999", own) == Entry((), 1)


@pytest.mark.parametrize(("separator", "encoding"), [(",", "utf-8"), (";", "utf-8-sig"), ("\t", "utf-16")])
def test_own_phrases_are_read_from_a_sheet(tmp_path, separator, encoding):
    rows = ["Code,Phrase", "a0401,Went SNAP", ",", "Pain,aïe", "A0401,gave way"]
    (tmp_path / "own.csv").write_text("\n".join(rows).replace(",", separator), encoding=encoding)
    assert read_phrases(tmp_path / "own.csv", TAXONOMY) == {"A0401": ["went snap", "gave way"], "E2330": ["aïe"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Code,Words\nA0401,snap\n", "no columns Code and Phrase"),
        ("Code,Phrase\nA9999,snap\n", "row 2: 'A9999' does not name a code"),
        ("Code,Phrase\n,snap\n", "row 2: '' does not name a code"),
        ("Code,Phrase\nA0401,\n", "row 2: there is no phrase"),
        ("Code,Phrase\n", "has no phrases"),
    ],
)
def test_a_mistake_in_own_phrases_is_named(tmp_path, content, message):
    (tmp_path / "own.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_phrases(tmp_path / "own.csv", TAXONOMY)
