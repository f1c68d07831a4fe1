"""Bodies without flesh, which are quick to pose and need no mesh, and where their joints go."""

import numpy as np

from bodyforest_kernels.jit import kernel
from bodyforest_training.synthesis import rig
from bodyforest_training.synthesis.bodies import JOINT_BONES, Body
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array

# The means of the synthesiser's adults at a stature of 1.75 m. Limbs are the left ones.
_TRUNK_OFFSETS_M = (
    (0, 0, 0),
    (0, 0.098, -0.029),
    (0, 0.154, 0.012),
    (0, 0.13, -0.01),
    (0, 0.19, 0.038),
    (0, 0.1, 0.03),
)
_ARM_OFFSETS_M = ((0.024, 0.112, 0.051), (0.157, -0.022, 0), (0.288, 0, 0), (0.248, 0, 0), (0.093, 0, 0))
_LEG_OFFSETS_M = ((0.095, 0, 0), (0, -0.402, 0), (0, -0.445, 0), (0.012, -0.053, 0.142))
_JOINTS_ON_BONES_M = {
    1: (0, 0.023, 0.06),
    2: (0, 0.166, 0.042),
    3: (0, 0.042, 0.015),
    7: (0.06, 0, 0),
    15: (-0.06, 0, 0),
}
_VOLUMES = (
    (rig.PELVIS, 0, 0, 0.022, 0.187, 0.15, 0.121),
    (rig.LOWER_BACK, 0, 0, 0.059, 0.167, 0.15, 0.118),
    (rig.SPINE, 0, 0, 0.06, 0.147, 0.15, 0.105),
    (rig.CHEST, 0, 0, 0.065, 0.16, 0.15, 0.117),
    (rig.HEAD, 0, 0.042, 0.015, 0.086, 0.115, 0.104),
)
#: How far above the floor each joint rests. Arms carry no weight.
_FLESH_M = np.array([0.11, 0.11, 0.07, 0.1, *2 * (0.05, -9, -9, -9, 0.08, 0.055, 0.07, 0.025)])
_GRIP_M = 0.02  # a joint this much higher than the lowest holds its place about a third as firmly


def draw_skeleton(dice: Dice) -> Body:
    """A child or an adult, with trunk, shoulders, arms and legs each of a length of their own."""
    scale, u = dice.mostly((0.85, 1.12), (0.55, 1.2), 0.7), dice.uniform
    arm = np.array(_ARM_OFFSETS_M) * u(0.9, 1.1) * [[1], [u(0.85, 1.25)], [u(0.92, 1.08)], [u(0.92, 1.08)], [1]]
    leg = np.array(_LEG_OFFSETS_M) * u(0.85, 1.08) * [[u(0.85, 1.2)], [u(0.92, 1.08)], [u(0.92, 1.08)], [1]]
    limbs = np.concatenate([arm, leg])
    offsets_m = scale * np.concatenate([np.array(_TRUNK_OFFSETS_M) * u(0.9, 1.1), limbs, limbs * (-1, 1, 1)])
    heads_m = offsets_m.copy()
    for bone in range(1, rig.BONES):
        heads_m[bone] += heads_m[rig.BONE_PARENTS[bone]]
    joints_m, unbind = heads_m[JOINT_BONES], np.tile(np.eye(4), (rig.BONES, 1, 1))
    for joint, offset_m in _JOINTS_ON_BONES_M.items():
        joints_m[joint] += scale * np.array(offset_m)
    unbind[:, :3, 3] = -heads_m
    volumes = np.array(_VOLUMES) * (1, *6 * [scale])
    return Body(np.empty((0, 3)), joints_m, unbind, offsets_m, volumes, scale, child=scale < 0.8)


@kernel
def _articulate_all(poses: Array, offsets_m: Array, volumes: Array, on_bones_m: Array) -> Array:
    joints_m = np.zeros((len(poses), len(JOINT_BONES), 3))
    for frame in range(len(poses)):
        bones = rig.articulate(poses[frame], offsets_m, volumes)
        for joint in range(len(JOINT_BONES)):
            for row in range(3):
                for column in range(4):
                    joints_m[frame, joint, row] += bones[JOINT_BONES[joint], row, column] * on_bones_m[joint, column]
    return joints_m


def world_joints(body: Body, poses: Array, lifts_m: Array) -> Array:
    """The (frames, 20, 3) joints of a body that is `lifts_m` above the floor, and whose lowest joints do not slide."""
    on_bones_m = np.einsum("jik,jk->ji", body.unbind[JOINT_BONES], np.insert(body.joints_m, 3, 1, axis=1))
    joints_m = _articulate_all(poses, body.offsets_m, body.volumes, on_bones_m)
    heights_m = joints_m[..., 1] - _FLESH_M * body.scale
    lowest_m = heights_m.min(axis=1)
    grips = np.exp((lowest_m[:, None] - heights_m)[1:] / _GRIP_M)
    slides_m = np.einsum("fj,fjk->fk", grips / grips.sum(axis=1, keepdims=True), np.diff(joints_m, axis=0))
    places_m = np.concatenate([np.zeros((1, 3)), -slides_m.cumsum(axis=0)])
    places_m[:, 1] = lifts_m - lowest_m
    return np.asarray(joints_m + places_m[:, None])
