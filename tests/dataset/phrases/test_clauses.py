import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_dataset.phrases.clauses import split_clauses


@pytest.mark.parametrize(
    ("text", "clauses"),
    [
        ("it was reported that the pump stopped. no harm; no harm.", ["the pump stopped", "no harm"]),
        ("the dose was 2.5 ml. (b)(6).", ["the dose was 2.5 ml"]),
        (
            "the nurse pressed the green button twice, and the screen went black but the alarm kept sounding",
            ["the nurse pressed the green button twice", "the screen went black", "the alarm kept sounding"],
        ),
        (
            "at the visit she denied any chest pain, shortness of breath, swelling of the legs or fever",
            ["at the visit she denied any chest pain, shortness of breath, swelling of the legs or fever"],
        ),
        ("", []),
    ],
)
def test_a_text_is_cut_into_clauses(text, clauses):
    assert split_clauses(text, 10) == clauses


@given(st.lists(st.sampled_from(["pump", "broke", "and", "no", "leak,", "stop.", "reported that", "é"]), max_size=120))
def test_each_clause_is_a_short_piece_of_the_text(words):
    text = " ".join(words)
    clauses = split_clauses(text, 5)
    assert len(clauses) <= 5
    for clause in clauses:
        assert clause in text
        assert len(clause.split()) <= 30
