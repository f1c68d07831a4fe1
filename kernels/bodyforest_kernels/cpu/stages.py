"""A model's stages, laid out once for the kernels and then run on any number of frames."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bodyforest_kernels.arrays import F32, I32, U8, U16
from bodyforest_kernels.cpu import channel_leaves, leaves, walk
from bodyforest_kernels.cpu.vectors import LANES, Width, aligned, width_for
from bodyforest_kernels.structures import ChannelLeaves, Gate, Head, LinearSplits, SparseLeaves, ThresholdSplits
from bodyforest_kernels.structures.leaves import NO_LABEL_LOGIT
from bodyforest_kernels.structures.stages import Stage
from bodyforest_kernels.structures.trees import MlpSplits, ProbeSplits, pack_nodes

#: Enough for the stages of every shipped model, which all trackers then share.
_CACHED_STAGES = 32


class Image(NamedTuple):
    """What the stages read of one frame."""

    work: U16  # flat, with FAR_MM at its end
    width: int  # of the work image
    focal_px: int
    channels: U8  # (cells of the grid, channels)


@lru_cache(_CACHED_STAGES)
def _packed(stage: Stage) -> I32:
    if isinstance(stage.splits, MlpSplits):
        return walk.pack_mlps(stage.splits)
    assert isinstance(stage.splits, ThresholdSplits)
    return pack_nodes(stage.trees, stage.splits)


def _widths(of: ChannelLeaves) -> tuple[Width, Width]:
    return width_for(of.vote_bias.shape[1]), width_for(of.part_logits.shape[1])


def _padded(values: F32, filling: float = 0.0) -> F32:
    """With a last axis that is a whole number of vectors long."""
    spare = len(width_for(values.shape[-1])) * LANES - values.shape[-1]
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)], constant_values=filling)


def _vote_models(of: ChannelLeaves) -> F32:
    return _padded(np.concatenate([of.vote_bias[:, None], of.vote_weights], axis=1, dtype=np.float32))


@lru_cache(_CACHED_STAGES)
def _crisp_models(of: ChannelLeaves) -> tuple[F32, tuple[Width, Width]]:
    """Votes and parts side by side. Leaves without part weights have zeros there."""
    votes, logits = _vote_models(of), _padded(of.part_logits, NO_LABEL_LOGIT)
    parts = np.zeros((*votes.shape[:2], logits.shape[1]), np.float32)
    _, rows, labels = of.part_weights.shape
    parts[:, 0], parts[:, 1 : 1 + rows, :labels] = logits, of.part_weights
    return aligned(np.concatenate([votes, parts], axis=2)), _widths(of)


@lru_cache(_CACHED_STAGES)
def _soft_forest(head: Head) -> channel_leaves.SoftForest:
    trees, splits, held = head.trees, head.splits, head.leaves
    assert isinstance(held, ChannelLeaves) and isinstance(splits, LinearSplits) and head.min_reach is not None
    odds = np.exp(held.part_logits - held.part_logits.max(1, keepdims=True))
    shares = aligned(_padded(np.divide(odds, odds.sum(1, keepdims=True), dtype=np.float32)))
    routing = trees.count, trees.links, splits.weights, splits.bias, splits.scales, float(head.min_reach)
    return channel_leaves.SoftForest(*routing, shares, aligned(_vote_models(held)), _widths(held))


def _probing(image: Image, splits: ProbeSplits) -> tuple[U16, int, int, int]:
    return image.work, image.width, splits.scale_mm(image.focal_px), splits.reach_mm


def reach_leaves(image: Image, cells: I32, stage: Stage) -> I32:
    """The leaf that each cell reaches in each tree, shaped (trees, cells)."""
    trees, splits = stage.trees, stage.splits
    reached = np.empty((trees.count, len(cells)), np.int32)
    if isinstance(splits, LinearSplits):
        walk.walk_linear(image.channels, cells, trees.count, trees.links, splits.weights, splits.bias, reached)
        return reached
    common = *_probing(image, splits), cells, trees.count
    if isinstance(splits, ThresholdSplits):
        walk.walk_thresholds(*common, _packed(stage), reached)
    else:
        walk.walk_mlps(*common, trees.links, _packed(stage), reached)
    return reached


def pass_gate(image: Image, cells: I32, gate: Gate) -> I32:
    """The cells that pass, moved to the front of `cells`."""
    rule = gate.presence, gate.keep_from
    if isinstance(gate.splits, ThresholdSplits):
        probing = _probing(image, gate.splits)
        return cells[: walk.pass_thresholds(*probing, cells, gate.trees.count, _packed(gate), *rule)]
    return cells[: walk.keep_present(cells, gate.trees.count, reach_leaves(image, cells, gate), *rule)]


def run_head(image: Image, cells: I32, head: Head, parts: F32, votes: F32) -> I32:
    """Fill the cells' Evidence, and return what `reach_leaves` gives, which has no rows where routing is soft.

    Patches need every cell's leaves, so their parts are left for `leaves.patch_parts`.
    """
    held = head.leaves
    if head.min_reach is not None:
        channel_leaves.soft_channel_leaves(image.channels, cells, _soft_forest(head), parts, votes)
        return np.empty((0, len(cells)), np.int32)
    reached = reach_leaves(image, cells, head)
    if isinstance(held, ChannelLeaves):
        channel_leaves.crisp_channel_leaves(image.channels, cells, reached, *_crisp_models(held), parts, votes)
    else:
        slots = held.votes.joints, held.votes.offsets, held.votes.weights
        leaves.sparse_votes(reached, *slots, width_for(4 * votes.shape[1]), votes)
        if isinstance(held, SparseLeaves):
            leaves.sparse_parts(reached, held.parts, held.shares, parts)
    return reached
