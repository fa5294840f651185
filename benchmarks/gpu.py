"""Training and prediction on one GPU, beside the stock trainers and `generate`, and the plan beside the memory used.

The models are random and the reports synthetic, so nothing is downloaded. It needs 17 GB of disk for the 8B model.
"""

import os

if __name__ == "__main__":
    # Before CUDA starts. On a node with several GPUs, the stock trainer would use them all.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]

import argparse
import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import torch
from gpu_meters import WARM_UP_STEPS, Device, Measured, StepMeter
from gpu_prediction import predict
from gpu_training import STOCK_BATCH_SIZE, operations_for_a_token, plan_of, start, train_ours, train_stock
from gpu_workload import CASES, PAD_ID, Case, report_lengths, write_model, write_release

from made_core.errors import InputError
from made_core.progress import log
from made_training.neural.launch.hardware import device_type, has_bf16
from made_training.neural.planning.plan import readable
from made_training.neural.train.job import Job
from made_training.options.startup import as_program


@dataclass(frozen=True)
class Scale:
    mean_length: int = 370  # tokens of a report, as in the paper's data
    long_length: int = 1650  # beyond every recipe's limit
    new_tokens: int = 40  # about nine codes. A random model's answers do not end by themselves
    steps: int = 8  # timed
    seconds: float = 20  # for those steps at most
    reports: int = 4096  # eight steps of the largest global batch
    long_reports: int = 512
    predicted: dict[str, int] = field(default_factory=lambda: {"discriminative": 2048, "generative": 96})
    matrix_size: int = 8192
    matrix_seconds: float = 2
    flags: dict[str, object] = field(default_factory=dict)  # for both scripts


TINY = Scale(
    mean_length=20,
    long_length=70,
    new_tokens=4,
    steps=2,
    reports=16,
    long_reports=16,
    predicted={"discriminative": 8, "generative": 4},
    matrix_size=128,
    matrix_seconds=0.05,
    flags={"max_length": 64, "global_batch_size": 8, "per_device_eval_batch_size": 4},
)


def _cells(result: Measured | str) -> str:
    if isinstance(result, str):
        return f"{result} | | "
    peak = "not on a CPU" if result.peak_memory is None else readable(result.peak_memory)
    return f"{result.rate:,.0f} | {peak} | {result.batch_size}"


def _ratio(ours: Measured | str, stock: Measured | str) -> str:
    if isinstance(ours, str) or isinstance(stock, str):
        return "not measured"
    return f"{ours.rate / stock.rate:.2f}"


class Benchmark:
    def __init__(self, work: Path, device: Device, scale: Scale) -> None:
        self.work = work
        self.device = device
        self.scale = scale
        self.matmul_rate = device.matmul_rate(scale.matrix_size, scale.matrix_seconds)
        self.usual = write_release(work / "usual", report_lengths(scale.reports, scale.mean_length))
        self.long = write_release(work / "long", np.full(scale.long_reports, scale.long_length))

    def _start(self, case: Case, **flags: object) -> Job:
        places = {"dataset": self.usual.dataset, "model_name_or_path": self.work / "model"}
        places["output_dir"] = self.work / "run"
        return start(case, places | {"use_cpu": not self.device.is_gpu} | self.scale.flags | flags)

    def meter(self, steps: int) -> StepMeter:
        return StepMeter(self.device, PAD_ID, steps, self.scale.seconds)

    def _longest_batches(self, case: Case, job: Job) -> Measured:
        """The plan's own case: full batches of reports at the limit, two to a step, and the optimizer's state."""
        batch_size = job.training.per_device_train_batch_size
        longest = self._start(
            case,
            dataset=self.long.dataset,
            per_device_train_batch_size=batch_size,
            global_batch_size=2 * batch_size,
            max_train_samples=2 * batch_size * WARM_UP_STEPS,
            activation_checkpointing=job.training.activation_checkpointing,
        )
        return train_ours(case, longest, self.meter(steps=0))

    def prepare(self, case: Case) -> Job:
        shutil.rmtree(self.work / "model", ignore_errors=True)
        write_model(case, self.work / "model", self.device.name, tiny=self.scale is TINY)
        job = self._start(case)
        # So few that the timed steps are an epoch, with its short batches and its long ones.
        job.options.max_train_samples = self.scale.steps * job.options.global_batch_size
        return job

    def run(self, case: Case) -> Iterator[str]:
        """Yields the lines of the case's report, each as soon as it is measured."""
        device = self.device
        yield f"\n## {case.title}\n"
        job = device.attempt(partial(self.prepare, case))
        if isinstance(job, str):
            yield f"Not measured: {job}"
            return
        plan = plan_of(case, job)
        yield "| | Tokens a second | Peak memory | Batch |\n|---|--:|--:|--:|"

        trained = device.attempt(lambda: train_ours(case, job, self.meter(self.scale.steps)))
        yield f"| Training, MADE | {_cells(trained)} |"
        longest = device.attempt(partial(self._longest_batches, case, job))
        stock_trained = device.attempt_halving(
            lambda batch_size: train_stock(case, job, self.meter(self.scale.steps), batch_size), STOCK_BATCH_SIZE
        )
        yield f"| Training, stock | {_cells(stock_trained)} |"

        amounts = {"reports": self.scale.predicted[case.paradigm], "new_tokens": self.scale.new_tokens}
        batch_size = job.training.per_device_eval_batch_size
        predicted = device.attempt_halving(partial(predict, "ours", case, job, device, **amounts), batch_size)
        yield f"| Prediction, MADE | {_cells(predicted)} |"
        stock_predicted = device.attempt_halving(partial(predict, "stock", case, job, device, **amounts), batch_size)
        yield f"| Prediction, stock | {_cells(stock_predicted)} |"

        yield f"\n- Training rate over the stock trainer's: {_ratio(trained, stock_trained)}"
        if isinstance(trained, Measured):
            yield f"- Share of the matmul rate: {trained.rate * operations_for_a_token(plan) / self.matmul_rate:.1%}"
        peer = "generate" if case.paradigm == "generative" else "Trainer.predict"
        yield f"- Prediction rate over that of `{peer}`: {_ratio(predicted, stock_predicted)}"

        if isinstance(longest, str):
            used = longest
        elif longest.peak_memory is None:
            used = "not measured on a CPU"
        else:
            used = f"{readable(longest.peak_memory)}, which is {longest.peak_memory / plan.gpu.total:.2f} of the plan"
        checkpointing = "on" if plan.activation_checkpointing else "off"
        planned = readable(plan.gpu.total)
        yield f"- Memory at the longest batches, with checkpointing {checkpointing}: planned {planned}; used: {used}"


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--tiny", action="store_true", help="tiny shapes, which show only that the benchmark runs")
    parser.add_argument("--work", type=Path, help="where to make the scratch folder; by default, the system's place")
    parser.add_argument("--minutes", type=float, default=9, help="what is not measured by then is reported as such")
    options = parser.parse_args(argv)
    has_gpu = has_bf16(device_type())
    if not (has_gpu or options.tiny):
        raise InputError("The real shapes need an NVIDIA GPU with bfloat16, and none was found. Try --tiny.")

    device = Device("cuda" if has_gpu else "cpu", options.minutes * 60)
    with tempfile.TemporaryDirectory(prefix="made-gpu-", dir=options.work) as work:
        benchmark = Benchmark(Path(work), device, TINY if options.tiny else Scale())
        name = torch.cuda.get_device_name() if has_gpu else "CPU"
        rate = f"{benchmark.matmul_rate / 1e12:,.2f} TFLOP/s in {str(device.dtype).removeprefix('torch.')}"
        print(f"# {name}, PyTorch {torch.__version__}\n\nMatmul rate: {rate}. Random weights, synthetic reports.")
        for model in options.models:
            for line in benchmark.run(CASES[model]):
                print(line, flush=True)


if __name__ == "__main__":
    datasets.disable_progress_bars()
    with as_program():
        log.setLevel(logging.WARNING)  # the scripts' notes would break up the tables
        main()
