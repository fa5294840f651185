"""How long `made --help` takes, beside a Python that does nothing, and how long the demo takes."""

import subprocess
import sys
import time
from statistics import median
from tempfile import TemporaryDirectory

MADE = (sys.executable, "-m", "made_cli")


def seconds(*command: str, repeats: int = 15) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return median(times)


if __name__ == "__main__":
    print(f"made --help: {seconds(*MADE, '--help'):.3f} s. An empty Python: {seconds(sys.executable, '-c', ''):.3f} s.")
    with TemporaryDirectory() as folder:
        print(f"made demo: {seconds(*MADE, 'demo', '--out', folder, repeats=1):.1f} s.")
