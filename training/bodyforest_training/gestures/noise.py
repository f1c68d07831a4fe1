"""What a tracker makes of true joints: their snapshots, with errors of the kinds and sizes that ours was seen to make.

On rendered rooms from any side, its wrists are 6 cm off in the median frame and 25 cm in one frame of twenty.
"""

import math
from functools import cache

import cv2
import numpy as np
from scipy.signal import lfilter

from bodyforest.gestures.snapshots import FACTS, ROWS, UP
from bodyforest.tracking.state import HEAD, JOINT_COUNT, MIRRORED, NECK, PELVIS, joint_indices
from bodyforest_training.synthesis.geometry import Array

Random = np.random.Generator
ARMS = joint_indices("elbow", "wrist", "hand").reshape(2, 3)
#: How much of an error at a limb's wrist or ankle each of its three joints shares.
ALONG_LIMB = np.array([[0.45], [1.0], [1.1]], np.float32)
_LEGS, _SHOULDERS = joint_indices("knee", "ankle", "foot").reshape(2, 3), joint_indices("shoulder")
#: Each joint's error beside the trunk's.
_LOOSENESS = np.array([1, 1, 1, 1.2, *2 * (1, 1.4, 1.6, 1.6, 0.8, 1.4, 1.6, 1.6)], np.float32)[:, None]
_STOCK_TICKS = 20_000


@cache
def _stock(ticks: float) -> Array:
    kept, white = math.exp(-1 / ticks), np.random.default_rng(0).standard_normal((_STOCK_TICKS, JOINT_COUNT, 3))
    return np.asarray(lfilter([math.sqrt(1 - kept * kept)], [1, -kept], white, axis=0), np.float32)


def drift(random: Random, count: int, ticks: float) -> Array:
    """(count, 20, 3) noise with a spread of 1 that forgets in this many ticks. It is cut from a stock, for speed."""
    start = random.integers(200, _STOCK_TICKS - count)
    return _stock(ticks)[start : start + count]


def small_turn(random: Random, spread: float) -> Array:
    """A rotation matrix."""
    return np.asarray(cv2.Rodrigues(random.normal(0, spread, 3))[0], np.float32)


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
    errors_m = (drift(random, count, 8) + 0.5 * drift(random, count, 0.1)) * (0.008 * strength)
    errors_m += 0.011 * drift(random, 1, 0.1)
    joints_m += errors_m * _LOOSENESS
    for _ in range(random.poisson(count / 130 * np.mean(strength))):
        limbs, side, ticks = ARMS if random.random() < 0.7 else _LEGS, random.integers(2), _stretch(random, count, 6)
        own = joints_m[ticks, limbs[side]]
        match random.integers(4):
            case 0:  # taken for the other one
                wrong = joints_m[ticks, limbs[1 - side]]
            case 1:  # left behind
                wrong = own[:1]
            case 2 if limbs is ARMS:  # let down
                wrong = own * (1, 0, 1) + joints_m[ticks, PELVIS][:, None] * (0, 1, 0)
            case _:
                wrong = own + random.normal(0, 0.14, 3)
        joints_m[ticks, limbs[side]] = own + ALONG_LIMB * random.uniform(0.4, 1) * (wrong - own)


def _hide_limbs(joints_m: Array, random: Random) -> None:
    """A limb behind the body is guessed, and wanders. Crossed forearms are partly taken for each other."""
    count = len(joints_m)
    for limb in (*ARMS, *_LEGS):
        if random.random() < 0.2:
            doubts = (drift(random, count, 20)[:, :1, :1] + 0.7).clip(0, 1.5) * random.uniform(0.03, 0.11)
            joints_m[:, limb] += ALONG_LIMB * doubts * drift(random, count, 5)[:, :1]
    if random.random() < 0.4:
        apart_m = joints_m[:, ARMS[0, 1:]] - joints_m[:, ARMS[1, 1:]]
        is_crossed = (apart_m[:, 0] * (joints_m[:, _SHOULDERS[0]] - joints_m[:, _SHOULDERS[1]])).sum(axis=1) < 0
        shares = is_crossed[:, None, None] * (random.uniform(0.2, 0.8) + 0.2 * drift(random, count, 5)[:, :1, :1])
        joints_m[:, ARMS[0, 1:]] -= shares * apart_m
        joints_m[:, ARMS[1, 1:]] += shares * apart_m


def _lose_frames(joints_m: Array, random: Random) -> Array:
    """Lag, a slow camera, and moments of being lost, in which the last joints are held."""
    count, lag = len(joints_m), random.uniform(0, 0.4)
    joints_m = resampled(joints_m, np.arange(count) - lag)
    if random.random() < 0.1:
        joints_m[1:-1:2] = (joints_m[:-2:2] + joints_m[2::2]) / 2
    if random.random() < 0.15:
        ticks = _stretch(random, count, 10)
        joints_m[ticks] = joints_m[ticks.start]
    drops_m = -np.diff(joints_m[:, HEAD, 1])
    if drops_m.max() > 0.08 and random.random() < 0.35:  # people who drop are often lost on the way down
        start = min(max(int(drops_m.argmax() + random.integers(-1, 4)), 0), count - 1)
        joints_m[start : start + random.integers(3, 23)] = joints_m[start]
    return joints_m


def tracked(joints_m: Array, random: Random) -> Array:
    """The snapshots of true (ticks, 20, 3) joints, which have y up and the floor at 0."""
    count, joints_m = len(joints_m), joints_m.astype(np.float32)
    trunks_m = joints_m[:, NECK] - joints_m[:, PELVIS]
    is_level = 1 - np.abs(trunks_m[:, 1] / np.linalg.norm(trunks_m, axis=1))  # lying people are tracked worse
    strength = math.exp(random.normal(0, 0.55)) * (1 + random.uniform(0, 5) * is_level**2)
    strength[:3] *= 2
    joints_m[:, HEAD] += random.normal(0, 0.02, 3)
    _hide_limbs(joints_m, random)
    shake(joints_m, random, strength[:, None, None])
    if random.random() < 0.03 + 0.5 * is_level.max() ** 4:  # front and back are mistaken
        start = int((random.random(count) * (is_level**4 + 0.05)).argmax())
        ticks = slice(start, start + random.integers(1, 20))
        joints_m[ticks] = joints_m[ticks, MIRRORED]
    if random.random() < 0.1:  # the camera moves
        joints_m += (0.02 * drift(random, count, 20)[:, :1] * (1, 0.1, 1)).cumsum(axis=0)

    rows = np.zeros((count, ROWS, 3), np.float32)
    rows[:, :JOINT_COUNT] = _lose_frames(joints_m, random)
    has_floor = random.random() < 0.55
    rows[:, UP] = up = small_turn(random, 0.025 if has_floor else 0.15)[1]
    rows[:, FACTS] = random.normal(0, 0.03) - up @ (joints_m[0, PELVIS] * (1, 0, 1)), has_floor, 1
    if random.random() < 0.15:
        rows[_stretch(random, count, count), FACTS, 1] = 0
    if random.random() < 0.22:
        rows[slice(None) if random.random() < 0.5 else _stretch(random, count, 40), FACTS, 2] = 0
    return rows
