"""Few-shot prompting of an instruct or thinking model, in this process or behind an OpenAI-compatible server.

Example: python training/few_shot.py --model Qwen/Qwen3-4B-Instruct-2507 --base_url http://localhost:8000/v1
"""

if __name__ == "__main__":
    from made_core.extras import exit_without

    exit_without("Prompting", "train", "prompt")

import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from made_core.progress import log
from made_runs.reporting import run_summary
from made_runs.run import Run
from made_runs.task import Task
from made_runs.writer import finish_run, generative_outputs, store_model
from made_training.options.startup import as_program
from made_training.prompting.answer_store import ANSWERS, AnswerStore
from made_training.prompting.asking import Request, answer_questions, answer_reader
from made_training.prompting.prompt_job import PromptJob, plan_job
from made_training.prompting.server import without_secrets
from made_training.prompting.tokens import as_text, count_tokens
from made_training.prompting.weights import hub_commit


def dry_run(job: PromptJob) -> None:
    """Prints one of the job's prompts, and how many tokens the job would take."""
    options = job.options
    prompts = [question.prompt for question in job.questions.items]
    total = sum(count_tokens(job.tokenizer, prompt()) for prompt in prompts)
    print(as_text(prompts[-1]()), end=f"\n{'-' * 80}\n")
    print(f"{len(prompts):,} prompts, of {'' if job.tokenizer else 'an estimated '}{total:,} tokens in all.")
    if options.num_samples:
        print(f"Samples send each once more, or {options.num_samples} more times to a server that ignores `n`.")
    print(f"The answers have at most {len(prompts) * (1 + options.num_samples) * options.max_new_tokens:,} tokens.")


def _served_model(answered_by: Counter[str]) -> str | None:
    """Returns the one model that the replies name, given how many name each. Those that name none count under ""."""
    model = max(answered_by, default="")
    if model and answered_by[""]:
        log.warning(
            f"{answered_by['']:,} answer(s) do not say which model gave them, and the others are from {model}. If "
            "they may be from another, ask again in a new --output_dir."
        )
    return model or None


def write_run(job: PromptJob, run: Run, store: AnswerStore, requests: list[Request], failures: dict[str, str]) -> None:
    """Writes the run's generations, predictions and `run.json` from the stored replies.

    Args:
        job: The job that was carried out.
        run: Its run.
        store: Holds the replies.
        requests: One for each of the job's questions, in order.
        failures: Why a request has no answer, by its `greedy` key.
    """
    options = job.options
    task = Task.of_release(job.release)
    reader = answer_reader(options, task)
    generations: dict[str, list] = {"validation": [], "test": []}
    test_kinds: Counter[str] = Counter()
    left_out: set[str] = set()
    answered_by: Counter[str] = Counter()
    failed = []
    for split, request in zip(job.splits, requests, strict=True):
        if request.greedy in failures:
            failure = {"split": split, "idx": request.question.idx, "cause": failures[request.greedy]}
            failure["refused"] = request.refusal(store, options.num_samples) is not None
            failed.append(failure)
            continue
        reply, samples = request.replies(store, options.num_samples)
        generation, kinds = reader.read(request.question.idx, reply, samples)
        generations[split].append(generation)
        if split == "test":
            test_kinds.update(kinds)
        for answer in (reply, *samples):
            left_out.update(answer.left_out)
            answered_by[answer.model] += 1
    run.update(finished=False)
    store_model(run, job.release, task)
    if options.base_url:
        run.update(server=without_secrets(options.base_url), served_model=_served_model(answered_by))
    else:
        run.update(model_commit=hub_commit(options.model or ""))
    if local_paths := job.local_paths():
        run.update(local_paths=local_paths)
    run.update(
        answers=dict(test_kinds), left_out=sorted(left_out), shortened=dict(job.questions.shortened), failed=failed
    )
    finish_run(run, generative_outputs(run, job.release, task.labels, generations, options.signal))


def _failure_summary(failed: list[dict[str, Any]]) -> str:
    refused = sum(failure["refused"] for failure in failed)
    summary = f"{len(failed)} report(s) got no answer; run.json lists them all."
    if refused:
        summary += f" {refused} were refused for their content, and are sent again only with --retry_refused."
    if refused < len(failed):
        summary += f" Run this again to retry {'the others' if refused else 'them'}."
    return summary + "".join(f"\n  {failure['idx']}: {failure['cause']}" for failure in failed[:10])


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the script with the flags in `argv`, or else the command line's. Exits with 1 if a report failed."""
    job = plan_job(sys.argv[1:] if argv is None else argv, __doc__)
    options = job.options
    started = time.perf_counter()
    if options.dry_run:
        return dry_run(job)
    model = job.model()
    with job.running() as run, closing(AnswerStore(Path(options.answers_file or run.folder / ANSWERS))) as store:
        requests, failures = answer_questions(job.questions.items, options, model, store, run.metadata.served_model)
        run.add_time("predict", time.perf_counter() - started)
        write_run(job, run, store, requests, failures)

    if run.metadata.served_model:
        log.info(f"The server answered as {run.metadata.served_model}.")
    if run.info["left_out"]:
        log.warning(f"The model refused {', '.join(run.info['left_out'])}, and answered without.")
    if run.info["finished"]:
        print(run_summary(run, job.release))
    if run.info["failed"]:
        sys.exit(_failure_summary(run.info["failed"]))


if __name__ == "__main__":
    with as_program():
        main()
