"""Rearranging the samples of many nodes at once. Each kernel takes a range of nodes, so threads share the work."""

import numpy as np

from bodyforest_kernels.arrays import I32, U16
from bodyforest_kernels.jit import kernel
from bodyforest_kernels.search import Batch, Samples
from bodyforest_training.forests.reader import Threads
from bodyforest_training.forests.sampling import PART_MASK


def starts_of(sizes: I32) -> I32:
    return np.concatenate([[0], np.cumsum(sizes)], dtype=np.int32)


@kernel
def _thin(source: Batch, target: Batch, first: int, stop: int) -> None:
    for node in range(first, stop):
        size, kept = source.starts[node + 1] - source.starts[node], target.starts[node + 1] - target.starts[node]
        for i in range(kept):
            target.samples[target.starts[node] + i] = source.samples[source.starts[node] + i * size // kept]


def thinned(threads: Threads, batch: Batch, limit: int) -> Batch:
    """At most `limit` samples a node. They are in the order of their images, so even steps take the most images."""
    starts = starts_of(np.minimum(np.diff(batch.starts), limit))
    thin = Batch(np.empty(starts[-1], batch.samples.dtype), starts)
    threads.over_nodes(starts, lambda first, stop: _thin(batch, thin, first, stop))
    return thin


@kernel
def _sort(source: Batch, classes: U16, target: Samples, first: int, stop: int) -> None:
    for node in range(first, stop):
        start, limit = source.starts[node], source.starts[node + 1]
        places = np.zeros(classes[start:limit].max() + 2, np.int32)
        for i in range(start, limit):
            places[classes[i] + 1] += 1
        places = start + np.cumsum(places)
        for i in range(start, limit):
            target[places[classes[i]]] = source.samples[i]
            target[places[classes[i]]]["label"] = classes[i]
            places[classes[i]] += 1


def by_class(threads: Threads, batch: Batch, classes: U16) -> Batch:
    """Labelled with `classes` and sorted by them within each node, as the split search needs."""
    samples = np.empty_like(batch.samples)
    threads.over_nodes(batch.starts, lambda first, stop: _sort(batch, classes, samples, first, stop))
    return Batch(samples, batch.starts)


@kernel
def count_parts(samples: Samples, places: I32, counts: I32) -> None:
    """Add each sample to counts[its place, its part]."""
    for i in range(len(samples)):
        counts[np.uint32(places[i]), samples[i]["label"] & PART_MASK] += 1


def child_counts(threads: Threads, batch: Batch, children: I32, labels: int) -> I32:
    """The labels in each node's two children, shaped (2 nodes, labels)."""
    counts = np.zeros((2 * batch.nodes, labels), np.int32)

    def count(first: int, stop: int) -> None:
        at = slice(batch.starts[first], batch.starts[stop])
        count_parts(batch.samples[at], children[at], counts)

    threads.over_nodes(batch.starts, count)
    return counts


@kernel
def _scatter(samples: Samples, children: I32, cursors: I32, target: Samples) -> None:
    for i in range(len(samples)):
        child = np.uint32(children[i])
        if cursors[child] >= 0:
            target[np.uint32(cursors[child])] = samples[i]
            cursors[child] += 1


def to_children(threads: Threads, batch: Batch, children: I32, sizes: I32, space: Samples) -> Batch:
    """The children as nodes, in `space` and keeping their samples' order. One given a size of 0 is left out."""
    cursors = np.where(sizes > 0, starts_of(sizes)[:-1], -1).astype(np.int32)

    def scatter(first: int, stop: int) -> None:
        at = slice(batch.starts[first], batch.starts[stop])
        _scatter(batch.samples[at], children[at], cursors, space)

    threads.over_nodes(batch.starts, scatter)
    return Batch(space[: sizes.sum()], starts_of(sizes[sizes > 0]))
