"""`make gpu`: all that needs a GPU, in order of value and within ten minutes, as one Markdown report.

Name steps to run only those. Exits with 1 unless every one passes.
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
from typing import NamedTuple

from bodyforest_protocol.atomic import atomic_path

ROOT = Path(__file__).resolve().parents[1]
_SUITES = "tests/models tests/kernels tests/training/test_forests.py tests/training/networks"
_GPU, _LOAD = "benchmarks/gpu.py --clips {clips}", "benchmarks/load.py streams --max-memory-mb inf"
_REHEARSAL_SLOWNESS = 5


class Step(NamedTuple):
    """Arguments to Python."""

    on_gpu: str
    rehearsed: str  # the emulator stands in for the GPU where it is quick enough, and otherwise the CPU
    limit_s: int


def _sections(names: str, limit_s: int) -> Step:
    return Step(f"{_GPU} {names}", f"{_GPU} --rehearse {names}", limit_s)


STEPS = {
    "suites": Step(
        f"-m pytest -q {_SUITES} -k '(cuda or gpu) and not emulat and not compile'",
        "-m pytest -q tests/models/test_check.py tests/models/test_cuda_survey.py",
        180,
    ),
    "default": _sections("agreement latency steps torch threads", 90),
    "scores": _sections("scores", 60),
    "streams": Step(
        f"{_LOAD} --source {{clips}}/people-5 --backend cuda --streams 64 --seconds 10",
        f"{_LOAD} --source demo --backend cpu --streams 1 --seconds 2",
        70,
    ),
    "kinds": _sections("agreement latency steps torch walk --models hybrid forest", 70),
    "search": Step("benchmarks/training.py gpu", "-m pytest -q tests/kernels/test_search.py", 120),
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
    parser.add_argument("--clips", type=Path, default=ROOT / "build" / "gpu-clips", help="see gpu.py")
    parser.add_argument("--rehearse", action="store_true", help="without a GPU, to try this program")
    parser.add_argument("steps", nargs="*", choices=STEPS)
    options = parser.parse_args()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    report, verdicts = "# A rehearsal, with no GPU\n" if options.rehearse else "# On the GPU\n", []
    for title in options.steps or STEPS:
        started, step = time.monotonic(), STEPS[title]
        arguments = step.rehearsed if options.rehearse else step.on_gpu
        arguments = arguments.format(clips=shlex.quote(str(options.clips.resolve())))
        verdict, printed = run(arguments, step.limit_s * (_REHEARSAL_SLOWNESS if options.rehearse else 1))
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
