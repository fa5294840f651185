"""Reads an answer as models really give it, and finds its tokens among those of the whole reply."""

import math
import re
from collections.abc import Collection, Iterable, Sequence

import msgspec

from made_dataset.taxonomy import Taxonomy
from made_runs.generations import Generation, Place, split_codes, token_spans
from made_runs.task import Task

from .arguments import PromptArguments
from .backend import Reply, Token

_CODE = re.compile(r"(?<![A-Za-z\d])[AE]\d{2,8}(?![A-Za-z\d])", re.IGNORECASE)
_CONFIDENCE = re.compile(r"""["'*`]*\s*[:=,]\s*(?:["']?[A-Za-z_]+["']?\s*:\s*)?["']?(\d*\.?\d+(?:e-\d+)?)\s*(%?)""")
_REASONING_ENDS = re.compile(r"</think(?:ing)?>|<\|channel\|>final<\|message\|>")
_REASONING_STARTS = re.compile(r"<think(?:ing)?>|<\|channel\|>analysis(?:<\|message\|>)?")
_REFUSAL = re.compile(r"\b(can(?:no|['\u2019])t|unable|not able|won['\u2019]t|will not|sorry)\b", re.IGNORECASE)
_VERDICT = re.compile(r"\b(true|false)\b", re.IGNORECASE)
_CHARACTERS_A_TOKEN = 4  # of reasoning, which is prose
_IMPOSSIBLE = -1000  # servers write -9999, or null, for minus infinity


def split_reasoning(reply: Reply, thinking: bool) -> tuple[str, str]:
    """Returns the reasoning without its marks, and the answer, which is empty if the reply ends while it reasons."""
    *reasoning, answer = _REASONING_ENDS.split(reply.text)
    # Some chat templates open the reasoning in the prompt, so that the reply has no mark until it closes.
    never_closed = thinking and reply.cut_off and not (reasoning or reply.reasoning)
    if never_closed or _REASONING_STARTS.search(answer):
        reasoning.append(answer)
        answer = ""
    return _REASONING_STARTS.sub("", "".join([reply.reasoning, *reasoning])).strip(), answer


def codes_in(answer: str, cut_off: bool) -> dict[str, Place]:
    """Returns each code in the answer, with the character span of its first occurrence.

    A code at the very end of a `cut_off` answer is left out, since it may be the start of a longer one.
    """
    places: dict[str, Place] = {}
    for found in _CODE.finditer(answer):
        if not (cut_off and found.end() == len(answer)):
            places.setdefault(found[0].upper(), found.span())
    return places


def confidences_in(answer: str, places: dict[str, Place]) -> dict[str, float]:
    """Returns the confidence, from 0 to 1, that is stated after each code at its span in `places`.

    It reads {"A04": 0.9}, and the likes of `A04: 90%` or {"code": "A04", "confidence": 0.9}.
    """
    stated = {code: found for code, (_, end) in places.items() if (found := _CONFIDENCE.match(answer, end))}
    # A bare 1 means 1% only where other bare numbers are percentages, as in {"A04": 90, "E23": 1}.
    has_bare_percentage = any(float(found[1]) > 1 and not found[2] for found in stated.values())
    confidences = {}
    for code, found in stated.items():
        number, percent_sign = found.groups()
        value = float(number)
        if percent_sign or value > 1 or (has_bare_percentage and number == "1"):
            value /= 100
        if value <= 1:
            confidences[code] = value
    return confidences


def kinds_of(reply: Reply, answer: str, places: dict[str, Place], verbalized: bool) -> list[str]:
    """Returns the names of the answer's formats, such as `fenced` or `plain`, which `run.json` counts."""
    rest = _CODE.sub("", re.sub(r"```\w*", "", answer))
    kinds = {
        "with_reasoning": bool(reply.reasoning) or answer != reply.text,
        "fenced": "```" in answer,
        "bulleted": bool(re.search(r"^\s*([-*\u2022]|\d+[.)])\s", answer, re.MULTILINE)),
        "lower_case": any(answer[start].islower() for start, _ in places.values()),
        "with_terms": bool(places) and not verbalized and bool(re.search(r"[^\W\d_]{3}", rest)),
        "refused": not places and bool(_REFUSAL.search(answer)),
    }
    found = [kind for kind, applies in kinds.items() if applies]
    if places and not found:
        return ["plain"]
    return found


def _printable_ascii(text: str) -> str:
    """Servers spell spaces, line ends and partial characters in tokens in several ways, so those are not compared."""
    return re.sub(r"\\x[0-9a-f]{2}|<0x[0-9A-F]{2}>|[^!-~]", "", text)


def align(tokens: Sequence[Token], answer: str, places: dict[str, Place]) -> tuple[slice, dict[str, Place]] | None:
    """Finds the answer among the tokens of the whole reply, which may include its reasoning.

    Returns:
        The answer's slice of the tokens, and within that the tokens of each of `places`, which are spans of characters
        in `answer`. None if the tokens do not spell the answer.
    """
    pieces = [_printable_ascii(token.text) for token in tokens]
    wanted = _printable_ascii(answer)
    # The last match, since reasoning often rehearses the answer.
    offset = "".join(pieces).rfind(wanted)
    if not wanted or offset < 0:
        return None
    first, last = token_spans(pieces, {"answer": (offset, offset + len(wanted))})["answer"]
    offset -= sum(len(piece) for piece in pieces[:first])

    def position(character: int) -> int:
        return offset + len(_printable_ascii(answer[:character]))

    spans = {code: (position(start), position(end)) for code, (start, end) in places.items()}
    return slice(first, last), token_spans(pieces[first:last], spans)


def _answer_start(reply: Reply, answer: str) -> int | None:
    """Returns how many of the reply's tokens come before its answer, or None if they do not spell it."""
    if answer == reply.text and not reply.reasoning:
        return 0
    if not answer.strip():
        return len(reply.tokens)
    aligned = align(reply.tokens, answer, {})
    return aligned[0].start if aligned else None


def _is_possible(logprob: float | None) -> bool:
    return logprob is not None and math.isfinite(logprob) and logprob > _IMPOSSIBLE


def _add_logprobs(generation: Generation, tokens: list[Token], spans: dict[str, Place]) -> str | None:
    """Adds the tokens and their log-probabilities to `generation`, or returns why they are unusable."""
    if not all(_is_possible(token.logprob) for token in tokens):
        return "logprobs_null"
    alternatives = [[pair for pair in token.alternatives if _is_possible(pair[1])] for token in tokens]
    # After a temperature of 0, the chosen token has all the mass, whatever the model thought.
    if all(token.logprob == 0 for token in tokens) and all(len(top) <= 1 for top in alternatives):
        return "logprobs_after_temperature"
    generation.tokens = [token.text for token in tokens]
    generation.spans = spans
    generation.logprobs = [min(token.logprob or 0, 0) for token in tokens]
    generation.alternatives = alternatives if all(alternatives) else []
    return None


def _sample_logprobs(sample: Reply, answer: str) -> list[float]:
    """Returns the log-probabilities of a sample after its reasoning, with any end token; none if they are unusable."""
    start = _answer_start(sample, answer)
    tokens = [] if start is None else sample.tokens[start:]
    is_usable = all(_is_possible(token.logprob) for token in tokens)
    return [min(token.logprob or 0, 0) for token in tokens] if is_usable else []


def _chance_of_true(token: Token) -> float | None:
    """Returns the probability of "True" against that of "False" at this token, in all their spellings."""
    candidates = dict([(token.text, token.logprob), *token.alternatives])
    chances = {text: math.exp(logprob or 0) for text, logprob in candidates.items() if _is_possible(logprob)}
    true, false = (
        sum(chance for text, chance in chances.items() if re.sub("[^a-z]", "", text.lower()) == word)
        for word in ("true", "false")
    )
    if not (true or false):
        return None
    # The most that a word can have which is not among the alternatives.
    unlisted = max(1 - sum(chances.values()), 0)
    if len(chances) > 1:
        unlisted = min(unlisted, *chances.values())
    true = true or unlisted
    return true / (true + (false or unlisted))


def probability_of_true(reply: Reply, thinking: bool) -> float | None:
    """Reads the reply to `verdict_prompt`, at the token where it says "True" or "False", or else at its first.

    Without log-probabilities it is 1 or 0, as written. None means that neither word was written or likely.
    """
    _, answer = split_reasoning(reply, thinking)
    written = _VERDICT.search(answer)
    aligned = align(reply.tokens, answer, {"verdict": written.span()} if written else {})
    chance = None
    if aligned:
        tokens, spans = aligned
        chance = _chance_of_true(reply.tokens[tokens][spans["verdict"][0] if written else 0])
    if chance is None and written:
        return float(written[0].lower() == "true")
    return chance


def with_ancestors(codes: Iterable[str], taxonomy: Taxonomy, labels: Collection[str]) -> dict[str, str]:
    """Maps each code to itself, and then each missing ancestor in `labels` to the code that implies it."""
    sources = {code: code for code in codes}
    # A code that is there as an ancestor does not bring its own other paths: propagation happens once.
    ancestors = {above for code in sources for above in taxonomy.propagate([code]) if above != code}
    for code in [code for code in sources if code not in ancestors]:
        sources |= {above: code for above in taxonomy.propagate([code]) if above in labels and above not in sources}
    return sources


class AnswerReader(msgspec.Struct):
    """Parses replies into generations."""

    taxonomy: Taxonomy
    labels: frozenset[str]
    thinking: bool = False
    verbalized: bool = False
    add_ancestors: bool = False
    fine_tuned: bool = False  # such a model's answers are read by the paper's rule

    @classmethod
    def of(cls, options: PromptArguments, task: Task) -> "AnswerReader":
        return cls(
            task.taxonomy,
            frozenset(task.labels),
            thinking=options.thinking,
            verbalized=options.verbalized,
            add_ancestors=options.add_ancestors,
            fine_tuned=bool(options.trained_run),
        )

    def _places(self, answer: str, cut_off: bool) -> dict[str, Place]:
        return split_codes(answer) if self.fine_tuned else codes_in(answer, cut_off)

    def _reasoning_tokens(self, reply: Reply, reasoning: str, answer: str) -> int | None:
        """Returns the server's count, or else that of the reply's tokens, or else an estimate from the text."""
        if reply.reasoning_tokens:
            return reply.reasoning_tokens
        if reasoning:
            return _answer_start(reply, answer) or math.ceil(len(reasoning) / _CHARACTERS_A_TOKEN)
        return 0 if self.thinking else None

    def _sources(self, codes: Iterable[str]) -> dict[str, str]:
        """Maps each predicted code to the written code whose signals it gets."""
        if self.add_ancestors:
            return with_ancestors(codes, self.taxonomy, self.labels)
        return {code: code for code in codes}

    def read(self, idx: int, reply: Reply, samples: Sequence[Reply]) -> tuple[Generation, list[str]]:
        """Parses one report's greedy reply and its sampled ones. An added ancestor shares its code's signals.

        Returns:
            The generation; and the answer's formats, with the reason if its log-probabilities are unusable.
        """
        reasoning, answer = split_reasoning(reply, self.thinking)
        places = self._places(answer, reply.cut_off)
        kinds = kinds_of(reply, answer, places, self.verbalized)
        sources = self._sources(places)
        generation = Generation(idx, answer, list(sources), finish="length" if reply.cut_off else "stop")
        generation.reasoning = reasoning
        generation.reasoning_tokens = self._reasoning_tokens(reply, reasoning, answer)
        for sample in samples:
            _, sampled = split_reasoning(sample, self.thinking)
            generation.samples.append(list(self._sources(self._places(sampled, sample.cut_off))))
            generation.sample_logprobs.append(_sample_logprobs(sample, sampled))
        if not any(generation.sample_logprobs):
            generation.sample_logprobs = []
        if self.verbalized:
            stated = confidences_in(answer, places)
            generation.verbalized = {code: stated[source] for code, source in sources.items() if source in stated}
        if not places:
            return generation, kinds
        aligned = align(reply.tokens, answer, places)
        if not aligned:
            return generation, [*kinds, "logprobs_unaligned" if reply.tokens else "logprobs_missing"]
        tokens, spans = aligned
        spans = {code: spans[source] for code, source in sources.items()}
        if problem := _add_logprobs(generation, reply.tokens[tokens], spans):
            kinds.append(problem)
        return generation, kinds
