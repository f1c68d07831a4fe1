"""A leaf's votes: the modes of its samples' offsets to the joints (Girshick et al. 2011)."""

import numpy as np

from bodyforest_kernels.arrays import F32, F64, I16, I32
from bodyforest_kernels.cpu.modes import add_point, find_modes
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.jit import kernel
from bodyforest_kernels.search import Batch, Samples
from bodyforest_kernels.structures import SparseVotes
from bodyforest_kernels.structures.leaves import VOTE_UNIT_M
from bodyforest_protocol import MIRRORED_JOINTS, Schema
from bodyforest_training.forests.resources import Resources
from bodyforest_training.forests.store import Planes

_MIRRORED = np.array(MIRRORED_JOINTS, np.int32)
#: The mean shift kernel's radius for a person's joints. Votes for the anchor need only tell people apart.
_RADIUS_M, _ANCHOR_RADIUS_M = 0.15, 0.3
#: The offset to a joint whose place is not given.
_UNKNOWN = -(1 << 15)
_STARTS = 16
#: Samples that miss the mode, added to every leaf, so that a handful that agree is not taken for certainty.
_PRIOR_COUNT = 4
#: How far a joint that few leaves can place is favoured when slots are shared out: 0 not at all, 1 to level them all.
_FAVOUR = 0.75
#: A stored weight is the agreement to this power. This and the next were tuned against joints found in real clips.
_SHARPNESS = 1.3
#: Votes for the anchor fade over this length. Far ones miss by the body's size, and would make a tall person two.
_ANCHOR_FADE_M = 0.6


@kernel
def joint_offsets_mm(planes: Planes, samples: Samples, scale_mm: int) -> I16:
    """Measured as in Evidence, shaped (samples, joints, 3); zero for background."""
    offsets_mm = np.zeros((len(samples), planes.joints_m.shape[2], 3), np.int16)
    joints_m, slopes, columns = planes.joints_m, planes.slopes, planes.labels.shape[2]
    for i in range(len(samples)):
        sample = samples[i]
        image, person, mirrored = sample["image"], sample["label"] >> 8, sample["scale"] < 0
        slope_x, slope_y = slopes[image, sample["column"] // CELL_PX], slopes[image, columns + sample["row"] // CELL_PX]
        across = 1000 * (scale_mm // sample["depth_mm"]) / sample["scale"]  # zoomed, and negative in a mirror
        for joint in range(joints_m.shape[2] if person else 0):
            at = _MIRRORED[joint] if mirrored else joint
            z_m = joints_m[image, person - 1, at, 2]
            if np.isnan(z_m):
                offsets_mm[i, joint] = _UNKNOWN
                continue
            offsets_mm[i, joint, 0] = (joints_m[image, person - 1, at, 0] - slope_x * z_m) * across
            offsets_mm[i, joint, 1] = (joints_m[image, person - 1, at, 1] - slope_y * z_m) * abs(across)
            offsets_mm[i, joint, 2] = z_m * 1000 - sample["depth_mm"]
    return offsets_mm


@kernel
def _find(batch: Batch, offsets_mm: I16, radii_m: F64, first: int, stop: int, modes: F32) -> None:
    starts: I32 = batch.starts
    cloud, drawn = (
        np.empty((4, np.diff(starts[first : stop + 1]).max() + 1), np.float32),
        np.empty((4, _STARTS), np.float32),
    )
    to_m = np.float32(0.001)
    for leaf in range(first, stop):
        for joint in range(len(radii_m)):
            count = 0
            for i in range(starts[leaf], starts[leaf + 1]):
                x, y, z = offsets_mm[i, joint, 0] * to_m, offsets_mm[i, joint, 1] * to_m, offsets_mm[i, joint, 2] * to_m
                is_known = batch.samples[i]["label"] != 0 and offsets_mm[i, joint, 2] != _UNKNOWN
                count = add_point(cloud, count, x, y, z, np.float32(is_known))
            find_modes(cloud, count, radii_m[joint], 0.0, 0.0, drawn, modes[leaf, joint : joint + 1])
            modes[leaf, joint, 3] /= count + _PRIOR_COUNT


def leaf_modes(resources: Resources, batch: Batch, scale_mm: int) -> F32:
    """For each leaf and joint, the likeliest offset in metres and the share of samples that agree with it."""
    offsets_mm = resources.reader.each_sample(joint_offsets_mm, batch.samples, [], scale_mm)
    is_anchor = np.arange(len(resources.schema.joints)) == resources.schema.anchor
    radii_m = np.where(is_anchor, _ANCHOR_RADIUS_M, _RADIUS_M) * resources.schema.size
    modes = np.zeros((batch.nodes, len(radii_m), 4), np.float32)
    resources.threads.over_nodes(
        batch.starts, lambda first, stop: _find(batch, offsets_mm, radii_m, first, stop, modes)
    )
    return modes


def best_votes(modes: F32, slots: int, schema: Schema) -> SparseVotes:
    """The anchor, and the joints that a leaf places best."""
    if not (slots := min(slots, len(schema.joints))):
        nothing = np.empty((len(modes), 0), np.uint8)
        return SparseVotes(nothing, np.empty((len(modes), 0, 3), np.int8), nothing)
    steps = np.rint(modes[..., :3] / VOTE_UNIT_M)
    agreement = np.where(abs(steps).max(2) <= 127, modes[..., 3], 0)
    merit = agreement / (np.quantile(agreement, 1 - (slots - 1) / len(schema.joints), axis=0) + 1e-3) ** _FAVOUR
    merit[:, schema.anchor] = np.inf
    joints = np.argsort(-merit, axis=1, kind="stable")[:, :slots]
    offsets = np.take_along_axis(steps, joints[..., None], axis=1).clip(-127, 127).astype(np.int8)
    weights = np.rint(255 * np.take_along_axis(agreement, joints, axis=1) ** _SHARPNESS)
    anchor = modes[:, schema.anchor]
    nearness = np.exp(-(anchor[:, :3] ** 2).sum(1) / (_ANCHOR_FADE_M * schema.size) ** 2)
    weights[:, 0] = np.ceil(255 * anchor[:, 3] * nearness)  # never 0, or the cell could join nobody
    return SparseVotes(joints.astype(np.uint8), offsets, weights.astype(np.uint8))
