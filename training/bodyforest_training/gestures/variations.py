"""How another person, on another day, might have made a take."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from bodyforest.gestures.snapshots import FACTS, FIRST_HAND, UP
from bodyforest.tracking.state import JOINT_COUNT, LEFT_SHOULDER, PELVIS, RIGHT_SHOULDER, joint_indices
from bodyforest_training.gestures.noise import Random, drift, resampled, shake
from bodyforest_training.gestures.takes import Take
from bodyforest_training.synthesis.geometry import Array

_ARMS = joint_indices("elbow", "wrist", "hand").reshape(2, 3)
_ALONG_ARM = np.array([[0.5], [1.0], [1.1]], np.float32)
K = dict(pace=0.18, warp=0.25, size=0.15, turn=0.12, wander=0.03, shake=1.0, tilt=0.08)


def repaced(take: Take, ticks: int, end: int, random: Random) -> Array:
    """`ticks` snapshots at an uneven pace, whose movement is over at the tick `end`."""
    places = np.exp(random.normal(0, K["pace"]) + K["warp"] * drift(random, (ticks,), 6)).cumsum()
    return resampled(take.snapshots, places - places[end] + take.end)


def reshape(rows: Array, random: Random) -> None:
    """Make the movement larger or smaller along each axis, and move each arm a little elsewhere. In place."""
    joints_m, count = rows[:, :JOINT_COUNT], len(rows)
    size = math.exp(random.normal(0, K["size"] / 2)) * np.exp(random.normal(0, K["size"], 3))
    moved_m = joints_m - joints_m[0]
    joints_m += (moved_m * (size - 1)).astype(np.float32) * 0.5
    for arm, shoulder in zip(_ARMS, (LEFT_SHOULDER, RIGHT_SHOULDER), strict=True):
        arm_m = joints_m[:, arm] - joints_m[:, shoulder, None]
        effort = np.minimum(np.linalg.norm(arm_m[:, 1] - arm_m[0, 1], axis=1) / 0.4 + 0.3, 1)[:, None, None]
        turned_m = arm_m @ Rotation.from_rotvec(random.normal(0, K["turn"], 3)).as_matrix()
        turned_m += _ALONG_ARM * K["wander"] * drift(random, (count, 1, 3), 12)
        turned_m += (turned_m - (turned_m * effort).sum(axis=0) / effort.sum()) * (size - 1) * effort
        joints_m[:, arm] += (turned_m - arm_m) * effort
    shake(joints_m, random, K["shake"] * random.uniform(0.2, 1))
    rows[:, UP] = rows[:, UP] @ Rotation.from_rotvec(random.normal(0, K["tilt"], 3)).as_matrix()
    if random.random() < 0.3:
        start = random.integers(count)
        rows[start : start + random.integers(1, 6), FIRST_HAND:] = 0
