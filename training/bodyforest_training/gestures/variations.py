"""How another person, on another day, might have made a take."""

import numpy as np

from bodyforest.gestures.snapshots import FIRST_HAND, UP
from bodyforest.tracking.state import JOINT_COUNT, LEFT_SHOULDER, RIGHT_SHOULDER
from bodyforest_training.gestures.noise import ALONG_LIMB, ARMS, Random, drift, resampled, shake, small_turn
from bodyforest_training.gestures.takes import Take
from bodyforest_training.synthesis.geometry import Array

# Spreads. On the takes of people who were left out, half as much again did worse.
_PACE, _UNEVENNESS, _SIZE = 0.18, 0.25, 0.15  # of logarithms
_ARM_TURN_RAD, _CAMERA_TILT_RAD, _WANDER_M = 0.12, 0.08, 0.03


def repaced(take: Take, ticks: int, end: int, random: Random) -> tuple[Array, int]:
    """`ticks` snapshots at an uneven pace, whose movement is over at the tick `end`; and how many come before it."""
    places = np.exp(random.normal(0, _PACE) + _UNEVENNESS * drift(random, ticks, 5)[:, 0, 0]).cumsum()
    places += take.end - places[end]
    return resampled(take.snapshots, places), int(np.searchsorted(places, take.start))


def reshape(rows: Array, random: Random) -> None:
    """Make the movement larger or smaller along each axis, and move each arm a little elsewhere. In place."""
    joints_m, count = rows[:, :JOINT_COUNT], len(rows)
    growth = np.expm1(_SIZE * (random.normal(0, 0.5) + random.normal(0, 1, 3))).astype(np.float32)
    joints_m += (joints_m - joints_m[0]) * (growth / 2)
    for arm, shoulder in zip(ARMS, (LEFT_SHOULDER, RIGHT_SHOULDER), strict=True):
        arm_m = joints_m[:, arm] - joints_m[:, shoulder, None]
        efforts = np.minimum(np.linalg.norm(arm_m[:, 1] - arm_m[0, 1], axis=1) / 0.4 + 0.3, 1)[:, None, None]
        changed_m = (arm_m.reshape(-1, 3) @ small_turn(random, _ARM_TURN_RAD)).reshape(arm_m.shape)
        changed_m += ALONG_LIMB * _WANDER_M * drift(random, count, 8)[:, :1]
        changed_m += (changed_m - (changed_m * efforts).sum(axis=0) / efforts.sum()) * growth * efforts
        joints_m[:, arm] += (changed_m - arm_m) * efforts
    shake(joints_m, random, random.uniform(0.2, 1))
    rows[:, UP] = rows[:, UP] @ small_turn(random, _CAMERA_TILT_RAD)
    if random.random() < 0.3:
        start = random.integers(count)
        rows[start : start + random.integers(1, 6), FIRST_HAND:] = 0
