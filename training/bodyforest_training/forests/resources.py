"""What every step of one training run works with."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bodyforest_kernels.search import SAMPLE, Samples
from bodyforest_protocol import BODY, Schema
from bodyforest_training.forests.reader import Reader, Threads


@dataclass(frozen=True)
class Resources:
    reader: Reader
    threads: Threads
    folder: Path
    focal_px: int
    record: Callable[..., None]  # takes the figures of one line of the training curves
    schema: Schema = BODY

    def empty_samples(self, count: int) -> Samples:
        """In a nameless file, which goes when the array does."""
        with tempfile.TemporaryFile(dir=self.folder) as file:
            return np.asarray(np.memmap(file, SAMPLE, "w+", shape=max(count, 1)))[:count]


@contextmanager
def timed(record: Callable[..., None], phase: str) -> Iterator[dict[str, float]]:
    """Record how long a phase took, with whatever figures it puts in the dictionary."""
    figures: dict[str, float] = {}
    started = time.perf_counter()
    yield figures
    record(phase=phase, seconds=round(time.perf_counter() - started, 2), **figures)
