"""An orientation for every joint, from the fitted positions.

A joint starts from its parent's orientation, swings by the shortest arc until its bone points at its child, and twists
about that bone. The trunk twists to line up with the hips and shoulders, an upper arm or thigh so that the elbow or
knee bends as a hinge. Depth does not show the twist of the other bones, so they have none of their own.
"""

import math
from typing import Any

import numpy as np

from bodyforest.tracking.state import (
    JOINT_COUNT,
    LEFT_HIP,
    LEFT_SHOULDER,
    NECK,
    PARENT,
    PELVIS,
    RIGHT_HIP,
    RIGHT_SHOULDER,
    joint_indices,
)
from bodyforest.tracking.tpose import REST_DIRECTIONS
from bodyforest.tracking.vectors import (
    IDENTITY,
    Array,
    Quaternion,
    Vector,
    about,
    angle_about,
    at,
    between,
    cross,
    dot,
    length,
    product,
    rotated,
    swing,
    turn_at,
    unit,
)
from bodyforest_kernels.jit import helper
from bodyforest_protocol import PARENTS

# The child that each joint's bone points at (up the spine where there are several); -1 at the ends.
_CHILD = np.array([PARENTS.index(joint) if joint in PARENTS else -1 for joint in range(JOINT_COUNT)])
# Where the next bone goes when the joint below bends, in the T-pose: forearms forward, shins back.
_BEND = np.zeros((JOINT_COUNT, 3))
_BEND[joint_indices("shoulder"), 2], _BEND[joint_indices("hip"), 2] = -1.0, 1.0
_STRAIGHT, _BENT = 0.2, 0.5  # sines of the bend between which it begins to show a limb's twist
_TWIST_S = 0.06


@helper
def _twist_rad(track: Any, joint: int, swung: Quaternion, bone: Vector) -> float:
    fitted_m, child = track["fitted_m"], _CHILD[joint]
    if joint <= NECK:
        right, left = (RIGHT_HIP, LEFT_HIP) if joint == PELVIS else (RIGHT_SHOULDER, LEFT_SHOULDER)
        return angle_about(bone, rotated(swung, (1.0, 0.0, 0.0)), between(fitted_m, right, left))
    if _BEND[joint, 2] == 0:
        return 0.0
    next_bone = unit(between(fitted_m, child, _CHILD[child]), bone)
    twist = angle_about(bone, rotated(swung, at(_BEND, joint)), next_bone)
    twist *= min(max((length(cross(bone, next_bone)) - _STRAIGHT) / (_BENT - _STRAIGHT), 0.0), 1.0)
    twist *= min((math.pi - abs(twist)) / 0.7, 1.0)  # a limb that seems to bend backward is not twisted half round
    if track["frames"] > 1:
        twist += (track["twist_rad"][joint] - twist) * math.exp(-track["step_s"] / _TWIST_S)
    track["twist_rad"][joint] = twist
    return twist


@helper
def orient(tracks: Array) -> None:
    """Fill `orientation` of every seen track."""
    for slot in range(len(tracks)):
        track = tracks[slot]
        if track["candidate"] < 0:
            continue
        turns = track["orientation"]
        for joint in range(JOINT_COUNT):
            parent, child = PARENT[joint], _CHILD[joint]
            turn = IDENTITY if parent < 0 else turn_at(turns, parent)
            if child >= 0:
                carried = rotated(turn, at(REST_DIRECTIONS, child))
                bone = unit(between(track["fitted_m"], joint, child), carried)
                turn = product(swing(carried, bone), turn)
                turn = product(about(bone, _twist_rad(track, joint, turn, bone)), turn)
            # q and -q are the same rotation: take the one nearer the last, so that clients can interpolate.
            nearness = turn[3]
            if track["frames"] > 1:
                nearness = turn[3] * turns[joint, 3] + dot((turn[0], turn[1], turn[2]), at(turns, joint))
            for axis in range(4):
                turns[joint, axis] = turn[axis] if nearness >= 0 else -turn[axis]
