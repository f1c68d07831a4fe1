"""A script: what one person does over some seconds, as key poses, paths of the wrists, and the events in them."""

import math
from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from bodyforest_models.gestures import KNOWN_POSTURES
from bodyforest_training.synthesis import arms, rig
from bodyforest_training.synthesis.bodies import Body
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array, Triple

#: The postures that a pose may rightly be called.
Postures = tuple[str, ...]


class Key(NamedTuple):
    time_s: float
    pose: Array
    heading: float  # radians about the vertical
    lift_m: float  # of its lowest point above the floor
    postures: Postures


class Stroke(NamedTuple):
    """An arm leaves the key poses, takes its wrist along a path, and goes back to them."""

    side: int  # 0 or rig.RIGHT
    times_s: Array
    wrists_m: Array  # (points, 3) as for `arms.reach`: outward, up and forward, at a stature of 1.75 m
    elbow_towards: Triple
    entry_s: tuple[float, float]  # when the arm starts to leave the key poses, and when it has
    exit_s: tuple[float, float]


class Cue(NamedTuple):
    """A gesture. Its event may come from `earliest_s`, and is due once it ends. One that is drawn out stays due."""

    name: str
    earliest_s: float
    end_s: float
    lasts_s: float = 0.0
    is_optional: bool = False  # for a movement that may be called this or nothing


class Script:
    """Written from start to end: each key comes after the last, and `now_s` is that one's time."""

    def __init__(self, body: Body, dice: Dice) -> None:
        self.body, self.dice = body, dice
        self.keys: list[Key] = []
        self.strokes: list[Stroke] = []
        self.cues: list[Cue] = []
        self.now_s, self.heading = 0.0, 0.0

    def key(self, pose: Array, after_s: float, *postures: str, lift_m: float = 0.0, turn_deg: float = 0.0) -> None:
        """Reach a pose. With no postures it may be called any. A turn lasts for the keys that follow."""
        self.now_s += max(after_s, 0.01) if self.keys else 0.0
        self.heading += math.radians(turn_deg)
        self.keys.append(Key(self.now_s, pose, self.heading, lift_m, postures or KNOWN_POSTURES))

    def hold(self, seconds: float, sway: float = 1.0) -> None:
        """Stay about as the last key is."""
        last, steps, dice = self.keys[-1], math.ceil(seconds / 1.2), self.dice
        for _ in range(steps):
            pose = last.pose.copy()
            pose[rig.LOWER_BACK : rig.HEAD + 1] += [sway * dice.gauss(0, angle) for angle in (0.012, 0.025, 0.01)]
            self.key(pose, seconds / steps, *last.postures, lift_m=last.lift_m)

    def perform(self, times_s: Array) -> tuple[Array, Array]:
        """The pose and the lift at each time."""
        key_times_s = np.array([key.time_s for key in self.keys])
        turns = (
            Rotation.from_rotvec(np.concatenate([key.pose for key in self.keys])).as_quat().reshape(-1, rig.BONES, 4)
        )
        headings = Rotation.from_rotvec(np.outer([key.heading for key in self.keys], (0, 1, 0)))
        turns[:, rig.PELVIS] = (headings * Rotation.from_quat(turns[:, rig.PELVIS])).as_quat()
        turns[1:] *= np.where((turns[1:] * turns[:-1]).sum(axis=2, keepdims=True) < 0, -1, 1).cumprod(axis=0)
        turns = _smooth(key_times_s, turns, times_s)
        for stroke in self.strokes:
            self._take_arm(stroke, times_s, turns)
        poses = Rotation.from_quat(turns.reshape(-1, 4)).as_rotvec().reshape(-1, rig.BONES, 3)
        return poses, _smooth(key_times_s, np.array([key.lift_m for key in self.keys]), times_s)

    def postures_at(self, times_s: Array) -> Array:
        """(times, postures): which are right. Between two keys, those of either are."""
        allowed = np.array([[name in key.postures for name in KNOWN_POSTURES] for key in self.keys])
        after = np.searchsorted([key.time_s for key in self.keys], times_s).clip(1, len(allowed) - 1)
        return np.asarray(allowed[after - 1] | allowed[after])

    def _take_arm(self, stroke: Stroke, times_s: Array, turns: Array) -> None:
        shares = np.minimum(np.interp(times_s, stroke.entry_s, (0, 1)), np.interp(times_s, stroke.exit_s, (1, 0)))
        frames = np.flatnonzero(shares)
        if not len(frames):
            return
        wrists_m = _smooth(stroke.times_s, stroke.wrists_m, times_s[frames]) * self.body.scale
        poses, bones = np.zeros((len(frames), rig.BONES, 3)), np.array([rig.UPPER_ARM, rig.FOREARM]) + stroke.side
        for pose, wrist_m in zip(poses, wrists_m, strict=True):
            arms.set_arm(pose, stroke.side, arms.reach(self.body, wrist_m, stroke.elbow_towards))
        own = Rotation.from_rotvec(poses[:, bones].reshape(-1, 3)).as_quat().reshape(-1, 2, 4)
        before, eased = turns[frames[:, None], bones], (shares**2 * (3 - 2 * shares))[frames, None, None]
        own *= np.where((own * before).sum(axis=2, keepdims=True) < 0, -1, 1)
        turns[frames[:, None], bones] = before + eased * (own - before)


def _smooth(known_s: Array, values: Array, times_s: Array) -> Array:
    """Through the values without overshooting, from rest before the first to rest after the last."""
    padded_s = np.concatenate([known_s[:1] - 1, known_s, known_s[-1:] + 1])
    curve = PchipInterpolator(padded_s, np.concatenate([values[:1], values, values[-1:]]))
    return np.asarray(curve(times_s.clip(known_s[0], known_s[-1])))
