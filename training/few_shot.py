"""Few-shot prompting of an instruct or thinking model, in this process or behind an OpenAI-compatible server.

Example: python training/few_shot.py --model Qwen/Qwen3-4B-Instruct-2507 --base_url http://localhost:8000/v1
"""

if __name__ == "__main__":
    from made_core.extras import exit_without

    exit_without("Prompting", "train", "prompt")

import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from made_core.progress import log
from made_runs.generations import Generation
from made_runs.metadata import Failure
from made_runs.reporting import run_summary
from made_runs.run import Run
from made_runs.writer import RunWriter, finish_run, generative_outputs, store_model
from made_training.options.startup import as_program
from made_training.prompting.answer_store import ANSWERS, AnswerStore
from made_training.prompting.arguments import read_options
from made_training.prompting.asking import Answer, Asker, load_backend
from made_training.prompting.job import PromptJob, plan_job
from made_training.prompting.served.server import without_secrets
from made_training.prompting.tokens import as_text, count_tokens


def dry_run(job: PromptJob) -> None:
    """Prints one of the job's prompts, and how many tokens the job would take."""
    options = job.options
    tokenizer = job.prompter.tokenizer
    count = len(job.questions)
    total = sum(count_tokens(tokenizer, question.prompt()) for question in job.questions)
    print(as_text(job.questions[-1].prompt()), end=f"\n{'-' * 80}\n")
    print(f"{count:,} prompts, of {'' if tokenizer else 'an estimated '}{total:,} tokens in all.")
    if options.num_samples:
        print(f"Samples send each once more, or {options.num_samples} more times to a server that ignores `n`.")
    print(f"The answers have at most {count * (1 + options.num_samples) * options.max_new_tokens:,} tokens.")
    if options.p_true:
        print("--p_true adds a short prompt, with the report but no labels or examples, for each predicted code.")


def _served_model(answered_by: Counter[str]) -> str | None:
    """Returns the one model that the replies name, given how many name each. Those that name none count under ""."""
    model = max(answered_by, default="")
    if model and answered_by[""]:
        log.warning(
            f"{answered_by['']:,} answer(s) do not say which model gave them, and the others are from {model}. If "
            "they may be from another, ask again in a new --output_dir."
        )
    return model or None


def _write_answers(job: PromptJob, run: Run, answers: Iterable[Answer]) -> None:
    """Writes the run's generations, its predictions and the rest of its record."""
    options = job.options
    generations: dict[str, list[Generation]] = {"validation": [], "test": []}
    test_kinds: Counter[str] = Counter()
    left_out: set[str] = set()
    answered_by: Counter[str] = Counter()
    failed = []
    for split, answer in zip(job.splits, answers, strict=True):
        if answer.failure:
            failed.append(Failure(split, answer.generation.idx, answer.failure, answer.is_refused))
            continue
        generations[split].append(answer.generation)
        if split == "test":
            test_kinds.update(answer.kinds)
        for reply in answer.replies:
            left_out.update(reply.left_out)
            answered_by[reply.model] += 1
    run.update(
        finished=False,
        answers=dict(test_kinds),
        left_out=sorted(left_out),
        shortened=dict(job.prompter.shortened),
        failed=failed,
        local_paths=job.local_paths(),
    )
    if options.base_url:
        run.update(server=without_secrets(options.base_url), served_model=_served_model(answered_by))
    else:
        from made_training.neural.models.pretrained import commit_of

        run.update(model_commit=commit_of(options.model))
    store_model(run, job.release, job.prompter.task)
    finish_run(run, generative_outputs(run, job.release, job.release.labels, generations, options.signal))


def _failure_summary(failed: Sequence[Failure]) -> str:
    refused = sum(failure.refused for failure in failed)
    summary = f"{len(failed)} report(s) got no answer; run.json lists them all."
    if refused:
        summary += f" {refused} were refused for their content, and are sent again only with --retry_refused."
    if refused < len(failed):
        summary += f" Run this again to retry {'the others' if refused else 'them'}."
    return summary + "".join(f"\n  {failure.idx}: {failure.cause}" for failure in failed[:10])


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the script with the flags in `argv`, or else the command line's. Exits with 1 if a report failed."""
    options = read_options(sys.argv[1:] if argv is None else argv, __doc__)
    job = plan_job(options)
    if options.dry_run:
        return dry_run(job)
    started = time.perf_counter()
    backend = load_backend(job.prompter)
    # The writer's lock also keeps two processes from paying for the same answers.
    with RunWriter(options.output_dir, job.metadata, overwrite=options.overwrite) as writer:
        run = writer.resume()
        with closing(AnswerStore(Path(options.answers_file or run.folder / ANSWERS))) as store:
            answers = Asker(job.prompter, backend, store, run.metadata.served_model).answers(job.questions)
            run.add_time("predict", time.perf_counter() - started)
            _write_answers(job, run, answers)

    metadata = run.metadata
    if metadata.served_model:
        log.info(f"The server answered as {metadata.served_model}.")
    if metadata.left_out:
        log.warning(f"The model refused {', '.join(metadata.left_out)}, and answered without.")
    if undecided := metadata.answers.get("no_verdict"):
        log.warning(f"For a code of {undecided:,} test report(s), the model answered neither True nor False.")
    if metadata.finished:
        print(run_summary(run, job.release))
    if metadata.failed:
        sys.exit(_failure_summary(metadata.failed))


if __name__ == "__main__":
    with as_program():
        main()
