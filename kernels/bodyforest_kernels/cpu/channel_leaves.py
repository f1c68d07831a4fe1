"""Evidence from leaves that are linear models of a cell's channels.

`models` is (leaves, 1 + channels, values), with the bias first. A leaf's values are one sum held in registers, whose
time is that of its chain of additions: so the channels that are zero, about a third, are left out.
"""

from typing import NamedTuple

import numpy as np

from bodyforest_kernels.arrays import F32, I8, I32, U8, Whole
from bodyforest_kernels.cpu.vectors import LANES, Width, add_rows, dot_bytes, exp, largest, sigmoid
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_protocol.schema import MAX_JOINTS

_IS_WEIGHT = (np.arange(4 * MAX_JOINTS) % 4 == 3).astype(np.int32)


class SoftForest(NamedTuple):
    """A soft head as its kernel reads it."""

    trees: int
    links: I32  # see `Trees.links`
    weights: I8  # this and the next two are the `LinearSplits`
    bias: I32
    scales: F32
    min_reach: float
    shares: F32  # (leaves, labels): each leaf's distribution of parts
    models: F32  # whose values are the votes
    widths: tuple[Width, Width]  # to which the votes and the labels are padded


@inlined
def _list_channels(channels: U8, cell: Whole, x: F32, rows: I32) -> int:
    """Fill `x` with the bias's 1 and the channels that are not zero, and `rows` with their rows of a model."""
    x[0], rows[0], count = 1, 0, 1
    for channel in range(channels.shape[1]):
        value, at = channels[cell, channel], np.uint64(count)
        x[at], rows[at] = np.float32(value) * np.float32(1 / 255), channel + 1
        count += value > 0
    return count


@inlined
def _finish_votes(sums: F32, scale: np.float32, rows: F32, i: Whole) -> None:
    """Every value goes through the sigmoid, which is quicker in vectors than picking out the weights."""
    for k in range(rows.shape[1]):
        rows[i, k] = sigmoid(sums[k] * scale) if _IS_WEIGHT[k] else sums[k] * scale


@inlined
def _store(sums: F32, rows: F32, i: Whole) -> None:
    for k in range(rows.shape[1]):
        rows[i, k] = sums[k]


@inlined
def _in_order_of_leaves(reached: I32, leaves: int) -> I32:
    """The columns of `reached`, sorted so that a leaf's model stays in the L1 cache for all of its cells."""
    order, earlier = np.empty(reached.shape[1], np.int32), np.empty(reached.shape[1], np.int32)
    places = np.empty(leaves + 1, np.int32)
    for i in range(len(order)):
        order[i] = i
    for tree in range(len(reached)):
        order, earlier = earlier, order
        for leaf in range(len(places)):
            places[leaf] = 0
        for i in range(len(order)):
            places[np.uint32(reached[tree, i] + 1)] += 1
        for leaf in range(leaves):
            places[leaf + 1] += places[leaf]
        for column in earlier:
            own = np.uint32(reached[tree, np.uint32(column)])
            order[np.uint32(places[own])] = column
            places[own] += 1
    return order


@kernel
def crisp_channel_leaves(
    channels: U8, cells: I32, reached: I32, models: F32, widths: tuple[Width, Width], parts: F32, votes: F32
) -> None:
    """Fill the cells' rows of `parts` and `votes` with the mean of the leaves in `reached`, shaped (trees, cells).

    A model's values are the votes and then the parts' logits, each padded to its one of `widths`.
    """
    x, rows = np.empty(models.shape[1], np.float32), np.empty(models.shape[1], np.int32)
    vote_values, labels, width = len(widths[0]) * LANES, len(widths[1]) * LANES, widths[0] + widths[1]
    sums, shares = np.empty(vote_values + labels, np.float32), np.empty(labels, np.float32)
    logits, vote_rows = sums[vote_values:], votes.reshape(len(votes), votes.shape[1] * 4)
    share = np.float32(1 / len(reached))
    for column in _in_order_of_leaves(reached, len(models)):
        i = np.uint32(column)
        count = _list_channels(channels, np.uint32(cells[i]), x, rows)
        for k in range(vote_values + labels):
            sums[k] = 0
        for part in range(labels):
            shares[part] = 0
        for tree in range(len(reached)):
            add_rows(sums, 0, 1, x, rows, count, models, reached[tree, i] * len(x), width)
            top, total = largest(logits, 0), np.float32(0)
            for first in range(LANES, labels, LANES):
                top = max(top, largest(logits, first))
            for part in range(len(logits)):
                logits[part] = exp(logits[part] - top)
                total += logits[part]
            add_rows(shares, 0, share / total, x, rows, 1, logits, 0, widths[1])
            for part in range(labels):
                logits[part] = 0
        _store(shares, parts, i)
        _finish_votes(sums, share, vote_rows, i)


@kernel
def soft_channel_leaves(channels: U8, cells: I32, forest: SoftForest, parts: F32, votes: F32) -> None:
    """Fill the cells' rows of `parts` and `votes` with the blend of the leaves that each may reach.

    Each tree is opened breadth first, and a branch is dropped as soon as its reach falls below `min_reach`.
    """
    trees, links, weights, bias, scales, min_reach, shares, models, widths = forest
    x, rows = np.empty(models.shape[1], np.float32), np.empty(models.shape[1], np.int32)
    queue, reach = np.empty(len(links) + 1, np.int32), np.empty(len(links) + 1, np.float32)
    vote_values, labels = len(widths[0]) * LANES, len(widths[1]) * LANES
    sums, blend = np.empty(vote_values, np.float32), np.empty(labels, np.float32)
    vote_rows = votes.reshape(len(votes), votes.shape[1] * 4)
    for i in range(len(cells)):
        cell = np.uint32(cells[i])
        listed = _list_channels(channels, cell, x, rows)
        for k in range(vote_values):
            sums[k] = 0
        for part in range(labels):
            blend[part] = 0
        for tree in range(trees):
            queue[0], reach[0] = links[tree], 1
            done, count, total = 0, 1, np.float32(0)
            while done < count:
                split, here = queue[done], reach[done]
                done += 1
                if split < 0:
                    total += here
                    continue
                value = dot_bytes(channels, cell, weights, split, weights.shape[1]) + bias[split]
                right = here * sigmoid(np.float32(value) * scales[split])
                for side in range(2):
                    queue[count], reach[count] = links[trees + 2 * split + side], right if side else here - right
                    count += reach[count] >= min_reach
            for k in range(count):
                if queue[k] < 0:
                    leaf, share = ~queue[k], reach[k] / (total * np.float32(trees))
                    add_rows(sums, 0, share, x, rows, listed, models, leaf * len(x), widths[0])
                    add_rows(blend, 0, share, x, rows, 1, shares, leaf, widths[1])
        _store(blend, parts, i)
        _finish_votes(sums, np.float32(1), vote_rows, i)
