"""How long a frame takes, from an array on the host to results on the host."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from bodyforest import Tracker
from bodyforest.sources import Source
from bodyforest_models import Backend
from bodyforest_protocol import Frame, InputError

#: Frames are read beforehand, so that neither the disk nor the camera is timed.
MAX_FRAMES = 60


@dataclass(frozen=True)
class Timing:
    calls: int
    median_ms: float
    p99_ms: float


def first_frames(source: Source) -> list[Frame]:
    frames = list(islice(source, MAX_FRAMES))
    if not frames:
        raise InputError(f"{source.name} has no frames")
    return frames


def time_frames(
    work: Callable[[Frame], object], frames: Sequence[Frame], seconds: float, rewind: Callable[[], None] = lambda: None
) -> Timing:
    """One pass to warm up, and then whole passes until the time is spent, so that every frame counts equally."""
    for frame in frames:
        work(frame)
    spans_s: list[float] = []
    deadline = time.perf_counter() + seconds
    while not spans_s or time.perf_counter() < deadline:
        rewind()
        for frame in frames:
            start = time.perf_counter()
            work(frame)
            spans_s.append(time.perf_counter() - start)
    median_ms, p99_ms = (np.percentile(spans_s, [50, 99]) * 1000).tolist()
    return Timing(len(spans_s), median_ms, p99_ms)


def time_stages(backend: Backend, tracker: Tracker, frames: Sequence[Frame], seconds: float) -> dict[str, Timing]:
    """`detect` is the back end alone. `track` adds identities, smoothing and the skeleton."""
    return {
        "detect": time_frames(backend.detect, frames, seconds),
        "track": time_frames(tracker.track, frames, seconds, tracker.reset),
    }


def mean_people(tracker: Tracker, frames: Sequence[Frame]) -> float:
    tracker.reset()
    return float(np.mean([len(tracker.track(frame).people) for frame in frames]))
