"""`benchmarks/gpu.py` with tiny shapes. Its figures mean nothing here, so what is checked is what it counts."""

import re
from importlib import import_module

import pytest
import torch

from made_core.errors import InputError
from tests.helpers import ROOT


@pytest.fixture
def benchmark(monkeypatch):
    """Imports a module of the benchmark as its script does, and hides any GPU."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr(import_module("gpu"), "has_bf16", lambda device: False)
    return import_module


@pytest.mark.slow
def test_with_tiny_shapes_it_measures_on_a_cpu_on_both_sides(benchmark, tmp_path, capsys):
    benchmark("gpu").main(["--tiny", "--models", "1b", "--work", str(tmp_path)])
    report = capsys.readouterr().out
    assert re.findall(r"^## (.*)", report, re.MULTILINE) == ["Llama-3.2-1B"]
    rates = re.findall(r"^\| \w+, (?:MADE|stock) \| ([\d,]+) \|", report, re.MULTILINE)
    assert len(rates) == 4
    assert "0" not in rates
    assert len(re.findall(r"Share of the matmul rate: \d", report)) == 1
    assert len(re.findall(r"planned [\d.]+ MiB; used: not measured on a CPU", report)) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_both_sides_are_credited_with_an_epochs_tokens_and_no_padding(benchmark, tmp_path):
    gpu = benchmark("gpu")
    run = gpu.Benchmark(tmp_path, gpu.Device("cpu", 600), gpu.TINY)
    case = gpu.CASES["1b"]
    job = run.prepare(case)
    lengths = gpu.report_lengths(gpu.TINY.reports, gpu.TINY.mean_length)
    assert lengths.max() < 62
    # The prompt's two words, nine codes of three tokens, their separators, and the end.
    expected = lengths.sum() + len(lengths) * (2 + 9 * 3 + 8 + 1)
    assert gpu.train_ours(case, job, run.meter(2)).tokens == expected
    assert gpu.train_stock(case, job, run.meter(2), batch_size=4).tokens == expected


def test_a_side_that_runs_out_of_memory_or_time_does_not_end_the_benchmark(benchmark):
    meters = benchmark("gpu_meters")

    def needs_batches_below(limit):
        def work(batch_size):
            if batch_size >= limit:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return batch_size

        return work

    device = meters.Device("cpu", 600)
    assert device.attempt_halving(needs_batches_below(3), 8) == 2
    assert device.attempt_halving(needs_batches_below(1), 2) == "out of memory"
    assert meters.Device("cpu", -1).attempt(lambda: 1) == "out of time"


def test_real_shapes_are_refused_without_a_gpu(benchmark):
    with pytest.raises(InputError, match="--tiny"):
        benchmark("gpu").main([])
