"""From the leaves that cells reach to the rows of Evidence: `parts` (cells, 32) and `votes` (cells, 20, 4)."""

import numpy as np

from bodyforest_kernels.arrays import F32, I8, I32, U8, U16, Whole
from bodyforest_kernels.cpu.vectors import add_product, divide_by_weights, dot_bytes, exp, prefetch, sigmoid
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.structures.leaves import JOINT_COUNT, PART_COUNT, PATCH_GAP_MM, VOTE_UNIT_M, VOTE_VALUES

#: Leaves lie anywhere in megabytes, so each is asked for this many cells before its turn.
_AHEAD = 8
_IS_WEIGHT = (np.arange(VOTE_VALUES) % 4 == 3).astype(np.int32)


@kernel
def sparse_parts(reached: I32, leaf_parts: U8, shares: U8, parts: F32) -> None:
    unit = np.float32(1 / (255 * len(reached)))
    for i in range(len(parts)):
        for part in range(PART_COUNT):
            parts[i, part] = 0
        left = 255 * len(reached)
        for tree in range(len(reached)):
            coming = reached[tree, np.uint32(min(i + _AHEAD, len(parts) - 1))] * shares.shape[1]
            prefetch(leaf_parts, coming)
            prefetch(shares, coming)
            leaf = np.uint32(reached[tree, i])
            for slot in range(shares.shape[1]):
                part, share = leaf_parts[leaf, slot], shares[leaf, slot]
                parts[i, part] += np.float32(share) * unit
                left -= np.int64(share) * (part > 0)
        parts[i, 0] = left / (255 * len(reached))


@kernel
def patch_parts(cell_mm: U16, slots: I32, cells: I32, reached: I32, patches: U8, step_cell_mm: int, parts: F32) -> None:
    """`slots` has the grid's shape and holds each cell's column of `reached`, or -1. A step is step_cell_mm / z."""
    height, width = slots.shape
    side = patches.shape[1]
    counts = np.empty(PART_COUNT, np.int32)
    for i in range(len(cells)):
        y, x = divmod(cells[i], width)
        own_mm = np.int64(cell_mm[cells[i]])
        step, total = max((step_cell_mm + own_mm // 2) // own_mm, 1), 0
        counts.fill(0)
        for down in range(side):
            for across in range(side):
                row, column = y - (down - side // 2) * step, x - (across - side // 2) * step
                if 0 <= row < height and 0 <= column < width:
                    slot = slots[row, column]
                    if slot >= 0 and abs(cell_mm[row * width + column] - own_mm) <= PATCH_GAP_MM:
                        for tree in range(len(reached)):
                            counts[patches[np.uint32(reached[tree, slot]), down, across]] += 1
                        total += len(reached)
        for part in range(PART_COUNT):
            parts[i, part] = counts[part] / total


@kernel
def sparse_votes(reached: I32, joints: U8, offsets: I8, weights: U8, votes: F32) -> None:
    """A cell's row is cleared, summed and divided while it is in the L1 cache."""
    unit, slots = np.float32(1 / (255 * 255 * len(reached))), joints.shape[1]
    for i in range(len(votes)):
        for joint in range(JOINT_COUNT):
            for axis in range(4):
                votes[i, joint, axis] = 0
        for tree in range(len(reached)):
            coming = reached[tree, np.uint32(min(i + _AHEAD, len(votes) - 1))] * slots
            prefetch(joints, coming)
            prefetch(weights, coming)
            prefetch(offsets, 3 * coming)
            leaf = np.uint32(reached[tree, i])
            for slot in range(slots):
                joint, weight = joints[leaf, slot], np.float32(weights[leaf, slot]) ** 2 * unit
                for axis in range(3):
                    votes[i, joint, axis] += np.float32(offsets[leaf, slot, axis]) * (weight * np.float32(VOTE_UNIT_M))
                votes[i, joint, 3] += weight
        for at in range(0, VOTE_VALUES, 16):
            divide_by_weights(votes, i * VOTE_VALUES + at)


@inlined
def _add_leaf(
    channels: U8,
    cell: Whole,
    leaf: int,
    share: np.float32,
    x: F32,
    shares: F32,
    models: F32,
    i: int,
    parts: F32,
    votes: F32,
) -> None:
    """`models` is (leaves, channels + 1, 80), the bias last, so a leaf's votes are one product held in registers."""
    for channel in range(channels.shape[1]):
        x[channel] = np.float32(channels[cell, channel]) * (share * np.float32(1 / 255))
    x[channels.shape[1]] = share
    add_product(votes, i, x, models, leaf, models.shape[1], VOTE_VALUES)
    x[0] = share
    add_product(parts, i, x, shares, leaf, shares.shape[1], PART_COUNT)


@inlined
def _clear(parts: F32, votes: F32, i: int) -> None:
    for part in range(PART_COUNT):
        parts[i, part] = 0
    for joint in range(JOINT_COUNT):
        for axis in range(4):
            votes[i, joint, axis] = 0


@inlined
def _finish_votes(rows: F32, i: int) -> None:
    """Every value goes through the sigmoid, which is quicker in vectors than picking out the weights."""
    for k in range(rows.shape[1]):
        rows[i, k] = sigmoid(rows[i, k]) if _IS_WEIGHT[k] else rows[i, k]


@kernel
def crisp_channel_leaves(
    channels: U8, cells: I32, reached: I32, shares: F32, models: F32, parts: F32, votes: F32
) -> None:
    """`shares` is (leaves, 1, 32), each leaf's distribution; or has no rows where `add_softmax_parts` gives them."""
    x = np.empty(channels.shape[1] + 1, np.float32)
    rows = votes.reshape(-1, VOTE_VALUES)
    for i in range(len(cells)):
        _clear(parts, votes, i)
        for tree in range(len(reached)):
            share = np.float32(1 / len(reached))
            _add_leaf(channels, np.uint32(cells[i]), reached[tree, i], share, x, shares, models, i, parts, votes)
        _finish_votes(rows, i)


@kernel
def add_softmax_parts(channels: U8, cells: I32, reached: I32, models: F32, parts: F32) -> None:
    """`models` is (leaves, channels + 1, 32), the bias last."""
    x, logits = np.ones(channels.shape[1] + 1, np.float32), np.empty(PART_COUNT, np.float32)
    for i in range(len(cells)):
        for channel in range(channels.shape[1]):
            x[channel] = np.float32(channels[np.uint32(cells[i]), channel]) * np.float32(1 / 255)
        for tree in range(len(reached)):
            logits.fill(0)
            add_product(logits, 0, x, models, reached[tree, i], len(x), PART_COUNT)
            top, total = logits[0], np.float32(0)
            for part in range(PART_COUNT):
                top = max(top, logits[part])
            for part in range(len(logits)):
                logits[part] = exp(logits[part] - top)
                total += logits[part]
            for part in range(len(logits)):
                parts[i, part] += logits[part] / (total * np.float32(len(reached)))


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
    """Each tree is opened breadth first, and a branch is dropped as soon as its reach falls below `min_reach`."""
    x = np.empty(channels.shape[1] + 1, np.float32)
    queue, reach = np.empty(len(links) + 1, np.int32), np.empty(len(links) + 1, np.float32)
    rows = votes.reshape(-1, VOTE_VALUES)
    for i in range(len(cells)):
        _clear(parts, votes, i)
        cell = np.uint32(cells[i])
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
                    share = reach[k] / (total * np.float32(trees))
                    _add_leaf(channels, cell, ~queue[k], share, x, shares, models, i, parts, votes)
        _finish_votes(rows, i)
