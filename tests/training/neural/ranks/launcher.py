"""The tests' side of `server.py`."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.helpers import ROOT

FAULTY_STEP = 4  # at which a fault strikes
TIMEOUT = 300  # seconds, after which a launch counts as hung


@dataclass
class Launch:
    statuses: list  # of each node's launcher
    output: str
    ranks: list  # what `probes.py` measured in each

    def succeeded(self):
        assert set(self.statuses) == {0}, self.output
        return self

    def refused(self, *words):
        """Asserts that the launch ended by itself, with one message that has these words."""
        assert None not in self.statuses, self.output
        assert 0 not in self.statuses, self.output
        messages = [line for line in self.output.splitlines() if line.startswith("Error: ")]
        assert len(messages) == 1, self.output
        for word in words:
            assert str(word) in messages[0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _launcher_arguments(hardware, processes, nodes, node, port):
    arguments = ["--config_file", ROOT / "training" / "accelerate_configs" / f"{hardware}.yaml"]
    arguments += ["--num_processes", processes, "--main_process_ip", "127.0.0.1", "--main_process_port", port]
    if nodes > 1:
        arguments += ["--num_machines", nodes, "--machine_rank", node]  # as launch.slurm gives them
    return arguments


@contextmanager
def launcher(new_folder):
    """Yields a function that launches a script with a shipped launch file, and returns a `Launch`."""
    environment = os.environ | {"DS_ACCELERATOR": "cpu", "CUDA_VISIBLE_DEVICES": "", "PYTHONUNBUFFERED": "1"}
    if "lo" in dict(socket.if_nameindex()).values():
        environment["GLOO_SOCKET_IFNAME"] = "lo"
    reading, writing = os.pipe()
    command = [sys.executable, "-m", "tests.training.neural.ranks.server", str(writing)]
    options = {"cwd": ROOT, "env": environment, "stdin": subprocess.PIPE, "pass_fds": [writing], "text": True}
    with subprocess.Popen(command, **options) as server, os.fdopen(reading) as replies:
        os.close(writing)

        def launch(hardware, script, flags, *, processes=2, nodes=1, fault=None, precision=None):
            folder = Path(new_folder())
            port = free_port()
            program = [ROOT / "training" / f"{script}_ft.py"]
            if nodes > 1:
                program = ["--module", f"made_training.{script}_ft"]
            if precision:
                program = ["--mixed_precision", precision, *program]
            program += [*flags, "--use_cpu", "false"]
            launchers = [
                list(map(str, [*_launcher_arguments(hardware, processes, nodes, node, port), *program]))
                for node in range(nodes)
            ]
            request = {"launchers": launchers, "folder": str(folder), "fault": fault, "timeout": TIMEOUT}
            print(json.dumps(request), file=server.stdin, flush=True)
            statuses = json.loads(replies.readline())
            ranks = [json.loads(path.read_text()) for path in sorted(folder.glob("rank-*.json"))]
            return Launch(statuses, (folder / "output.txt").read_text(errors="replace"), ranks)

        yield launch
