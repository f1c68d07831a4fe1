"""`make gpu`: all that needs a GPU, in order of value and within ten minutes, as one Markdown report.

Exits with 1 unless every step passes.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bodyforest_protocol.atomic import atomic_path

ROOT = Path(__file__).resolve().parents[1]
_SUITES = "tests/models tests/kernels tests/training/test_forests.py tests/training/networks"
#: Each step's arguments to Python, and the seconds that it may take.
STEPS = {
    "The CUDA suites": (f"-m pytest -q {_SUITES} -k '(cuda or gpu) and not emulat and not compile'", 200),
    "Scores and timings": ("benchmarks/gpu.py", 160),
    "64 streams": ("benchmarks/load.py streams --backend cuda --streams 64 --seconds 10 --max-memory-mb inf", 90),
    "The split search": ("benchmarks/training.py gpu", 140),
}
#: What stands in for each without a GPU: the emulator where it is quick enough, and otherwise the CPU.
REHEARSAL = {
    "The CUDA suites": ("-m pytest -q tests/models/test_check.py", 200),
    "64 streams": ("benchmarks/load.py streams --backend cpu --streams 1 --seconds 2", 90),
}


def run(arguments: str, limit_s: float) -> tuple[str, str]:
    """A verdict, and all that the step printed. A step that overruns is ended with its children."""
    command = [sys.executable, "-u", *shlex.split(arguments)]
    with tempfile.TemporaryFile("w+") as printed:
        step = subprocess.Popen(command, stdout=printed, stderr=subprocess.STDOUT, cwd=ROOT, start_new_session=True)
        try:
            verdict = "failed, or missed a target" if step.wait(limit_s) else "passed"
        except subprocess.TimeoutExpired:
            verdict = "ran out of time"
        finally:
            if step.poll() is None:
                os.killpg(step.pid, signal.SIGKILL)
                step.wait()
        printed.seek(0)
        return verdict, printed.read()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "gpu-report.md")
    parser.add_argument("--rehearse", action="store_true", help="without a GPU: the steps that can do without one")
    options = parser.parse_args()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    report, verdicts = "# A rehearsal, with no GPU\n" if options.rehearse else "# On the GPU\n", []
    for title, (arguments, limit_s) in (REHEARSAL if options.rehearse else STEPS).items():
        started = time.monotonic()
        verdict, printed = run(arguments, limit_s)
        heading = f"{title}: {verdict} ({time.monotonic() - started:.0f} s)"
        print(heading, flush=True)
        verdicts.append(verdict)
        report += f"\n## {heading}\n\n```text\n$ python {arguments}\n{printed}```\n"
        with atomic_path(options.output) as partial:  # after each step, since time on a GPU may be cut short
            partial.write_text(report)
    print(options.output)
    return int(set(verdicts) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
