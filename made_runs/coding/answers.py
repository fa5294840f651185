"""Gets a model's answer for each report, a batch at a time."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from made_core.files import digest_of, write_text
from made_core.progress import progress
from made_core.stored import as_typed, read_json
from made_dataset.taxonomy import DEVICE, PATIENT

from ..model import BatchModel, Outputs, text_key
from ..predictions import Prediction, report_uncertainty
from .rules.filing import UNLIKELY, Answer

_KEPT_AN_ANNEX = 24  # confidences: enough for the runners-up


def _worth_keeping(scores: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """Returns a mask of the scores that are not unlikely, or are among the highest of their annex."""
    kept = scores >= UNLIKELY
    for annex in (DEVICE, PATIENT):
        columns = np.flatnonzero([label.startswith(annex) for label in labels])
        highest = np.argsort(-scores[:, columns], axis=1)[:, :_KEPT_AN_ANNEX]  # NaN comes last
        np.put_along_axis(kept, columns[highest], True, axis=1)
    return kept


def _confidences(rows: Sequence[Prediction], scores: np.ndarray, labels: Sequence[str]) -> Iterator[dict[str, float]]:
    """Yields each row's. All rows share their strings and numbers, which halves what an answer takes in memory."""
    columns = {label: column for column, label in enumerate(labels)}
    kept = _worth_keeping(scores, labels)
    for mask, row in zip(kept, rows, strict=True):
        mask[[columns[code] for code in row.predictions if code in columns]] = True
    kept &= ~np.isnan(scores)
    distinct, positions = np.unique(scores[kept].astype(float).round(4), return_inverse=True)
    values = distinct.astype(object)[positions].tolist()
    codes = np.array(labels, object)[np.nonzero(kept)[1]].tolist()
    for start, end in pairwise([0, *np.cumsum(kept.sum(axis=1)).tolist()]):
        yield dict(zip(codes[start:end], values[start:end], strict=True))


def _sampled(row: Prediction, samples: Sequence[Sequence[str]]) -> dict[str, float]:
    """A generative model scores only what it wrote. Another code gets the share of sampled answers that have it."""
    others = sorted({code for sample in samples for code in sample} - set(row.predictions))
    return {code: sum(code in sample for sample in samples) / len(samples) for code in others}


def answers_of(outputs: Outputs) -> list[Answer]:
    """Returns each report's answer, in which any codes outside the vocabulary stand among the others."""
    scored = outputs.for_scoring()
    samples = outputs.samples()
    scores = scored.scores.matrix
    rates_all = (~np.isnan(scores).any(axis=1)).tolist()
    answers = []
    for number, confidences in enumerate(_confidences(scored.rows, scores, outputs.labels)):
        row = scored.rows[number]
        if row.idx in outputs.failures:
            answers.append(Answer(failure=outputs.failures[row.idx]))
            continue
        answer = Answer(
            labels=row.predictions,
            confidences=_sampled(row, samples[number]) | confidences,
            uncertainty=report_uncertainty(row if outputs.dense is not None else outputs.rows[number]),
            rates_all=rates_all[number],
            nearest=outputs.nearest[number] if outputs.nearest else [],
        )
        if outputs.unseen:
            unseen = outputs.unseen[number]
            answer.labels = [*answer.labels, *unseen.predictions]
            answer.confidences |= {code: round(score, 4) for code, score in unseen.scores.items()}
            answer.unseen = list(unseen.scores)
        answers.append(answer)
    return answers


def _batch_answers(model: BatchModel, texts: list[str], cache: Path | None, with_excerpts: bool) -> list[Answer]:
    path = cache and cache / f"{digest_of([texts, with_excerpts])[:24]}.json"
    if path and path.exists():
        return as_typed(read_json(path), list[Answer], path)
    answers = answers_of(model.outputs([text_key(text) for text in texts], texts))
    for answer in () if with_excerpts else answers:
        answer.nearest = [msgspec.structs.replace(neighbour, text="") for neighbour in answer.nearest]
    if path and not any(answer.failure for answer in answers):
        write_text(path, msgspec.json.encode(answers).decode())
    return answers


def answer_all(model: BatchModel, texts: Sequence[str], cache: Path | None, *, with_excerpts: bool) -> list[Answer]:
    """Codes each distinct text once, and an empty one not at all. Batches are kept in `cache`, to outlive a kill.

    The nearest training reports are other people's, so their words are kept only `with_excerpts`.
    """
    distinct = sorted(set(texts) - {""}, key=lambda text: (len(text), text))
    answers = {"": Answer()}
    with progress(None, "Coding", total=len(distinct), unit="report") as bar:
        for start in range(0, len(distinct), model.batch_size):
            batch = distinct[start : start + model.batch_size]
            answers.update(zip(batch, _batch_answers(model, batch, cache, with_excerpts), strict=True))
            bar.update(len(batch))
    return [answers[text] for text in texts]
