"""Left and right.

From behind or from the side, depth says little about which side is which, and a back end may swap them for a few
frames. A swap that the body could not have made is undone. The track may be the one that is wrong, so it only holds
out for as long as the back end has agreed with it before; then it changes sides itself.
"""

from typing import Any

import numpy as np

from bodyforest.tracking.state import JOINT_COUNT, MIRRORED, joint_indices
from bodyforest.tracking.vectors import Array, at, between, dot, plus, put
from bodyforest_kernels.jit import helper


def _left_joints(*kinds: str) -> list[bool]:
    return [bool(joint in joint_indices(*kinds) and joint < MIRRORED[joint]) for joint in range(JOINT_COUNT)]


_ARMS, _LEGS = _left_joints("elbow", "wrist", "hand"), _left_joints("knee", "ankle", "foot")
# A row for the whole body, the arms alone and the legs alone: the pairs of joints that decide, and those that swap.
_DECIDING = np.array([_left_joints("shoulder", "hip"), _ARMS, _LEGS])
_SWAPPING = np.array([np.arange(JOINT_COUNT) < MIRRORED, _ARMS, _LEGS])
_MAX_CREDIT_S = np.array([1.5, 0.15, 0.15])
_CLEARLY = 0.4  # of `_agreement`
_MAX_STEP_S = 0.3  # in which nobody turns round


@helper
def _agreement(track: Any, group: int) -> tuple[float, float]:
    """From -1 to 1, whether seen pairs lie the way round that was expected; and the confidence in those pairs."""
    along, size, sureness, pairs = 0.0, 0.0, 0.0, 0.0
    for left in range(JOINT_COUNT):
        if _DECIDING[group, left]:
            right = MIRRORED[left]
            seen = between(track["seen_m"], right, left)
            expected = between(track["position_m"], right, left)
            expected = plus(expected, between(track["velocity_m_s"], right, left), track["step_s"])
            weight = min(track["support"][left], track["support"][right])
            along += weight * dot(seen, expected)
            size += weight * ((dot(seen, seen) + dot(expected, expected)) / 2 + 0.01)  # pairs close together say little
            sureness, pairs = sureness + weight, pairs + 1
    return along / (size + 1e-3), sureness / pairs


@helper
def _swap(points: Array, numbers: Array, group: int) -> None:
    for left in range(JOINT_COUNT):
        if _SWAPPING[group, left]:
            right = MIRRORED[left]
            point = at(points, left)
            put(points, left, at(points, right))
            put(points, right, point)
            numbers[left], numbers[right] = numbers[right], numbers[left]


@helper
def keep_sides(tracks: Array) -> None:
    """Make each seen track and its measurement agree on left and right."""
    for slot in range(len(tracks)):
        track = tracks[slot]
        if track["candidate"] < 0:
            continue
        credit_s = track["credit_s"]
        for group in range(len(_MAX_CREDIT_S)):
            if track["frames"] == 1 or track["step_s"] > _MAX_STEP_S:
                credit_s[group] = 0.0
                continue
            agreement, sureness = _agreement(track, group)
            if agreement > _CLEARLY:
                credit_s[group] = min(credit_s[group] + sureness * track["step_s"], _MAX_CREDIT_S[group])
            elif agreement > -_CLEARLY:
                credit_s[group] *= 1 - track["step_s"] / _MAX_STEP_S * sureness  # the track may be losing its way
            elif credit_s[group] > sureness * track["step_s"]:
                credit_s[group] -= sureness * track["step_s"]
                _swap(track["seen_m"], track["support"], group)
            else:
                credit_s[group] = 0.0
                _swap(track["position_m"], track["confidence"], group)
                _swap(track["velocity_m_s"], track["blind_s"], group)
