"""A model that is made worse, without a look at a gold label, is never shown as clearly ahead of its original."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.standings import EDITS, Answers, standings_of
from made_runs.evaluation import Gold
from made_runs.evaluation.intervals import Resampled
from made_runs.evaluation.metrics import Shown, shown_in
from made_runs.evaluation.sample import Contributions
from made_runs.reporting.page.standings import Verdict, findings, headline

N_REPORTS = 400
RESAMPLES = 30
LABELS = [f"A{number:02}" for number in range(60)]
BUCKETS = {"head": LABELS[:8], "medium": LABELS[8:24], "tail": LABELS[24:]}


def classifier(rng):
    """Returns synthetic gold labels, and a model whose scores are their true probabilities."""
    shares = 0.6 / np.arange(1, len(LABELS) + 1) ** 1.1
    sharpness = rng.choice([0.05, 0.5, 3], (N_REPORTS, 1)) * np.where(np.arange(len(LABELS)) < 24, 1, 40)
    scores = rng.beta(shares * sharpness, (1 - shares) * sharpness)
    scores[:, 0] = rng.uniform(0.9, 1, N_REPORTS)  # so that next to no report is without a label
    is_true = rng.random(scores.shape) < scores
    references = {idx: [LABELS[column] for column in np.flatnonzero(row)] for idx, row in enumerate(is_true)}
    doubt = np.minimum(scores, 1 - scores).sum(axis=1)
    is_rare = ~np.isin(LABELS, BUCKETS["head"])
    return Gold(references, LABELS, BUCKETS), Answers(scores > 0.4, scores, 1 - scores, doubt, is_rare)


def generator(rng):
    """Returns a weak and overconfident model that scores only its own labels, and has no sense of its errors."""
    gold, answers = classifier(rng)
    predicted = answers.scores > 0.03
    scores = np.where(predicted, 0.9 + answers.scores / 10, np.nan)
    return gold, replace(answers, predicted=predicted, scores=scores, uncertainty=rng.random(N_REPORTS))


def edited_standings(make_model, seed):
    rng = np.random.default_rng(seed)
    gold, answers = make_model(rng)
    original = Resampled(Contributions(answers.paired_with(gold)), RESAMPLES, seed)
    for name, edit in EDITS.items():
        edited = Contributions(edit(answers, rng).paired_with(gold))
        yield name, *standings_of(original, Resampled(edited, RESAMPLES, seed, shown_in(Shown.IN_STANDINGS)))


@pytest.mark.parametrize(("make_model", "seed"), [(classifier, 0), (classifier, 1), (generator, 2)])
def test_no_edit_gets_a_star_a_clear_lead_or_a_better_rank(make_model, seed):
    gained = set()
    for name, standings, original, edited in edited_standings(make_model, seed):
        if make_model is generator and name == "Drop the labels of middling doubt":
            # Most of its labels are wrong, so this one edit makes it better, and may win.
            assert standings.is_clearly_ahead(edited, original, "jaccard")
            continue
        for metric in (metric.key for metric in standings.metrics if metric.key in edited.scores.values):
            assert standings.mark(edited, metric) != "best", (name, metric)
            if standings.gap(edited, original, metric) > (standings.margin(edited, original, metric) or np.inf):
                gained.add(metric)
        assert edited not in [found.lead.leader for found in findings(standings) if found.verdict == Verdict.CLEAR]
        assert "“edited” is the most accurate" not in headline(standings), name
        assert standings.places(original)[0] == 1, name
    # The edits have teeth: by the intervals alone, they would win these.
    assert gained >= {"prr", "prr_stable", "spearman", "ece_plus"}
    assert gained & {"macro_f1_tail", "brier"}


def test_the_original_is_clearly_ahead_of_its_blanked_copy_at_knowing_its_errors():
    _, standings, original, edited = next(edited_standings(classifier, 0))
    assert edited.scores.values["prr_stable"] > original.scores.values["prr_stable"]
    [finding] = [found for found in findings(standings) if found.question == "Best at knowing when it is wrong"]
    assert (finding.lead.leader, finding.verdict) == (original, Verdict.CLEAR)
