"""Everything that reads images goes through a Reader, so that the trainer is the same on one machine and on many."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.cpu.search import best_splits
from bodyforest_kernels.cuda.device import Device
from bodyforest_kernels.cuda.search import Searcher
from bodyforest_kernels.search import Batch, Candidates, Choice, Samples
from bodyforest_training.forests.store import Store

Array = NDArray[Any]
#: Pieces of work a thread, which evens out their lengths.
_PIECES = 4


class Threads(ThreadPoolExecutor):
    """Kernels release the GIL, so threads fill every core. No result depends on their number."""

    def __init__(self, count: int) -> None:
        super().__init__(count, "bodyforest-train")
        self.count = count

    def over_nodes[T](self, starts: Array, job: Callable[[int, int], T]) -> list[T]:
        """job(first, stop) for ranges of nodes with about the same number of samples."""
        return list(self.map(job, *zip(*node_ranges(starts, starts[-1] // (self.count * _PIECES)), strict=True)))


def node_ranges(starts: Array, size: int) -> list[tuple[int, int]]:
    """Cut the nodes into ranges, each with `size` samples or a node more."""
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], max(size, 1)))
    return list(pairwise(np.union1d(cuts, [0, len(starts) - 1]).tolist()))


def joined(choices: Sequence[Choice]) -> Choice:
    return Choice(*map(np.concatenate, zip(*choices, strict=True)))


class Reader(Protocol):
    def each_block[T](self, job: Callable[..., T], *arguments: Any) -> Iterator[T]:
        """job(store, block, *arguments) for every block of images, in order."""

    def each_sample(self, job: Callable[..., Array], samples: Samples, rows: Sequence[Array], *arguments: Any) -> Array:
        """job(planes, samples, *rows, *arguments), where `rows` and the result have a row for each sample."""

    def best_splits(self, batch: Batch, candidates: Candidates, reach_mm: int) -> Choice: ...


class LocalReader:
    def __init__(self, store: Store, threads: Threads) -> None:
        self.store, self._threads = store, threads

    def each_block[T](self, job: Callable[..., T], *arguments: Any) -> Iterator[T]:
        return self._threads.map(lambda block: job(self.store, block, *arguments), self.store.blocks)

    def each_sample(self, job: Callable[..., Array], samples: Samples, rows: Sequence[Array], *arguments: Any) -> Array:
        def piece(at: slice) -> Array:
            return job(self.store.planes, samples[at], *(row[at] for row in rows), *arguments)

        def fill(at: slice) -> None:
            result[at] = piece(at)

        nothing = piece(slice(0))
        result = np.empty((len(samples), *nothing.shape[1:]), nothing.dtype)
        size = max(len(samples) // (self._threads.count * _PIECES), 4096)
        list(self._threads.map(fill, (slice(first, first + size) for first in range(0, len(samples), size))))
        return result

    def best_splits(self, batch: Batch, candidates: Candidates, reach_mm: int) -> Choice:
        def search(first: int, stop: int) -> Choice:
            return best_splits(self.store.planes.work, batch.part(first, stop), candidates.part(first, stop), reach_mm)

        return joined(self._threads.over_nodes(batch.starts, search))


class GpuReader(LocalReader):
    """Searches on the GPU, which holds a copy of every image."""

    def __init__(self, store: Store, threads: Threads, device: Device) -> None:
        super().__init__(store, threads)
        self._searcher = Searcher(device, store.planes.work)

    def best_splits(self, batch: Batch, candidates: Candidates, reach_mm: int) -> Choice:
        return self._searcher.best_splits(batch, candidates, reach_mm)
