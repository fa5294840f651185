"""A fine-tuned run as a `Model`: a classifier, or a generative model that writes its labels or scores them."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerBase

from made_core.errors import InputError
from made_runs.generations import Generation, Place, split_codes, token_spans
from made_runs.model import BatchModel, Outputs, text_key
from made_runs.run import Run
from made_runs.task import Task
from made_training.models import LoadOptions
from made_training.options.prediction import ClassifierSettings, GeneratorSettings, stored_settings
from made_uq_metric.signals import mutual_information

from ..batching import by_length, on_device, padded
from ..decoding.generate import Decoded, decode, end_tokens
from ..decoding.grammar import CodeGrammar
from ..decoding.label_scores import label_probabilities
from ..launch.hardware import device_type, memory_advice, require_finite, tune_cpu
from ..models.classes import classifier_class_of
from ..models.classifier import encode
from ..models.label_format import LabelText
from ..models.padding_free import is_faster_without_padding, remove_padding
from ..models.pretrained import AutoClass, load_alone, load_tokenizer

DEFAULT_BATCH_SIZE = 16


@dataclass(frozen=True)
class Loaded:
    """A trained model on its device, and how many reports it reads at a time."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    task: Task
    batch_size: int = DEFAULT_BATCH_SIZE


class FineTunedModel(BatchModel):
    batch_size = 64

    def __init__(self, loaded: Loaded) -> None:
        super().__init__(loaded.task)
        self.model = loaded.model
        self.tokenizer = loaded.tokenizer
        self.device_batch_size = loaded.batch_size


class ScoringModel(FineTunedModel):
    """Gives every label a score. The run's thresholds choose among them."""

    @abstractmethod
    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Returns the probabilities, reports by labels."""

    def information(self, texts: Sequence[str]) -> np.ndarray | None:
        """Returns the mutual information of each report and label, if the model has samples to take it from."""
        return None

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        outputs = Outputs.of_classifier(self.task, keys, self.scores(texts))
        information = self.information(texts)
        return outputs if information is None else outputs.with_mutual_information(information)


@contextmanager
def _dropping_out(model: PreTrainedModel, rate: float) -> Iterator[None]:
    """Turns on every dropout of the model at this rate, whatever it trained with."""
    places = [(module, "p") for module in model.modules() if isinstance(module, torch.nn.Dropout)]
    for module in model.modules():
        if isinstance(getattr(module, "attention_dropout", None), int | float):  # the only one that Llama has
            places.append((module, "attention_dropout"))
    if not places:
        raise InputError("This model has no dropout to sample from. Give --dropout_samples 0.")
    rates = [getattr(module, name) for module, name in places]
    for module, name in places:
        setattr(module, name, rate)
    model.train()
    try:
        with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
            yield
    finally:
        model.eval()
        for (module, name), own_rate in zip(places, rates, strict=True):
            setattr(module, name, own_rate)


class Classifier(ScoringModel):
    description = "fine-tuned classifier"

    def __init__(self, loaded: Loaded, settings: ClassifierSettings) -> None:
        super().__init__(loaded)
        self.settings = settings
        self.model.config.use_cache = False
        if is_faster_without_padding(self.model.config, self.model.device, self.model.dtype):
            remove_padding(self.model)

    @torch.inference_mode()
    def _probabilities(self, sequences: Sequence[Sequence[int]]) -> np.ndarray:
        scores = np.empty((len(sequences), self.model.config.num_labels), dtype=np.float32)
        for rows in by_length(sequences, self.device_batch_size):
            batch = padded([sequences[row] for row in rows], self.tokenizer.pad_token_id)
            logits = self.model(**on_device(batch, self.model.device)).logits
            scores[rows] = require_finite(logits).float().sigmoid().cpu().numpy()
        return scores

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        return self._probabilities(encode(self.tokenizer, texts, self.settings.max_length))

    def information(self, texts: Sequence[str]) -> np.ndarray | None:
        count = self.settings.dropout_samples
        if not count:
            return None
        samples = np.empty((count, len(texts), len(self.task.labels)))
        with _dropping_out(self.model, self.settings.dropout_samples_rate):
            # A batch holds copies of one report, so that its samples do not depend on the other reports.
            for row, ids in enumerate(encode(self.tokenizer, texts, self.settings.max_length)):
                torch.manual_seed(text_key(texts[row]))
                samples[:, row] = self._probabilities([ids] * count)
        return mutual_information(samples).astype(np.float32)


class Scorer(ScoringModel):
    """A generative model that is asked for each label's probability, and so can be judged as a classifier is."""

    description = "fine-tuned generative model, as a scorer"

    def __init__(self, loaded: Loaded, settings: GeneratorSettings) -> None:
        super().__init__(loaded)
        self.settings = settings
        self.text = LabelText(self.tokenizer, self.task.labels, settings.max_length)
        ends = end_tokens(self.model, self.tokenizer)
        self.grammar = CodeGrammar(self.text.first.values(), self.text.later.values(), ends)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        shortlist = self.settings.shortlist
        prompts = self.text.prompts(texts)
        scores = np.empty((len(prompts), len(self.task.labels)), dtype=np.float32)
        # Each entry of a shortlist holds a copy of its prompt's cache.
        for rows in by_length(prompts, max(self.device_batch_size // shortlist, 1)):
            batch = [prompts[row] for row in rows]
            scores[rows] = label_probabilities(self.model, batch, self.grammar, shortlist, self.settings.max_new_tokens)
        return scores


class Generator(FineTunedModel):
    description = "fine-tuned generative model"

    def __init__(self, loaded: Loaded, settings: GeneratorSettings, signal: str = "entropy") -> None:
        super().__init__(loaded)
        self.settings = settings
        self.signal = signal
        self.text = LabelText(self.tokenizer, self.task.labels, settings.max_length)
        self.ends = end_tokens(self.model, self.tokenizer)
        self.grammar = None
        if settings.constrained:
            self.grammar = CodeGrammar(self.text.first.values(), self.text.later.values(), self.ends)
        self._words: dict[int, str] = {}

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        return Outputs.of_generations(self.task.labels, self.generations(keys, texts), self.signal)

    def generations(self, keys: Sequence[int], texts: Sequence[str]) -> list[Generation]:
        """Returns what the model writes for each report, in order."""
        prompts = self.text.prompts(texts)
        generations = {}
        for rows in by_length(prompts, self.device_batch_size):
            draws = np.stack([self._draws(keys[row], texts[row]) for row in rows])
            batch = [prompts[row] for row in rows]
            decoded = decode(self.model, batch, draws, self.ends, self.settings.top_logprobs, self.grammar)
            for row, answer in zip(rows, decoded, strict=True):
                generations[row] = self._generation(keys[row], answer)
        return [generations[row] for row in range(len(prompts))]

    def _draws(self, key: int, text: str) -> np.ndarray:
        """Seeded by the report, so that its samples do not depend on its batch, its rank or a resume."""
        settings = self.settings
        report_seed = text_key(text) if settings.seed_by_text else key % 2**64
        rng = np.random.default_rng([settings.seed, report_seed])
        return rng.random((settings.num_samples, settings.max_new_tokens))

    def _word(self, token: int) -> str:
        if token not in self._words:
            self._words[token] = self.tokenizer.decode([token])
        return self._words[token]

    def _read(self, tokens: list[int]) -> tuple[str, dict[str, Place]]:
        """Returns an answer's text, and its codes with their places in it."""
        text = "".join(self._word(token) for token in tokens if token not in self.ends)
        places = split_codes(text)
        if self.grammar:  # the limit on tokens may fall within a code
            places = {code: place for code, place in places.items() if code in self.text.first}
        return text, places

    def _generation(self, key: int, decoded: Decoded) -> Generation:
        text, places = self._read(decoded.tokens)
        tokens = [self._word(token) for token in decoded.tokens]
        return Generation(
            idx=key,
            text=text,
            predictions=list(places),
            tokens=tokens,
            logprobs=decoded.logprobs,
            alternatives=[[(self._word(token), logprob) for token, logprob in top] for top in decoded.alternatives],
            spans=token_spans(tokens, places),
            samples=[list(self._read(sample)[1]) for sample in decoded.samples],
            sample_logprobs=decoded.sample_logprobs,
            finish="stop" if decoded.tokens[-1] in self.ends else "length",
        )


def auto_class_of(run: Run, trust_code: bool) -> AutoClass:
    """Returns what loads the run's weights."""
    return AutoModelForCausalLM if run.metadata.kind == "generative" else classifier_class_of(run, trust_code)


def predictor_of(run: Run, model: PreTrainedModel, batch_size: int = DEFAULT_BATCH_SIZE) -> ScoringModel | Generator:
    """Returns the run's `model` with its tokenizer, its labels and its way of predicting."""
    loaded = Loaded(model, load_tokenizer(run.model_folder), Task.load(run.model_folder), batch_size)
    settings = stored_settings(run)
    if isinstance(settings, ClassifierSettings):
        return Classifier(loaded, settings)
    if settings.shortlist:
        return Scorer(loaded, settings)
    return Generator(loaded, settings, run.metadata.signal or "entropy")


def load(run: Run, options: LoadOptions) -> ScoringModel | Generator:
    """Loads a run of `disc_ft.py` or `gen_ft.py` for one process, on a GPU if there is one."""
    device = device_type()
    if device == "cpu":
        tune_cpu()
    with memory_advice("Use a machine with more memory, or a smaller model."):
        return predictor_of(run, load_alone(auto_class_of(run, options.trust_code), run.model_folder, device))
