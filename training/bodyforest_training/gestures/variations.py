"""How another person, on another day, might have made a take."""

import numpy as np

from bodyforest.gestures.snapshots import FIRST_HAND, UP
from bodyforest.tracking.state import JOINT_COUNT, LEFT_SHOULDER, RIGHT_SHOULDER
from bodyforest_training.gestures.noise import ALONG_LIMB, ARMS, Random, drift, resampled, shake, small_turn
from bodyforest_training.gestures.takes import Take
from bodyforest_training.synthesis.geometry import Array

K = {"pace": 0.18, "warp": 0.25, "size": 0.15, "turn": 0.12, "wander": 0.03, "shake": 1.0, "tilt": 0.08}


def repaced(take: Take, ticks: int, end: int, random: Random) -> tuple[Array, int]:
    """`ticks` snapshots at an uneven pace, whose movement is over at the tick `end`; and how many come before it."""
    places = np.exp(random.normal(0, K["pace"]) + K["warp"] * drift(random, ticks, 5)[:, 0, 0]).cumsum()
    places += take.end - places[end]
    return resampled(take.snapshots, places), int(np.searchsorted(places, take.start))


def reshape(rows: Array, random: Random) -> None:
    """Make the movement larger or smaller along each axis, and move each arm a little elsewhere. In place."""
    joints_m, count = rows[:, :JOINT_COUNT], len(rows)
    growth = np.expm1(K["size"] * (random.normal(0, 0.5) + random.normal(0, 1, 3))).astype(np.float32)
    joints_m += (joints_m - joints_m[0]) * (growth / 2)
    for arm, shoulder in zip(ARMS, (LEFT_SHOULDER, RIGHT_SHOULDER), strict=True):
        arm_m = joints_m[:, arm] - joints_m[:, shoulder, None]
        efforts = np.minimum(np.linalg.norm(arm_m[:, 1] - arm_m[0, 1], axis=1) / 0.4 + 0.3, 1)[:, None, None]
        changed_m = (arm_m.reshape(-1, 3) @ small_turn(random, K["turn"])).reshape(arm_m.shape)
        changed_m += ALONG_LIMB * K["wander"] * drift(random, count, 8)[:, :1]
        changed_m += (changed_m - (changed_m * efforts).sum(axis=0) / efforts.sum()) * growth * efforts
        joints_m[:, arm] += (changed_m - arm_m) * efforts
    shake(joints_m, random, K["shake"] * random.uniform(0.2, 1))
    rows[:, UP] = rows[:, UP] @ small_turn(random, K["tilt"])
    if random.random() < 0.3:
        start = random.integers(count)
        rows[start : start + random.integers(1, 6), FIRST_HAND:] = 0
