"""The `cpu` prompting recipe in this process and through a real `llama-server`, and whether their numbers are right.

The two greedy answers are compared token by token. With samples or --p_true, stock Transformers also computes each
run's sampled signals and P(True) anew, from the words that were written. Other flags are passed to few_shot.py.

Example: python benchmarks/llama_server.py work --model HuggingFaceTB/SmolLM2-360M-Instruct --num_samples 3 --p_true
"""

import argparse
import json
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import gguf
import numpy as np
import requests
import torch
from scipy.stats import entropy
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from made_runs.signals import signals_of
from made_training import few_shot
from made_training.options.startup import as_program
from made_training.prompting.answer_store import ANSWERS, AnswerStore
from made_training.prompting.arguments import read_options
from made_training.prompting.asking import Answer, Asker, load_backend
from made_training.prompting.job import PromptJob, plan_job
from made_training.prompting.prompts import Prompt, label_line, verdict_prompt


def write_gguf(path: Path, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
    """Writes a SmolLM2 in float32, as it runs in this process. llama.cpp's packages ship no converter."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    tokens = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = {False: gguf.TokenType.NORMAL, True: gguf.TokenType.CONTROL}
    writer.add_token_types([kinds[number in tokenizer.added_tokens_decoder] for number in range(len(tokens))])
    writer.add_token_merges(
        [" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weights = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Transformers rotates a head's two halves against each other, and llama.cpp neighbouring pairs.
            weights = (
                weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).reshape(weights.shape)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)) or name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(command: list[str], log: Path) -> Iterator[str]:
    """Runs the server on a free loopback port, and gives its address once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            while server.poll() is None:
                with suppress(requests.RequestException):
                    if requests.get(f"{url}/health", timeout=1).ok:
                        break
                time.sleep(0.2)
            yield f"{url}/v1"
        finally:
            server.terminate()


def run(flags: Sequence[str]) -> tuple[PromptJob, list[Answer]]:
    """Runs few_shot.py, and reads its stored answers back."""
    few_shot.main(flags)
    job = plan_job(read_options(flags))
    with closing(AnswerStore(Path(job.options.output_dir, ANSWERS))) as store:
        return job, list(Asker(job.prompter, load_backend(job.prompter), store, None).answers(job.questions))


def compare(local: Sequence[Answer], served: Sequence[Answer]) -> None:
    """Token by token, for as long as the two write the same."""
    differences = []
    same = 0
    for ours, theirs in ((one.replies[0], other.replies[0]) for one, other in zip(local, served, strict=True)):
        same += ours.text.strip() == theirs.text.strip()
        for one, other in zip(ours.tokens, theirs.tokens, strict=False):
            if one.text != other.text or one.logprob is None or other.logprob is None:
                break
            differences.append(abs(one.logprob - other.logprob))
    print(f"{same} of {len(local)} answers are the same. Over {len(differences):,} tokens,", end=" ")
    print(f"log-probabilities differ by {np.mean(differences):.1e} on average, and by {max(differences):.1e} at most.")


class Reference:
    """Computes the signals with one plain forward pass for each answer, and with none of MADE's formulas."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.spellings = [tokenizer.decode([number]) for number in range(len(tokenizer))]
        # llama-server spells the end token as nothing.
        self.ids = {text: number for number, text in enumerate(self.spellings)} | {"": tokenizer.eos_token_id}

    @torch.no_grad()
    def _logprobs(self, prompt: Prompt, written: list[int]) -> torch.Tensor:
        """Returns a row for each written token and for the one after, with the log-probabilities of all tokens."""
        ids = self.tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]
        return self.model(torch.tensor([ids + written]), logits_to_keep=len(written) + 1).logits[0].log_softmax(-1)

    def sampled_signals(self, prompt: Prompt, answer: Answer) -> dict[str, float]:
        totals = []
        means = []
        by_set: Counter[frozenset[str]] = Counter()
        for codes, reply in zip(answer.generation.samples, answer.replies[1:], strict=False):
            written = [self.ids[token.text] for token in reply.tokens]
            logprobs = self._logprobs(prompt, written)[range(len(written)), written]
            totals.append(logprobs.sum().item())
            means.append(logprobs.mean().item())
            by_set[frozenset(codes)] += np.exp(means[-1])
        return {
            "sequence_entropy": -float(np.mean(totals)),
            "normalized_sequence_entropy": -float(np.mean(means)),
            "semantic_entropy": entropy(list(by_set.values())),
        }

    def p_true(self, prompt: Prompt) -> float:
        """Over the whole vocabulary, where a run has only the top alternatives."""
        [chances] = self._logprobs(prompt, []).exp()
        words = np.array([text.strip().lower() for text in self.spellings])
        true, false = (chances[words == word].sum().item() for word in ("true", "false"))
        return true / (true + false)

    def check(self, title: str, job: PromptJob, answers: Sequence[Answer]) -> None:
        pairs: dict[str, list[tuple[float, float]]] = {}
        for question, answer in zip(job.questions, answers, strict=True):
            if answer.generation.sample_logprobs:
                found = signals_of(answer.generation)
                for name, expected in self.sampled_signals(question.prompt(), answer).items():
                    pairs.setdefault(name, []).append((found[name].report or 0, expected))
            for code, chance in answer.generation.p_true.items():
                if code in job.release.labels:
                    prompt = verdict_prompt(question.text, label_line(code, job.release.taxonomy))
                    pairs.setdefault("P(True)", []).append((chance, self.p_true(prompt)))
        for name, values in pairs.items():
            ours, theirs = np.array(values).T
            print(f"{title}, {name}: {len(values)} values from {ours.min():.3f} to {ours.max():.3f},", end=" ")
            print(f"at most {np.abs(ours - theirs).max():.1e} from the reference.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("work", type=Path, help="the model file and both runs go here")
    parser.add_argument("--dataset", default="made")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="any SmolLM2")
    parser.add_argument("--reports", default="50")
    parser.add_argument("--llama-server", default="llama-server")
    parser.add_argument("--float32-cache", action="store_true", help="the server's attention is float16 by default")
    options, others = parser.parse_known_args()
    work = options.work
    work.mkdir(parents=True, exist_ok=True)
    flags = ["--config=cpu", f"--dataset={options.dataset}", f"--model={options.model}"]
    flags += [f"--max_eval_samples={options.reports}", *others]
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    write_gguf(work / "model.gguf", model, tokenizer)

    slots = max(read_options(flags).num_samples, 1)  # the server gives no more samples at once
    command = [options.llama_server, "-m", str(work / "model.gguf"), "-np", str(slots), "-c", str(4096 * slots)]
    if options.float32_cache:
        command += ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    with serving(command, work / "server.log") as url:
        served = run([*flags, f"--output_dir={work / 'served'}", f"--base_url={url}", "--concurrency=1"])
    local = run([*flags, f"--output_dir={work / 'in-process'}"])
    compare(local[1], served[1])
    reference = Reference(model, tokenizer)
    reference.check("In this process", *local)
    reference.check("Served", *served)


if __name__ == "__main__":
    with as_program():
        main()
