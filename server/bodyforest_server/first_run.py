"""Shortening a first run: while this process compiles the model's kernels, a second one compiles the tracker's.

The two meet in numba's cache on disk. Whatever the second has not finished, or fails at, the first compiles itself.
"""

import itertools
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numba.core import event

from bodyforest import Frame, Tracker, open_source
from bodyforest.tracking.tpose import REST_POSITIONS_M
from bodyforest_models import Detections

_FRAMES = 3  # enough for each of the tracker's kernels to be called


class _Helper(event.Listener):  # type: ignore[misc]
    """Starts the second process when a model's kernel is not in the cache, if there is a cache."""

    process: subprocess.Popen[bytes] | None = None

    def on_start(self, compiling: event.Event) -> None:
        kernel = compiling.data["dispatcher"]
        if not self.process and kernel.py_func.__module__.startswith("bodyforest_kernels") and kernel.stats.cache_path:
            silent = subprocess.DEVNULL
            with suppress(OSError):
                self.process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__], stdin=silent, stdout=silent, stderr=silent
                )

    def on_end(self, _: event.Event) -> None:
        """numba requires it."""


@contextmanager
def compiling_on_two_cores() -> Iterator[None]:
    """For a block that may track a first frame. With one core, or with the kernels cached, it starts nothing."""
    if os.process_cpu_count() == 1:
        yield
        return
    with event.install_listener("numba:compile", helper := _Helper()):
        try:
            yield
        finally:
            if helper.process:
                helper.process.kill()
                helper.process.wait()


class _Figure:
    """A back end with no kernels, which sees one person in a T-pose."""

    name = "figure"

    def detect(self, frame: Frame) -> Detections:
        positions_m = (REST_POSITIONS_M + np.array([0, 0, 3]))[None].astype(np.float32)
        nothing = np.zeros(frame.depth.shape, np.uint8)
        sure = np.ones(positions_m.shape[:2], np.float32)
        return Detections(np.ones(1, np.float32), positions_m, sure, nothing, nothing.copy())


if __name__ == "__main__":
    tracker = Tracker(backend=_Figure())
    for frame in itertools.islice(open_source("demo"), _FRAMES):
        tracker.track(frame)
