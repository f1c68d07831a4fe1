"""The split search on the CPU.

Vector lanes run over a node's candidates, one sample at a time, so a burst of reads stays in one patch of one image
and there is no feature matrix. A node's samples come in runs of equal label, so the histogram is one 16-bit counter
for each candidate and threshold, which stays in the first cache; at the end of a run it is turned into entropy.
"""

from typing import NamedTuple

import numpy as np

from bodyforest_kernels.arrays import I16, I32, U16, Bool
from bodyforest_kernels.cpu.walk import probe_px
from bodyforest_kernels.grid import FAR_MM
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.search import I64, MAX_STEPS, N_LOG_N, Batch, Candidates, Choice, Samples


@kernel
def _place(candidates: Candidates, node: int, xs: I32, ys: I32, thresholds_mm: I16) -> None:
    """The node's candidates: all first probes, then all second probes."""
    probes, centre = candidates.probes[candidates.sets[node]], candidates.centres[node]
    moves_mm = candidates.thresholds_mm[candidates.sets[node]]
    count, features = thresholds_mm.shape
    for side in range(2):
        for f in range(features):
            xs[side * features + f] = min(max(probes[2 * side, f] + centre[2 * side], -MAX_STEPS), MAX_STEPS)
            ys[side * features + f] = min(max(probes[2 * side + 1, f] + centre[2 * side + 1], -MAX_STEPS), MAX_STEPS)
    for t in range(count):
        for f in range(features):
            thresholds_mm[t, f] = moves_mm[t, f] + centre[4]


@kernel
def _count_right(
    images: U16, samples: Samples, xs: I32, ys: I32, thresholds_mm: I16, reach_mm: int, rights: I16
) -> None:
    """Add to `rights` the samples that each candidate sends right. The casts keep the lanes narrow."""
    pixels = images.reshape(-1)
    height, width, reach = np.uint32(images.shape[1]), np.uint32(images.shape[2]), np.int32(reach_mm)
    count, features = thresholds_mm.shape
    at, outside = np.empty(2 * features, np.uint32), np.empty(2 * features, np.uint16)
    seen_mm, values = np.empty(2 * features, np.uint16), np.empty(features, np.int16)
    for index in range(len(samples)):
        sample = samples[index]
        across, down = np.int32(sample["scale"]), np.int32(abs(sample["scale"]))
        own_row, own_column, own_mm = np.int32(sample["row"]), np.int32(sample["column"]), np.int32(sample["depth_mm"])
        own_at = np.uint32(own_row * width + own_column)
        for p in range(2 * features):
            column = np.uint32(own_column + probe_px(xs[p], across))
            row = np.uint32(own_row + probe_px(ys[p], down))
            inside = (column < width) & (row < height)
            at[p] = np.uint32(row * width + column) if inside else own_at
            outside[p] = 0 if inside else FAR_MM
        first_pixel = np.uint64(sample["image"]) * height * width
        for p in range(2 * features):
            seen_mm[p] = pixels[first_pixel + at[p]]
        near_mm, far_mm = np.uint16(own_mm - min(own_mm, reach)), np.uint16(own_mm + reach)
        for p in range(2 * features):
            seen_mm[p] = min(max(np.uint16(seen_mm[p] | outside[p]), near_mm), far_mm)
        for f in range(features):
            values[f] = seen_mm[f] - seen_mm[np.uint64(features + f)]
        for t in range(count):
            for f in range(features):
                rights[t, f] += values[f] > thresholds_mm[t, f]


@kernel
def _add_run(rights: I16, size: int, table: I32, all_rights: I16, purities: I32) -> None:
    for t in range(rights.shape[0]):
        for f in range(rights.shape[1]):
            right = np.uint16(rights[t, f])
            purities[t, f] += table[right] + table[np.uint16(size - right)] - table[np.uint64(size)]
            all_rights[t, f] += right


@kernel
def _choose(size: int, table: I32, all_rights: I16, purities: I32) -> tuple[int, int]:
    count, features = purities.shape
    best, winner = -(1 << 40), 0
    for f in range(features):
        for t in range(count):
            right = np.uint16(all_rights[t, f])
            gain = purities[t, f] + table[np.uint64(size)] - table[right] - table[np.uint16(size - right)]
            if gain > best:
                best, winner = gain, f * count + t
    return best, winner


@inlined
def _run_stop(samples: Samples, start: int, limit: int) -> int:
    stop = start + 1
    while stop < limit and samples[stop]["label"] == samples[start]["label"]:
        stop += 1
    return stop


@kernel
def _search(images: U16, batch: Batch, candidates: Candidates, reach_mm: int, table: I32) -> Choice:
    nodes, shape = len(batch.starts) - 1, candidates.thresholds_mm.shape[1:]
    choice = Choice(np.empty(nodes, np.int32), np.empty(nodes, np.int32))
    xs, ys = np.empty(2 * shape[1], np.int32), np.empty(2 * shape[1], np.int32)
    thresholds_mm, rights = np.empty(shape, np.int16), np.empty(shape, np.int16)
    for node in range(nodes):
        _place(candidates, node, xs, ys, thresholds_mm)
        all_rights, purities = np.zeros(shape, np.int16), np.zeros(shape, np.int32)
        start, limit = int(np.int64(batch.starts[node])), batch.starts[node + 1]
        while start < limit:
            stop = _run_stop(batch.samples, start, limit)
            rights.fill(0)
            _count_right(images, batch.samples[start:stop], xs, ys, thresholds_mm, reach_mm, rights)
            _add_run(rights, stop - start, table, all_rights, purities)
            start = stop
        choice.gains[node], choice.winners[node] = _choose(limit - batch.starts[node], table, all_rights, purities)
    return choice


def best_splits(images: U16, batch: Batch, candidates: Candidates, reach_mm: int) -> Choice:
    return _search(images, batch, candidates, reach_mm, N_LOG_N)


def run_starts(batch: Batch) -> I64:
    """Where each run of one node's equal labels starts, and then the number of samples."""
    return np.union1d(np.flatnonzero(np.diff(batch.samples["label"])) + 1, batch.starts).astype(np.int64)


class Shard(NamedTuple):
    """The samples of a batch that one machine has the images of."""

    samples: Samples
    runs: I64  # where each of the whole batch's runs starts among them, and then their number
    run_nodes: I64


def shard_of(batch: Batch, held: Bool) -> Shard:
    runs, at = run_starts(batch), np.flatnonzero(held)
    return Shard(batch.samples[at], np.searchsorted(at, runs), np.searchsorted(batch.starts, runs[:-1], "right") - 1)


@kernel
def histograms(images: U16, shard: Shard, candidates: Candidates, reach_mm: int) -> I16:
    """The first half of the search: the samples that go right, shaped (runs, thresholds, features). Shards add up."""
    samples, runs, run_nodes = shard
    shape = candidates.thresholds_mm.shape[1:]
    rights, thresholds_mm = np.zeros((len(run_nodes), *shape), np.int16), np.empty(shape, np.int16)
    xs, ys = np.empty(2 * shape[1], np.int32), np.empty(2 * shape[1], np.int32)
    for run in range(len(run_nodes)):
        if run == 0 or run_nodes[run] != run_nodes[run - 1]:
            _place(candidates, run_nodes[run], xs, ys, thresholds_mm)
        _count_right(images, samples[runs[run] : runs[run + 1]], xs, ys, thresholds_mm, reach_mm, rights[run])
    return rights


@kernel
def _choose_all(rights: I16, runs: I64, starts: I32, table: I32) -> Choice:
    choice = Choice(np.empty(len(starts) - 1, np.int32), np.empty(len(starts) - 1, np.int32))
    run = 0
    for node in range(len(starts) - 1):
        all_rights, purities = np.zeros(rights.shape[1:], np.int16), np.zeros(rights.shape[1:], np.int32)
        while runs[run] < starts[node + 1]:
            _add_run(rights[run], runs[run + 1] - runs[run], table, all_rights, purities)
            run += 1
        choice.gains[node], choice.winners[node] = _choose(starts[node + 1] - starts[node], table, all_rights, purities)
    return choice


def choose_from_histograms(rights: I16, batch: Batch) -> Choice:
    """The second half of the search, from the sum of every machine's `histograms`."""
    return _choose_all(rights, run_starts(batch), batch.starts, N_LOG_N)
