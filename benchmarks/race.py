"""Timing contestants in turns, so that whatever else the machine does falls on all of them alike."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bodyforest import Tracker, open_source
from bodyforest_models import KINDS
from bodyforest_models.file import model_path
from bodyforest_models.names import PAIR_KIND
from bodyforest_protocol import Frame
from bodyforest_server.timing import first_frames

ROOT = Path(__file__).resolve().parents[1]
#: Synthetic clips and compiled peers, kept from run to run.
CACHE = ROOT / "build" / "bench"
CORES = sorted(os.sched_getaffinity(0))
COMMAND = str(Path(sys.executable).with_name("bodyforest"))

#: Makes one pass over its work, and returns the seconds that each item took.
Contestant = Callable[[], list[float]]


class Timing(NamedTuple):
    calls: int
    mean_ms: float
    median_ms: float
    p99_ms: float

    @classmethod
    def of(cls, spans_s: Sequence[float]) -> Timing:
        spans_ms = np.multiply(spans_s, 1000)
        return cls(len(spans_s), float(spans_ms.mean()), *np.percentile(spans_ms, [50, 99]).tolist())


class CannotRun(Exception):
    """Says why, for the table."""


@dataclass(frozen=True)
class Options:
    clip: Path | None
    quick: bool
    clock: Callable[[], float]

    def seconds(self, in_full: float) -> float:
        return in_full / 5 if self.quick else in_full

    @property
    def source(self) -> str:
        return str(self.clip or "demo")

    def frames(self) -> list[Frame]:
        return first_frames(open_source(self.source))


def shipped(*names: str) -> list[str]:
    """Those of the models, by default the body's, whose files exist."""
    return [name for name in names or (PAIR_KIND, *KINDS) if model_path(name).exists()]


@contextmanager
def on_cores(cores: int) -> Iterator[None]:
    """Threads and processes started within keep to the same cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[-cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def ours(work: Callable[[Any], object], items: Sequence[Any], clock: Callable[[], float]) -> Contestant:
    def one_pass() -> list[float]:
        spans_s = []
        for item in items:
            start = clock()
            work(item)
            spans_s.append(clock() - start)
        return spans_s

    return one_pass


def tracking(tracker: Tracker, frames: Sequence[Frame], clock: Callable[[], float]) -> Contestant:
    """One unbroken stream at 30 frames a second: the clip forwards, then backwards, and so on."""
    order, numbers = [*frames, *frames[-2:0:-1]], count()

    def one_pass() -> list[float]:
        turn = [next(numbers) for _ in frames]
        stream = [Frame(order[n % len(order)].depth, frames[0].camera, n / 30) for n in turn]
        return ours(tracker.track, stream, clock)()

    return one_pass


def start_peer(
    stack: ExitStack, name: str, job: Path, clock: Callable[[], float], environment_name: str = ""
) -> tuple[str, Contestant]:
    """A peer's own description, and its worker process, which ends with the stack. See peers/worker.py."""
    environment = ROOT / f".venv-{environment_name or name}"
    if not (environment / ".installed").exists():
        raise CannotRun(f"not installed: make {environment.name}/.installed")
    print(f"starting {name}", file=sys.stderr)
    CACHE.mkdir(parents=True, exist_ok=True)
    log = CACHE / f"{name}.log"
    command = [environment / "bin" / "python", ROOT / "benchmarks" / "peers" / f"run_{name}.py", job, clock.__name__]
    errors = stack.enter_context(log.open("w"))
    worker = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True)
    )

    def answer() -> Any:
        assert worker.stdout
        if line := worker.stdout.readline():
            return json.loads(line)
        raise CannotRun(f"failed with status {worker.wait()}: {''.join(log.read_text().splitlines()[-1:])}")

    def one_pass() -> list[float]:
        print(file=worker.stdin, flush=True)
        return list(answer())

    return answer(), one_pass


def race[K](contestants: Mapping[K, Contestant], seconds: float) -> dict[K, Timing]:
    """A pass each to warm up, and then rounds of a pass each until the time is spent."""
    for contestant in contestants.values():
        contestant()
    spans_s: dict[K, list[float]] = {name: [] for name in contestants}
    deadline = time.perf_counter() + seconds
    while not all(spans_s.values()) or (contestants and time.perf_counter() < deadline):
        for name, contestant in contestants.items():
            spans_s[name] += contestant()
    return {name: Timing.of(spans) for name, spans in spans_s.items()}
