"""Shortening a first run: a second process compiles the kernels for people and the floor, which a frame needs last.

The first finds them in numba's cache on disk. Whatever the second has not finished, or fails at, it compiles itself.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numba.core import event

from bodyforest import Tracker, open_source
from bodyforest.tracking.fusion import compile_fusion
from bodyforest.tracking.people import compile_kernels
from bodyforest_models import Detections
from bodyforest_protocol import BODY, Frame


class _Helper(event.Listener):  # type: ignore[misc]
    """Starts the second process when a kernel is not in the cache, if there is a cache."""

    process: subprocess.Popen[bytes] | None = None

    def on_start(self, compiling: event.Event) -> None:
        kernel = compiling.data["dispatcher"]
        if not self.process and kernel.py_func.__module__.startswith("bodyforest") and kernel.stats.cache_path:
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


class _Nobody:
    """A back end with no kernels, since the first process is compiling those."""

    name = "nobody"

    def detect(self, frame: Frame) -> Detections:
        joints, maps = len(BODY.joints), np.zeros((2, *frame.depth.shape), np.uint8)
        return Detections.of(np.zeros((0, joints, 3), np.float32), np.zeros((0, 1 + joints), np.float32), *maps)


if __name__ == "__main__":
    compile_kernels(BODY)
    with open_source("demo") as demo:
        Tracker(backend=_Nobody()).track(next(iter(demo)))
    compile_fusion()  # a server's warm-up ends with these
