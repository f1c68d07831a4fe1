"""What a tracker makes of true joints: their snapshots, with more than the errors that were measured on real clips."""

import math

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from bodyforest.gestures.snapshots import FACTS, ROWS, UP
from bodyforest.tracking.state import HEAD, JOINT_COUNT, MIRRORED, NECK, PELVIS, joint_indices
from bodyforest_training.synthesis.geometry import Array

Random = np.random.Generator
_ARMS = joint_indices("elbow", "wrist", "hand").reshape(2, 3)
_LEGS = joint_indices("knee", "ankle", "foot").reshape(2, 3)
#: Each joint's error beside the trunk's.
_LOOSENESS = np.array([1, 1, 1, 1.2, *2 * (1, 1.4, 1.6, 1.6, 0.8, 1.4, 1.6, 1.6)])[:, None]


def drift(random: Random, shape: tuple[int, ...], ticks: float) -> Array:
    """Noise with a spread of 1, which forgets along the first axis in this many ticks."""
    kept, white = math.exp(-1 / ticks), random.standard_normal(shape, np.float32)
    white[0] /= math.sqrt(1 - kept * kept)
    return np.asarray(lfilter([math.sqrt(1 - kept * kept)], [1, -kept], white, axis=0), np.float32)


def resampled(values: Array, places: Array) -> Array:
    """At fractional places along the first axis, and held beyond its ends."""
    places = places.clip(0, len(values) - 1)
    below = np.minimum(places.astype(int), len(values) - 2)
    shares = (places - below).astype(np.float32)[:, None, None]
    return np.asarray(values[below] * (1 - shares) + values[below + 1] * shares)


def _stretch(random: Random, count: int, longest: int) -> slice:
    start = int(random.integers(count))
    return slice(start, start + 1 + int(longest * random.random() ** 2))


def shake(joints_m: Array, random: Random, strength: float | Array) -> None:
    """Add steady, slow and quick errors, and moments in which a limb is lost. All are in place."""
    count = len(joints_m)
    errors_m = 0.008 * drift(random, joints_m.shape, 8) + 0.004 * random.standard_normal(joints_m.shape, np.float32)
    errors_m = errors_m * strength + random.normal(0, 0.011, (JOINT_COUNT, 3))
    errors_m[:, _ARMS[:, 2]] += errors_m[:, _ARMS[:, 1]] / 2
    joints_m += errors_m * _LOOSENESS
    for _ in range(random.poisson(count / 130 * np.mean(strength))):
        limbs, side, ticks = _ARMS if random.random() < 0.7 else _LEGS, random.integers(2), _stretch(random, count, 6)
        own, shares = joints_m[ticks, limbs[side]], np.array([[0.4], [1.0], [1.1]]) * random.uniform(0.4, 1)
        match random.integers(4):
            case 0:  # taken for the other one
                wrong = joints_m[ticks, limbs[1 - side]]
            case 1:  # left behind
                wrong = own[:1]
            case 2:  # let down
                wrong = own * (1, 0, 1) + joints_m[ticks, PELVIS][:, None] * (0, 1, 0) if limbs is _ARMS else own[:1]
            case _:
                wrong = own + random.normal(0, 0.14, 3)
        joints_m[ticks, limbs[side]] = own + shares * (wrong - own)


def _lose_frames(joints_m: Array, random: Random) -> Array:
    """Lag, a slow camera, and moments of being hidden."""
    count = len(joints_m)
    kept, lag = np.ones(count, np.bool_), random.uniform(0, 0.4)
    joints_m = joints_m[0] + lfilter([1 - lag], [1, -lag], joints_m - joints_m[0], axis=0)
    if random.random() < 0.1:
        kept[1::2] = False
    if random.random() < 0.2:
        kept[_stretch(random, count, 8)] = False
    kept[[0, -1]] = True
    return resampled(joints_m, np.interp(np.arange(count), np.flatnonzero(kept), np.flatnonzero(kept)))


def tracked(joints_m: Array, random: Random) -> Array:
    """The snapshots of true (ticks, 20, 3) joints, which have y up and the floor at 0."""
    count, joints_m = len(joints_m), joints_m.copy()
    trunks_m = joints_m[:, NECK] - joints_m[:, PELVIS]
    is_level = 1 - np.abs(trunks_m[:, 1] / np.linalg.norm(trunks_m, axis=1))  # lying people are tracked worse
    strength = math.exp(random.normal(0, 0.55)) * (1 + random.uniform(0, 5) * is_level**2)
    strength[:3] *= 2
    joints_m[:, HEAD] += random.normal(0, 0.02, 3)
    shake(joints_m, random, strength[:, None, None])
    if random.random() < 0.03 + 0.5 * is_level.max() ** 4:  # front and back are mistaken
        start = random.choice(count, p=(is_level**4 + 0.01) / (is_level**4 + 0.01).sum())
        ticks = slice(start, start + random.integers(1, 20))
        joints_m[ticks] = joints_m[ticks, MIRRORED]
    if random.random() < 0.1:  # the camera moves
        joints_m += (0.02 * drift(random, (count, 1, 3), 20) * (1, 0.1, 1)).cumsum(axis=0)

    rows = np.zeros((count, ROWS, 3), np.float32)
    rows[:, :JOINT_COUNT] = _lose_frames(joints_m, random)
    has_floor = random.random() < 0.55
    tilt = Rotation.from_rotvec(random.normal(0, 0.025 if has_floor else 0.15, 3)).as_matrix()
    rows[:, UP] = tilt[1]
    rows[:, FACTS] = random.normal(0, 0.03) - tilt[1] @ (joints_m[0, PELVIS] * (1, 0, 1)), has_floor, 1
    if random.random() < 0.15:
        rows[_stretch(random, count, count), FACTS, 1] = 0
    if random.random() < 0.22:
        rows[slice(None) if random.random() < 0.5 else _stretch(random, count, 40), FACTS, 2] = 0
    return rows
