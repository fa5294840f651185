"""Runs `accelerate launch` commands whose ranks are CPU processes that Accelerate takes for GPUs.

FSDP and ZeRO-3 then really shard, over gloo. This shows nothing of CUDA or NCCL.

Importing the libraries takes far longer than training a tiny model. So this program imports them once, and each
launcher and each rank is a fork of it: a process of its own, with the arguments and environment of a real launch.

A request is a line of JSON on standard input, and its reply is the launchers' exit statuses, on the file
descriptor that the program's argument names.
"""

import gc
import json
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import accelerate.accelerator
import psutil
import torch
import transformers.training_args
from accelerate import DistributedType, PartialState
from accelerate.commands import launch
from torch.distributed.elastic.multiprocessing.subprocess_handler import SubprocessHandler

from tests.training.neural.ranks import probes

PRELOADED = (
    *("made_training.disc_ft", "made_training.gen_ft", "bitsandbytes", "peft.tuners.lora.bnb"),
    *("torch.distributed.checkpoint.state_dict", "torch.distributed.fsdp", "torch.distributed.run"),
    *(f"transformers.models.{name}.modeling_{name}" for name in ("llama", "modernbert", "modernbert_decoder")),
)
FORK = multiprocessing.get_context("fork")


def take_cpus_for_gpus():
    def prepare_backend(*_, **__):
        return ("gloo", DistributedType.MULTI_GPU) if "LOCAL_RANK" in os.environ else (None, DistributedType.NO)

    barrier = torch.distributed.barrier
    wrap = torch.nn.parallel.DistributedDataParallel.__init__
    PartialState._prepare_backend = prepare_backend
    PartialState.set_device = lambda state: setattr(state, "device", torch.device("cpu"))
    torch.distributed.barrier = lambda *args, device_ids=None, **options: barrier(*args, **options)
    torch.nn.parallel.DistributedDataParallel.__init__ = lambda *args, device_ids=None, output_device=None, **options: (
        wrap(*args, **options)
    )
    transformers.training_args.is_torch_bf16_gpu_available = lambda: True
    accelerate.accelerator.is_bf16_available = lambda *_, **__: True
    import_module("deepspeed.comm.torch").build_shm_op = lambda: None  # which takes minutes to compile


def run_rank(command, environment, request):
    os.setsid()  # the launcher signals a rank's process group
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    os.environ.clear()
    os.environ.update(environment)
    probes.install(Path(request["folder"]), request["fault"])
    words = [word for word in command[1:] if word != "-u"]
    if words[0] == "-m":
        sys.argv = words[1:]
        del sys.modules[words[1]]
        runpy.run_module(words[1], run_name="__main__")
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")


class ForkedRank:
    """What the launcher uses of `subprocess.Popen`."""

    def __init__(self, command, environment, request):
        self.process = FORK.Process(target=run_rank, args=(command, environment, request))
        self.process.start()
        self.pid = self.process.pid

    def poll(self):
        return self.process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self.process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("rank", timeout)
        return self.poll()


def run_launcher(arguments, request):
    with Path(request["folder"], "output.txt").open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.chdir(request["folder"])
    SubprocessHandler._popen = lambda _, command, environment: ForkedRank(command, environment, request)
    launch.launch_command(launch.launch_command_parser().parse_args(arguments))


def serve(request):
    """Returns each launcher's exit status, or None for one that hung."""
    launchers = [FORK.Process(target=run_launcher, args=(arguments, request)) for arguments in request["launchers"]]
    for launcher in launchers:
        launcher.start()
    deadline = time.monotonic() + request["timeout"]
    for launcher in launchers:
        launcher.join(max(deadline - time.monotonic(), 0))
    statuses = [launcher.exitcode for launcher in launchers]
    for process in psutil.Process().children(recursive=True):
        process.kill()
    return statuses


if __name__ == "__main__":
    for name in PRELOADED:
        import_module(name)
    take_cpus_for_gpus()
    gc.freeze()  # or each fork's collections would copy all of the libraries' pages
    with os.fdopen(int(sys.argv[1]), "w") as replies:
        for line in sys.stdin:
            print(json.dumps(serve(json.loads(line))), file=replies, flush=True)
