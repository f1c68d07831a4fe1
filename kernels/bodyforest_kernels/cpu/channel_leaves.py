"""Evidence from leaves that are linear models of a cell's channels.

`models` is (leaves, 1 + channels, values), with the bias first. A leaf's values are one sum held in registers, whose
time is that of its chain of additions: so the channels that are zero, about a third, are left out.
"""

import numpy as np

from bodyforest_kernels.arrays import F32, I8, I32, U8, Whole
from bodyforest_kernels.cpu.vectors import add_rows, dot_bytes, exp, largest, sigmoid
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.structures.leaves import PART_COUNT, VOTE_VALUES

_IS_WEIGHT = (np.arange(VOTE_VALUES) % 4 == 3).astype(np.int32)
_VOTES_AND_PARTS = VOTE_VALUES + PART_COUNT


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
def _finish_votes(sums: F32, scale: np.float32, rows: F32, i: int) -> None:
    """Every value goes through the sigmoid, which is quicker in vectors than picking out the weights."""
    for k in range(rows.shape[1]):
        rows[i, k] = sigmoid(sums[k] * scale) if _IS_WEIGHT[k] else sums[k] * scale


@kernel
def crisp_channel_leaves(channels: U8, cells: I32, reached: I32, models: F32, parts: F32, votes: F32) -> None:
    """A model's values are the votes and then the parts' logits."""
    x, rows = np.empty(models.shape[1], np.float32), np.empty(models.shape[1], np.int32)
    sums, share = np.empty(_VOTES_AND_PARTS, np.float32), np.float32(1 / len(reached))
    logits, vote_rows = sums[VOTE_VALUES:], votes.reshape(-1, VOTE_VALUES)
    for i in range(len(cells)):
        count = _list_channels(channels, np.uint32(cells[i]), x, rows)
        for k in range(_VOTES_AND_PARTS):
            sums[k] = 0
        for part in range(PART_COUNT):
            parts[i, part] = 0
        for tree in range(len(reached)):
            add_rows(sums, 0, 1, x, rows, count, models, reached[tree, i] * len(x), _VOTES_AND_PARTS)
            top, total = max(largest(logits, 0), largest(logits, PART_COUNT // 2)), np.float32(0)
            for part in range(parts.shape[1]):
                logits[part] = exp(logits[part] - top)
                total += logits[part]
            add_rows(parts, i, share / total, x, rows, 1, logits, 0, PART_COUNT)
            for part in range(PART_COUNT):
                logits[part] = 0
        _finish_votes(sums, share, vote_rows, i)


@kernel
def soft_channel_leaves(
    channels: U8,
    cells: I32,
    trees: int,
    links: I32,
    weights: I8,
    bias: I32,
    scales: F32,
    min_reach: float,
    shares: F32,
    models: F32,
    parts: F32,
    votes: F32,
) -> None:
    """A model's values are the votes; `shares` (leaves, 32) has the parts.

    Each tree is opened breadth first, and a branch is dropped as soon as its reach falls below `min_reach`.
    """
    x, rows = np.empty(models.shape[1], np.float32), np.empty(models.shape[1], np.int32)
    queue, reach = np.empty(len(links) + 1, np.int32), np.empty(len(links) + 1, np.float32)
    sums, vote_rows = np.empty(VOTE_VALUES, np.float32), votes.reshape(-1, VOTE_VALUES)
    for i in range(len(cells)):
        cell = np.uint32(cells[i])
        listed = _list_channels(channels, cell, x, rows)
        for k in range(VOTE_VALUES):
            sums[k] = 0
        for part in range(PART_COUNT):
            parts[i, part] = 0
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
                    add_rows(sums, 0, share, x, rows, listed, models, leaf * len(x), VOTE_VALUES)
                    add_rows(parts, i, share, x, rows, 1, shares, leaf, PART_COUNT)
        _finish_votes(sums, np.float32(1), vote_rows, i)
