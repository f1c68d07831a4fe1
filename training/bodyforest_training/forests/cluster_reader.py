"""A Reader whose images are spread over the machines of a Ray cluster. The driver has the samples and no image.

A worker's state is only what it can make again from the scenes' seed, so one that dies is simply started again.
"""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bodyforest_kernels.arrays import I16
from bodyforest_kernels.cpu.search import Shard, choose_from_histograms, histograms, run_starts, shard_of
from bodyforest_kernels.search import Batch, Candidates, Choice, Samples
from bodyforest_training.cluster import RETRIES, expect_same_scenes, joined_cluster
from bodyforest_training.forests.reader import Array, LocalReader, Threads, joined, node_ranges
from bodyforest_training.forests.resources import timed
from bodyforest_training.forests.store import BLOCK_IMAGES, Store
from bodyforest_training.scenes import Scenes

#: The most that one call carries: blocks for each worker, samples, and 16-bit histogram counters.
_CALL_BLOCKS, _CALL_SAMPLES, _CALL_COUNTERS = 64, 1 << 21, 1 << 23


def _name(job: Callable[..., Any]) -> str:
    """A kernel goes by name: a pickled one would be compiled afresh."""
    return f"{job.__module__}:{job.__name__}"


class ShardWorker:
    def __init__(self, store: Store, blocks: Sequence[range], scenes: Scenes, identity: str, cores: int) -> None:
        self._store, self._blocks, self._scenes, self._identity = store, blocks, scenes, identity
        self._threads = Threads(cores)

    @cached_property
    def _reader(self) -> LocalReader:
        expect_same_scenes(self._scenes.identity, self._identity)
        self._store.fill(self._scenes, self._blocks, self._threads.count)
        return LocalReader(self._store, self._threads)

    def fill(self) -> int:
        return self._reader.store.count

    def each_block(self, job: str, blocks: Sequence[range], arguments: Sequence[Any]) -> list[Any]:
        store, function = self._reader.store, pkgutil.resolve_name(job)
        return list(self._threads.map(lambda block: function(store, block, *arguments), blocks))

    def each_sample(self, job: str, samples: Samples, rows: Sequence[Array], arguments: Sequence[Any]) -> Array:
        return self._reader.each_sample(pkgutil.resolve_name(job), samples, rows, *arguments)

    def histograms(self, shard: Shard, candidates: Candidates, reach_mm: int) -> I16:
        images = self._reader.store.planes.work

        def count(first: int, stop: int) -> I16:
            part = Shard(shard.samples, shard.runs[first : stop + 1], shard.run_nodes[first:stop])
            return histograms(images, part, candidates, reach_mm)

        return np.concatenate(self._threads.over_nodes(shard.runs, count))


def _merge(batch: Batch, *shards: I16) -> Choice:
    merged = shards[0].copy()
    for shard in shards[1:]:
        merged += shard
    return choose_from_histograms(merged, batch)


class ClusterReader:
    """Block b belongs to worker b modulo their number."""

    def __init__(self, ray: Any, workers: Sequence[Any], store: Store, threads: Threads) -> None:
        self._ray, self._workers, self._store, self._threads = ray, workers, store, threads
        # The machines take turns to merge: histograms are far too large for the driver's one link.
        self._merge = ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD")(_merge)

    def _owners(self, samples: Samples) -> Array:
        return np.asarray(samples["image"] // BLOCK_IMAGES % len(self._workers))

    def each_block[T](self, job: Callable[..., T], *arguments: Any) -> Iterator[T]:
        count, all_blocks = len(self._workers), self._store.blocks
        for first in range(0, len(all_blocks), count * _CALL_BLOCKS):
            blocks = all_blocks[first : first + count * _CALL_BLOCKS]
            calls = [
                one.each_block.remote(_name(job), blocks[k::count], arguments) for k, one in enumerate(self._workers)
            ]
            answers = self._ray.get(calls)
            yield from (answers[index % count][index // count] for index in range(len(blocks)))

    def each_sample(self, job: Callable[..., Array], samples: Samples, rows: Sequence[Array], *arguments: Any) -> Array:
        result, shared = None, self._ray.put(arguments)
        for first in range(0, max(len(samples), 1), _CALL_SAMPLES):
            owners = self._owners(samples[first : first + _CALL_SAMPLES])
            places = [first + np.flatnonzero(owners == k) for k in range(len(self._workers))]
            calls = [
                worker.each_sample.remote(_name(job), samples[at], [row[at] for row in rows], shared)
                for worker, at in zip(self._workers, places, strict=True)
            ]
            for at, answer in zip(places, self._ray.get(calls), strict=True):
                result = np.empty((len(samples), *answer.shape[1:]), answer.dtype) if result is None else result
                result[at] = answer
        return np.asarray(result)

    def best_splits(self, batch: Batch, candidates: Candidates, reach_mm: int) -> Choice:
        def search(nodes: tuple[int, int]) -> Choice:
            part, own = batch.part(*nodes), candidates.part(*nodes)
            owners = self._owners(part.samples)
            shards = (shard_of(part, owners == k) for k in range(len(self._workers)))
            calls = [
                one.histograms.remote(shard, own, reach_mm) for one, shard in zip(self._workers, shards, strict=True)
            ]
            return Choice(*self._ray.get(self._merge.remote(part, *calls)))

        first_runs = np.searchsorted(run_starts(batch), batch.starts)
        ranges = node_ranges(first_runs, _CALL_COUNTERS // candidates.thresholds_mm[0].size)
        return joined(list(self._threads.map(search, ranges)))


@contextmanager
def open_cluster_reader(
    address: str, store: Store, scenes: Scenes, threads: Threads, record: Callable[..., None]
) -> Iterator[ClusterReader]:
    """One worker for each machine that has CPUs. It reserves none, so that it can move in with another if need be."""
    with joined_cluster(address) as ray:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        machines = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        machines.sort(
            key=lambda node: (node["NodeManagerAddress"], node["NodeID"])
        )  # so that a resumed run finds its files
        actor, workers = ray.remote(num_cpus=0, max_restarts=RETRIES, max_task_retries=RETRIES)(ShardWorker), []
        for k, machine in enumerate(machines):
            shard = replace(store, folder=store.folder / f"shard-{k + 1}-of-{len(machines)}")
            placed = actor.options(scheduling_strategy=NodeAffinitySchedulingStrategy(machine["NodeID"], soft=True))
            cores = int(machine["Resources"]["CPU"])
            workers.append(placed.remote(shard, store.blocks[k :: len(machines)], scenes, scenes.identity, cores))
        with timed(record, f"storing {store.count} images on {len(workers)} machines"):
            ray.get([worker.fill.remote() for worker in workers])
        yield ClusterReader(ray, workers, store, threads)
