"""Does reinforcement help a small generative model? A second stage with TRL's GRPO, judged on validation.

After its answer's end token, the model states its confidence as one digit. The reward is the set's F1, less the squared
difference between that confidence and the F1. The run must have been trained with --label_tokens.

Example: python benchmarks/reinforcement.py runs/generative-cpu work --steps 300
"""

import argparse
from pathlib import Path
from typing import Any

import msgspec
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM
from transformers.trainer_utils import get_last_checkpoint
from trl import GRPOConfig, GRPOTrainer

from made_dataset.progress import progress
from made_runs.run import Run
from made_runs.signals import prediction_of
from made_training.neural.generative import Generator
from made_training.neural.hardware import tune_cpu
from made_training.neural.label_format import LabelText
from made_training.neural.pretrained import load_tokenizer, load_trained

SAMPLES = 8
PROMPTS_PER_STEP = 8
CONFIDENCES = (torch.arange(10) + 0.5) / 10


class Policy:
    """The model, choosing only among codes and the end token, and after the end token among digits."""

    def __init__(self, model: Any, text: LabelText, max_new_tokens: int) -> None:
        self.model = model
        self.text = text
        self.max_new_tokens = max_new_tokens
        self.end = text.tokenizer.eos_token_id
        self.codes = {tokens[0]: code for table in (text.first, text.later) for code, tokens in table.items()}
        self.digits = text.tokenizer.convert_tokens_to_ids(list("0123456789"))
        self.tokens = torch.tensor([*self.codes, self.end, *self.digits])
        self.is_digit = torch.isin(self.tokens, torch.tensor(self.digits))
        self.columns = torch.zeros(len(text.tokenizer), dtype=torch.long)
        self.columns[self.tokens] = torch.arange(len(self.tokens))

    def logprobs(self, states: Any, previous: Any) -> Any:
        """Returns the log-probabilities of `self.tokens`, from the states at the `previous` tokens."""
        logits = states @ self.model.get_output_embeddings().weight[self.tokens].T
        is_allowed = self.is_digit == (previous == self.end)[..., None]
        return logits.masked_fill(~is_allowed, -1e9).log_softmax(-1)

    def advance(self, tokens: Any, mask: Any, cache: Any = None) -> tuple[Any, Any]:
        """Returns the states at `tokens`, and the cache. `mask` covers the cache and the tokens."""
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = self.model.base_model(
            input_ids=tokens, attention_mask=mask, position_ids=positions, past_key_values=cache, use_cache=True
        )
        return output.last_hidden_state, output.past_key_values

    def read(self, prompts: Any, mask: Any) -> Any:
        """Returns the cache of left-padded prompts. One that several rows share is read once."""
        distinct, inverse = torch.cat([prompts, mask], 1).unique(dim=0, return_inverse=True)
        _, cache = self.advance(*distinct.chunk(2, dim=1))
        cache.batch_select_indices(inverse)
        return cache

    def padded(self, rows: list[list[int]]) -> tuple[Any, Any]:
        batch = self.text.tokenizer.pad({"input_ids": rows}, padding_side="left", return_tensors="pt")
        return batch["input_ids"], batch["attention_mask"]

    @torch.no_grad()
    def rollout(self, texts: list[str], _: Any) -> dict[str, Any]:
        """Samples an answer and a confidence for each text, as TRL's `rollout_func`."""
        prompt_ids = self.text.prompts(texts)
        prompts, mask = self.padded(prompt_ids)
        cache = self.read(prompts[:, :-1], mask[:, :-1])
        previous = prompts[:, -1]
        live = torch.arange(len(texts))
        completions: list[list[int]] = [[] for _ in texts]
        for step in range(self.max_new_tokens + 1):
            states, cache = self.advance(previous[:, None], mask, cache)
            chosen = self.tokens[self.logprobs(states[:, 0], previous).exp().multinomial(1)[:, 0]]
            if step == self.max_new_tokens - 1:
                chosen[previous != self.end] = self.end
            for row, token in zip(live.tolist(), chosen.tolist(), strict=True):
                completions[row].append(token)
            kept = (previous != self.end).nonzero()[:, 0]
            if not len(kept):
                break
            if len(kept) < len(live):
                cache.batch_select_indices(kept)
            live = live[kept]
            previous = chosen[kept]
            mask = torch.nn.functional.pad(mask[kept], (0, 1), value=1)
        return {"prompt_ids": prompt_ids, "completion_ids": completions, "logprobs": None}

    def _f1(self, completion: list[int], gold: list[str]) -> float:
        predicted = {self.codes[token] for token in completion if token in self.codes}
        return 2 * len(predicted & set(gold)) / (len(predicted) + len(gold))

    def f1(self, completion_ids: list[list[int]], gold: list[list[str]], **_: Any) -> list[float]:
        """The reward for the set."""
        return list(map(self._f1, completion_ids, gold))

    def honesty(self, completion_ids: list[list[int]], gold: list[list[str]], **_: Any) -> list[float]:
        """The reward for the confidence: minus its squared error."""
        stated = [CONFIDENCES[self.digits.index(completion[-1])].item() for completion in completion_ids]
        return [-((confidence - f1) ** 2) for confidence, f1 in zip(stated, self.f1(completion_ids, gold), strict=True)]

    @torch.no_grad()
    def confidences(self, texts: list[str], answers: list[list[int]]) -> list[float]:
        """Returns the mean of the confidence that the model states after each answer."""
        rows = [[*prompt, *answer, self.end] for prompt, answer in zip(self.text.prompts(texts), answers, strict=True)]
        tokens, mask = self.padded(rows)
        states, _ = self.advance(tokens, mask)
        return (self.logprobs(states[:, -1], tokens[:, -1]).exp()[:, self.is_digit] @ CONFIDENCES).tolist()


class SharedPromptTrainer(GRPOTrainer):
    """Reads a report once for all its samples, which saves most of a step's arithmetic."""

    policy: Policy

    def _get_per_token_logps_and_entropies(
        self, model: Any, input_ids: Any, attention_mask: Any, logits_to_keep: int, *_: Any, **__: Any
    ) -> Any:
        start = input_ids.shape[1] - logits_to_keep - 1
        cache = self.policy.read(input_ids[:, :start], attention_mask[:, :start])
        previous = input_ids[:, start:-1]
        states, _cache = self.policy.advance(previous, attention_mask[:, :-1], cache)
        logprobs = self.policy.logprobs(states, previous)
        chosen = logprobs.gather(2, self.policy.columns[input_ids[:, start + 1 :]][..., None])[..., 0]
        entropies = -(logprobs.exp() * logprobs).sum(-1).detach()
        return chosen * attention_mask[:, start + 1 :], entropies, None


def train(policy: Policy, reports: Dataset, work: Path, steps: int, learning_rate: float) -> None:
    settings = GRPOConfig(
        output_dir=str(work / "checkpoints"),
        max_steps=steps,
        learning_rate=learning_rate,
        warmup_steps=10,
        num_generations=SAMPLES,
        per_device_train_batch_size=SAMPLES * PROMPTS_PER_STEP,
        scale_rewards="none",  # dividing by a group's spread would undo the squared error's honesty
        pad_to_multiple_of=None,
        activation_checkpointing=False,
        bf16=False,
        use_cpu=True,
        logging_steps=10,
        save_steps=50,
        save_total_limit=1,
        report_to="none",
        seed=0,
    )
    trainer = SharedPromptTrainer(
        policy.model,
        reward_funcs=[policy.f1, policy.honesty],
        args=settings,
        train_dataset=reports,
        processing_class=policy.text.tokenizer,
        rollout_func=policy.rollout,
    )
    trainer.policy = policy
    trainer.train(resume_from_checkpoint=get_last_checkpoint(settings.output_dir))


def predict(policy: Policy, generator: Generator, reports: Any, work: Path) -> None:
    """Writes the validation predictions twice: with entropy as the uncertainty, and with the stated confidence."""
    by_entropy = []
    by_confidence = []
    for batch in progress(reports.to_batches(32), "Predicting", unit="batch"):
        texts = batch["text"].to_pylist()
        generations = generator(batch["idx"].to_pylist(), texts)
        answers = [policy.text.tokenizer.encode(generation.text) for generation in generations]
        for generation, confidence in zip(generations, policy.confidences(texts, answers), strict=True):
            row = prediction_of(generation)
            by_entropy.append(row)
            by_confidence.append(msgspec.structs.replace(row, uncertainty=1 - confidence))
    (work / "entropy.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(by_entropy))
    (work / "stated.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(by_confidence))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--learning-rate", type=float, default=2e-5)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    tune_cpu(options.threads)

    run = Run(options.run)
    release = run.release(None)
    decoding = run.metadata.prediction
    tokenizer = load_tokenizer(run.model_folder)
    model = load_trained(AutoModelForCausalLM, run.model_folder, "cpu", torch.float32).requires_grad_()
    policy = Policy(model, LabelText(tokenizer, release.labels, decoding["max_length"]), decoding["max_new_tokens"])
    reports = Dataset(release.table("train", ["text", "labels"]).rename_columns(["prompt", "gold"]))
    (options.work / "checkpoints").mkdir(parents=True, exist_ok=True)
    train(policy, reports, options.work, options.steps, options.learning_rate)

    generator = Generator(model.eval(), tokenizer, run.task(), batch_size=32, **decoding | {"num_samples": 0})
    predict(policy, generator, release.table("validation", ["idx", "text"]), options.work)
    print(f"Now: made compare {options.run} {options.work}/entropy.jsonl --split validation")


if __name__ == "__main__":
    main()
