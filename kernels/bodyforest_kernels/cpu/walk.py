"""Routing cells through trees. Each walk writes leaf numbers to `reached`, shaped (trees, at least the cells).

A walk is a chain of dependent loads, so one cell at a time leaves the processor waiting. These take a block of cells
down a tree together, a level at a time, with no branch that depends on the data: hundreds of loads are then in flight.

The walks that probe depth share their first six arguments: the flat `work` image and its `width`; the splits'
`scale_mm` and `reach_mm`; the `cells` to route; and the number of `trees`.
"""

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.arrays import I8, I32, U8, U16, Whole
from bodyforest_kernels.cpu.vectors import dot_bytes
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_kernels.structures.trees import CHILD_BITS, MAX_MLP_INPUTS, MLP_BIAS_UNIT, PROBE_BITS, MlpSplits

#: Cells that descend together: as many as keep the block's state, 36 bytes a cell, inside the L1 cache.
BLOCK = 1024
#: Loops that calculate run on to a multiple of this, over stale entries, so that none ends in scalar code.
_VECTOR = 32
#: The same for MLPs, whose state is four times as large. Not a power of two, so that its rows share no cache sets.
_MLP_BLOCK = 9 * _VECTOR
_PROBE_WORDS, _UNIT_WORDS = MAX_MLP_INPUTS // 2, 3
_CHILD_MASK = (1 << CHILD_BITS) - 1
_HALF_PIXEL = 1 << PROBE_BITS - 1
_Addresses = NDArray[np.uint32]


@inlined
def probe_px(offset: Whole, scale: Whole) -> np.int32:
    """A probe's offset along one axis in work pixels, where `scale` is `splits.scale_mm(focal_px) // depth_mm`."""
    return np.int32(np.int32(np.int32(offset * scale) + _HALF_PIXEL) >> PROBE_BITS)


@inlined
def probe_address(x: int, y: int, offset_x: int, offset_y: int, scale: int, width: int, height: int) -> np.uint32:
    """Where a probe from work pixel (x, y) lands in the flat work image; one past its end if outside."""
    column, row = np.uint32(x + probe_px(offset_x, scale)), np.uint32(y + probe_px(offset_y, scale))
    inside = (column < np.uint32(width)) & (row < np.uint32(height))
    return np.uint32(row * np.uint32(width) + column) if inside else np.uint32(width * height)


@inlined
def reading(other_mm: int, own_mm: int, reach_mm: int) -> np.int32:
    return min(max(np.int32(np.int32(other_mm) - own_mm), np.int32(-reach_mm)), np.int32(reach_mm))


@inlined
def _byte(word: int, index: int) -> int:
    return int(np.int32(word << (24 - 8 * index)) >> 24)


@inlined
def _address_pairs(
    probes: I32, pixels: I32, scales: I32, lanes: int, width: int, height: int, firsts: _Addresses, seconds: _Addresses
) -> None:
    """Each word of `probes` holds two (x, y) offsets."""
    for i in range(lanes):
        word, x, y, scale = probes[i], pixels[i] & 0xFFFF, pixels[i] >> 16, scales[i]
        firsts[i] = probe_address(x, y, _byte(word, 0), _byte(word, 1), scale, width, height)
        seconds[i] = probe_address(x, y, _byte(word, 2), _byte(word, 3), scale, width, height)


@kernel
def locate(work: U16, width: int, scale_mm: int, cells: I32, places: I32) -> None:
    """Fill the rows of `places` with each cell's work pixel (y << 16 | x), depth and probe scale."""
    for i in range(len(cells)):
        y, x = divmod(np.uint32(cells[i]), np.uint32(width // CELL_PX))
        depth_mm = work[np.uint32((y * width + x) * CELL_PX)]
        places[0, i], places[1, i] = (y << 16 | x) * CELL_PX, depth_mm
        places[2, i] = np.uint32(scale_mm) // np.uint32(depth_mm)


@kernel
def walk_thresholds(
    work: U16, width: int, scale_mm: int, reach_mm: int, cells: I32, trees: int, packed: I32, reached: I32
) -> None:
    """`packed` is from `pack_nodes`.

    A level is four loops. Two only load (nodes, then depths), which scalar code does faster than gather instructions
    and which needs none; two only calculate, all in 32 bits, and vectorise on any processor. Once three eighths of a
    block have reached their leaves, the rest are moved together.
    """
    height = (len(work) - 1) // width
    nodes = packed.reshape(-1).view(np.int64)
    places = np.empty((3, BLOCK), np.int32)
    pixels, depths, scales = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32)
    slots, at = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    probes, rules = np.empty(BLOCK, np.int32), np.empty(BLOCK, np.int32)
    firsts, seconds = np.empty(BLOCK, np.uint32), np.empty(BLOCK, np.uint32)
    for start in range(0, len(cells), BLOCK):
        locate(work, width, scale_mm, cells[start : start + BLOCK], places)
        for tree in range(trees):
            count = min(BLOCK, len(cells) - start)
            for i in range(count):
                pixels[i], depths[i], scales[i] = places[0, i], places[1, i], places[2, i]
            for i in range(count):
                slots[i], at[i] = start + i, tree
            while count:
                lanes = (count + _VECTOR - 1) // _VECTOR * _VECTOR
                for i in range(count):
                    node = nodes[at[i]]
                    probes[i], rules[i] = node, node >> 32
                _address_pairs(probes, pixels, scales, lanes, width, height, firsts, seconds)
                for i in range(count):
                    firsts[i], seconds[i] = work[firsts[i]], work[seconds[i]]
                moving = np.int32(0)
                for i in range(lanes):
                    rule = rules[i]
                    feature = np.int32(
                        reading(firsts[i], depths[i], reach_mm) - reading(seconds[i], depths[i], reach_mm)
                    )
                    at[i] += np.uint32((rule & _CHILD_MASK) + (feature > np.int32(rule >> CHILD_BITS)))
                    moving = np.int32(moving + (((rule & _CHILD_MASK) != 0) & (np.int32(i) < np.int32(count))))
                if 8 * moving <= 5 * count:
                    kept = np.uint64(0)
                    for i in range(count):
                        reached[tree, slots[i]] = probes[i]  # overwritten later unless this is a leaf
                        pixels[kept], depths[kept], scales[kept] = pixels[i], depths[i], scales[i]
                        slots[kept], at[kept] = slots[i], at[i]
                        kept += np.uint64((rules[i] & _CHILD_MASK) != 0)
                    count = int(moving)


@kernel
def pass_thresholds(
    work: U16,
    width: int,
    scale_mm: int,
    reach_mm: int,
    cells: I32,
    trees: int,
    packed: I32,
    presence: U8,
    keep_from: int,
) -> int:
    """`walk_thresholds` and then `keep_present`, but a cell walks no more trees once they cannot change its fate."""
    totals, reached = np.zeros(len(cells), np.int32), np.empty((1, len(cells)), np.int32)
    undecided, slots = np.empty(len(cells), np.int32), np.empty(len(cells), np.uint32)
    one_tree: Whole = np.intp(1)  # a literal would have walk_thresholds compiled twice
    for tree in range(trees):
        hopeful_from, count = keep_from - 255 * (trees - tree), 0
        for i in range(len(cells)):
            undecided[np.uint32(count)], slots[np.uint32(count)] = cells[i], i
            count += (totals[i] >= hopeful_from) & (totals[i] < keep_from)
        # Links are relative, so the nodes from a root onwards are a forest that starts with its tree.
        walk_thresholds(work, width, scale_mm, reach_mm, undecided[:count], one_tree, packed[tree:], reached)
        for i in range(count):
            totals[slots[i]] += presence[np.uint32(reached[0, i])]
    kept = 0
    for i in range(len(cells)):
        cells[np.uint32(kept)] = cells[i]
        kept += totals[i] >= keep_from
    return kept


def pack_mlps(splits: MlpSplits) -> I32:
    """A row of words a split, padded to eight inputs: four of probes; for each unit, two of weights and one with its
    bias above its output weight; and the output's bias."""
    padding, words = MAX_MLP_INPUTS - splits.probes.shape[1], np.int32
    probes = np.pad(splits.probes, ((0, 0), (0, padding), (0, 0))).reshape(-1, 2 * MAX_MLP_INPUTS).view(words)
    weights = np.pad(splits.hidden, ((0, 0), (0, 0), (0, padding))).view(words)
    units = np.dstack([weights, splits.hidden_bias.astype(words) << 16 | splits.output.view(np.uint8)])
    return np.column_stack([probes, *units.transpose(1, 0, 2), splits.output_bias]).copy()


@kernel
def walk_mlps(
    work: U16, width: int, scale_mm: int, reach_mm: int, cells: I32, trees: int, links: I32, packed: I32, reached: I32
) -> None:
    """`packed` is from `pack_mlps`. The block's splits are turned to one row a word, so that a lane is a cell."""
    height = (len(work) - 1) // width
    places, state = np.empty((3, _MLP_BLOCK), np.int32), np.empty((6, _MLP_BLOCK), np.int32)
    pixels, depths, scales, slots, at, totals = state[0], state[1], state[2], state[3], state[4], state[5]
    words, readings = (
        np.empty((packed.shape[1], _MLP_BLOCK), np.int32),
        np.empty((MAX_MLP_INPUTS, _MLP_BLOCK), np.int32),
    )
    firsts, seconds = np.empty(_MLP_BLOCK, np.uint32), np.empty(_MLP_BLOCK, np.uint32)
    for tree in range(trees):
        for start in range(0, len(cells), _MLP_BLOCK):
            locate(work, width, scale_mm, cells[start : start + _MLP_BLOCK], places)
            count = _start_block(links, tree, start, min(_MLP_BLOCK, len(cells) - start), slots, reached)
            for i in range(count):
                pixels[i], depths[i], scales[i], at[i] = places[0, i], places[1, i], places[2, i], links[tree]
            while count:
                lanes = (count + _VECTOR - 1) // _VECTOR * _VECTOR
                for k in range(len(words)):
                    for i in range(count):
                        words[k, i] = packed[np.uint32(at[i]), k]
                for k in range(_PROBE_WORDS):
                    _address_pairs(words[k], pixels, scales, lanes, width, height, firsts, seconds)
                    for i in range(count):
                        readings[2 * k, i], readings[2 * k + 1, i] = work[firsts[i]], work[seconds[i]]
                for i in range(lanes):
                    totals[i] = words[len(words) - 1, i]
                for first in range(_PROBE_WORDS, len(words) - 1, _UNIT_WORDS):
                    low, high, ends = words[first], words[first + 1], words[first + 2]
                    for i in range(lanes):
                        value = np.int32((ends[i] >> 16) * MLP_BIAS_UNIT)
                        for k in range(4):
                            value = np.int32(value + _byte(low[i], k) * reading(readings[k, i], depths[i], reach_mm))
                            value = np.int32(
                                value + _byte(high[i], k) * reading(readings[4 + k, i], depths[i], reach_mm)
                            )
                        totals[i] += np.int32(_byte(ends[i], 0) * max(value, np.int32(0)))
                kept = np.uint64(0)
                for i in range(count):
                    link = links[np.uint32(trees + 2 * at[i] + (totals[i] > 0))]
                    reached[tree, np.uint32(slots[i])] = ~link
                    pixels[kept], depths[kept], scales[kept] = pixels[i], depths[i], scales[i]
                    slots[kept], at[kept] = slots[i], link
                    kept += np.uint64(link >= 0)
                count = int(np.intp(kept))


@inlined
def _start_block(links: I32, tree: int, start: int, count: int, slots: I32, reached: I32) -> int:
    """Put a block of cells at a root. While a cell descends, `reached` holds the complement of its link."""
    for i in range(count):
        slots[i], reached[tree, start + i] = start + i, ~links[tree]
    return count if links[tree] >= 0 else 0


@kernel
def walk_linear(channels: U8, cells: I32, trees: int, links: I32, weights: I8, bias: I32, reached: I32) -> None:
    """Only the splits on a cell's path are computed."""
    slots = np.empty(BLOCK, np.int32)
    for start in range(0, len(cells), BLOCK):
        for tree in range(trees):
            count = _start_block(links, tree, start, min(BLOCK, len(cells) - start), slots, reached)
            while count:
                kept = 0
                for i in range(count):
                    slot = np.uint32(slots[i])
                    split = np.uint32(~reached[tree, slot])
                    total = dot_bytes(channels, cells[slot], weights, split, weights.shape[1]) + bias[split]
                    link = links[np.uint32(trees + 2 * split + (total > 0))]
                    reached[tree, slot], slots[np.uint32(kept)] = ~link, slot
                    kept += link >= 0
                count = kept


@kernel
def keep_present(cells: I32, trees: int, reached: I32, presence: U8, keep_from: int) -> int:
    """Move the cells that pass a gate to the front of `cells`, and return their count."""
    kept = 0
    for i in range(len(cells)):
        total = 0
        for tree in range(trees):
            total += presence[np.uint32(reached[tree, i])]
        cells[np.uint32(kept)] = cells[i]
        kept += total >= keep_from
    return kept
