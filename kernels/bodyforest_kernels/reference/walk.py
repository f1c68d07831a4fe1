"""Routing cells through trees."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bodyforest_kernels.arrays import F32, I8, I32, U8, U16, Bool
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.reference.image import read
from bodyforest_kernels.structures import Gate, LinearSplits, Splits, ThresholdSplits, Trees
from bodyforest_kernels.structures.trees import MLP_BIAS_UNIT, PROBE_BITS, ProbeSplits


class Features(NamedTuple):
    """What splits may read of one frame."""

    work: U16
    focal_px: int
    channels: U8  # (cells of the grid, channels); there are no channels without a backbone


def probe(features: Features, cells: I32, offsets: I8, splits: ProbeSplits) -> I32:
    """Readings shaped (cells, probes), from offsets shaped (cells, probes, 2)."""
    work = features.work
    rows, columns = (index[:, None] * CELL_PX for index in np.divmod(cells, work.shape[1] // CELL_PX))
    own_mm = work[rows, columns].astype(np.int32)
    scale = splits.scale_mm(features.focal_px) // own_mm
    steps_px = (offsets * scale[..., None] + (1 << PROBE_BITS - 1)) >> PROBE_BITS
    other_mm = read(work, rows + steps_px[..., 1], columns + steps_px[..., 0])
    return np.asarray(np.clip(other_mm - own_mm, -splits.reach_mm, splits.reach_mm))


def goes_right(features: Features, cells: I32, splits: Splits, at: I32) -> Bool:
    """The decision of split at[i] for cells[i]."""
    if isinstance(splits, LinearSplits):
        return np.asarray((splits.weights[at] * features.channels[cells].astype(np.int32)).sum(1) + splits.bias[at] > 0)
    readings = probe(features, cells, splits.probes[at], splits)
    if isinstance(splits, ThresholdSplits):
        return readings[:, 0] - readings[:, 1] > splits.thresholds_mm[at]
    units = (splits.hidden[at] * readings[:, None]).sum(2) + splits.hidden_bias[at].astype(np.int32) * MLP_BIAS_UNIT
    return np.asarray((splits.output[at] * np.maximum(units, 0)).sum(1) + splits.output_bias[at] > 0)


def walk(features: Features, cells: I32, trees: Trees, splits: Splits) -> I32:
    """The leaf that each cell reaches in each tree, shaped (trees, cells)."""
    links = np.repeat(trees.links[: trees.count, None], len(cells), axis=1)
    while (moving := links >= 0).any():
        at = links[moving]
        right = goes_right(features, np.broadcast_to(cells, links.shape)[moving], splits, at)
        links[moving] = trees.links[trees.count + 2 * at + right]
    return ~links


def pass_gate(features: Features, cells: I32, gate: Gate) -> I32:
    presence = gate.presence[walk(features, cells, gate.trees, gate.splits)].sum(0, dtype=np.int32)
    return np.asarray(cells[presence >= gate.keep_from])


def soft_reach(channels: U8, trees: Trees, splits: LinearSplits, min_reach: float) -> F32:
    """The probability of reaching each leaf, shaped (cells, leaves). Each tree's leaves sum to one."""
    right = expit((channels.astype(np.int32) @ splits.weights.T.astype(np.int32) + splits.bias) * splits.scales)
    reach = np.ones((len(channels), len(trees.links)))
    tree_of = np.arange(len(trees.links))
    for split, node in enumerate(np.flatnonzero(trees.links >= 0)):
        left = trees.count + 2 * split
        reach[:, left], reach[:, left + 1] = reach[:, node] * (1 - right[:, split]), reach[:, node] * right[:, split]
        tree_of[left : left + 2] = tree_of[node]
    reach, tree_of = reach[:, trees.links < 0], tree_of[trees.links < 0]
    reach[reach < min_reach] = 0
    return np.asarray(reach / (reach @ np.eye(trees.count)[tree_of])[:, tree_of], np.float32)
