"""Leaves laid out for the device, and the launches that make Evidence."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.cuda.batch import APART_BYTES
from bodyforest_kernels.cuda.defines import kernel, padded_counts, schema_defines
from bodyforest_kernels.cuda.device import WARP, DeviceArray, Launch, Memory, blocks_for
from bodyforest_kernels.cuda.image import Features
from bodyforest_kernels.cuda.walk import pack_splits, walk
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.structures import ChannelLeaves, Head, LinearSplits, PatchLeaves, SparseLeaves
from bodyforest_kernels.structures.leaves import NO_LABEL_LOGIT
from bodyforest_protocol import Schema

_THREADS = 256


class GridEvidence(NamedTuple):
    """Evidence with a row for every cell of the grid. Only the rows of living cells are written."""

    parts: DeviceArray
    votes: DeviceArray


def _pack_sparse(leaves: SparseLeaves | PatchLeaves) -> tuple[NDArray[Any], ...]:
    votes = leaves.votes
    slots = np.zeros((*votes.joints.shape, 8), np.uint8)
    slots[..., :3], slots[..., 3], slots[..., 4] = votes.offsets.view(np.uint8), votes.weights, votes.joints
    return slots, leaves.patches if isinstance(leaves, PatchLeaves) else np.stack([leaves.parts, leaves.shares], 2)


def _pack_channels(leaves: ChannelLeaves) -> tuple[NDArray[Any], ...]:
    """Padded as `padded_counts` says."""
    (count, rows, labels), channels = leaves.part_weights.shape, leaves.vote_weights.shape[1]
    more_labels, more_votes = (0, -labels % WARP), (0, 0 if leaves.vote_bias.size else 4)
    logits = np.pad(leaves.part_logits, [(0, 0), more_labels], constant_values=NO_LABEL_LOGIT)
    parts = np.pad(leaves.part_weights, [(0, 0), (0, 0), more_labels]).reshape(count, rows // 8, 8, logits.shape[1])
    votes = np.pad(leaves.vote_weights, [(0, 0), (0, 0), more_votes]).reshape(count, channels // 2, 2, -1, 4)
    return logits, parts.swapaxes(2, 3), np.pad(leaves.vote_bias, [(0, 0), more_votes]), votes.swapaxes(2, 3)


def _pack_scales(splits: LinearSplits) -> tuple[NDArray[Any], ...]:
    return (splits.scales,)


def run_head(memory: Memory, features: Features, head: Head, schema: Schema) -> tuple[list[Launch], GridEvidence]:
    cells, leaves, trees = int(features.alive.size), head.leaves, head.trees.count
    parts, joints = padded_counts(schema)
    evidence = GridEvidence(memory.empty((cells, parts), np.float32), memory.empty((cells, joints, 4), np.float32))

    def launch(file: str, name: str, defines: dict[str, int], *arguments: object) -> Launch:
        batched = [APART_BYTES] if isinstance(leaves, ChannelLeaves) else []  # a look has no other leaves
        compiled = kernel(file, name, THREADS=_THREADS, **defines, **schema_defines(schema))
        return Launch(compiled, (blocks_for(cells, _THREADS // WARP),), (_THREADS,), (*arguments, *evidence, *batched))

    if isinstance(leaves, ChannelLeaves):
        defines = {"CHANNELS": leaves.vote_weights.shape[1], "PART_ROWS": leaves.part_weights.shape[1]}
        common = cells, features.alive, features.channels, trees, *memory.constants(leaves, _pack_channels)
        if head.min_reach is None:
            routing, reached = walk(memory, features, head)
            return [routing, launch("channel_leaves.cu", "crisp_leaves", defines, *common, reached)], evidence
        assert isinstance(head.splits, LinearSplits)
        splits = *memory.constants(head, pack_splits), *memory.constants(head.splits, _pack_scales)
        return [launch("channel_leaves.cu", "soft_leaves", defines, *common, *splits, float(head.min_reach))], evidence

    routing, reached = walk(memory, features, head)
    defines = {"TREES": trees, "VOTE_SLOTS": leaves.votes.joints.shape[1]}
    common = features.alive, reached, *memory.constants(leaves, _pack_sparse)
    if isinstance(leaves, PatchLeaves):
        defines["PATCH_SIDE"] = leaves.patches.shape[1]
        step_cells_mm = leaves.step_mm * features.focal_px // CELL_PX
        reading = launch("patch_leaves.cu", "patch_leaves", defines, *features.work_arguments, *common, step_cells_mm)
    else:
        defines["PART_SLOTS"] = leaves.parts.shape[1]
        reading = launch("sparse_leaves.cu", "sparse_leaves", defines, cells, *common)
    return [routing, reading], evidence
