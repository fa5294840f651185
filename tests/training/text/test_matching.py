import pytest
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from made_dataset.taxonomy import Taxonomy, Term
from made_training.text.label_match import LabelWords
from made_training.text.stop_words import STOP_WORDS
from made_training.text.words import Words, column_index


def test_the_stop_words_are_those_of_scikit_learn():
    assert {word for word in ENGLISH_STOP_WORDS if len(word) > 2} == STOP_WORDS


def test_how_a_text_matches_a_term():
    taxonomy = Taxonomy(
        {"E1": Term("Cardiac Arrest"), "E2": Term("Lung Disease (COPD)"), "E3": Term("Bleeding/Anemia")}
    )
    texts = ["arrest, then cardiac care", "no cardiac arrest. bleeds", "a cardiac arrest; copd", ""]
    words = LabelWords(list(taxonomy), taxonomy, texts)
    found = words.close_matches(Words(texts))
    assert found["term_share"][:, 0].tolist() == [1, 1, 1, 0]
    assert found["affirmed"][:, 0].tolist() == [1, 0, 1, 0]
    assert found["affirmed"][1, 2] == 1
    assert words.close_matches(Words(["arrest for poor cardiac output"]))["phrase"][0, 0] == 0
    assert words.named(Words(texts)).toarray().tolist() == [[1, 0, 0], [1, 0, 1], [1, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "is_negated"),
    [
        ("no leak", True),
        ("denies fever, cough or a leak", True),
        ("a leak was not observed", True),
        ("a leak was ruled out", True),
        ("no harm. a leak", False),
        ("no harm, but a leak", False),
        ("it did not open at all and then a leak began", False),
        ("a leak. this was not reported", False),
        ("a leak was observed", False),
    ],
)
def test_the_scope_of_a_negation(text, is_negated):
    words = Words(["there was no", text])
    assert words.negated()[words.columns(column_index(["leak"])) == 0].tolist() == [is_negated]
