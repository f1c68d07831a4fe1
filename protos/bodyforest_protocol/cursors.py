"""A steady pointer for each hand, in a box that follows the body."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol.anatomy import JOINTS
from bodyforest_protocol.hand import HAND_SIDES
from bodyforest_protocol.results import Person, Result

Array = NDArray[np.float64]

_PELVIS, _NECK = JOINTS.index("pelvis"), JOINTS.index("neck")
#: (2, 4): each side's shoulder, elbow, wrist and hand.
_ARMS = np.array(
    [[JOINTS.index(f"{side}_{joint}") for joint in ("shoulder", "elbow", "wrist", "hand")] for side in HAND_SIDES]
)

#: The box's width, height and depth in arm lengths. It lies before its side's shoulder, so the arm reaches every corner
#: and hangs well below it.
_SIZE = np.array([1.0, 0.9, 1.0])
_RAISED_Y, _LOWERED_Y = 1.05, 1.25  # a cursor becomes active above the first, and stays so down to the second

_TURN_S = 0.5  # in which the box follows the trunk's turning and the arms' measured length
_FORGET_S = 0.5  # a person who has been away for longer starts afresh
# A one euro filter (Casiez et al., 2012), tuned against jitter and lag on real clips of gestures.
_REST_HZ, _HZ_PER_SPEED, _SPEED_HZ = 0.2, 1.0, 1.0


@dataclass(frozen=True)
class Cursor:
    """Where a hand points on a screen that its owner faces."""

    person_id: int
    side: str  # "left" or "right": the owner's own
    x: float  # from 0 at the owner's left to 1 at their right
    y: float  # from 0 at the top to 1 at the bottom
    reach: float  # from 0 beside the shoulder to 1 with the arm straight ahead
    active: bool  # whether the hand is raised, rather than hanging below its box
    state: str  # the hand's, such as "closed"; "unknown" unless hands are tracked


class Cursors:
    """Follows one stream's results, of which it may miss some. Only a model of the body's joints has cursors."""

    def __init__(self) -> None:
        self._stream_id = ""
        self._by_person: dict[int, _Pointers] = {}

    def update(self, result: Result) -> tuple[Cursor, ...]:
        """The left and the right cursor of each of this result's people."""
        if not result.schema.has_body_joints:
            return ()
        now_s, is_same_stream = result.timestamp, result.stream_id == self._stream_id
        self._stream_id = result.stream_id
        self._by_person = {
            person_id: pointers
            for person_id, pointers in self._by_person.items()
            if is_same_stream and 0 <= now_s - pointers.timestamp <= _FORGET_S
        }
        cursors = []
        for person in result.people:
            if pointers := self._by_person.get(person.id):
                pointers.follow(person, now_s)
            else:
                pointers = self._by_person[person.id] = _Pointers(person, now_s)
            places = pointers.places.clip(0, 1).tolist()
            for side, (x, y, reach), active in zip(HAND_SIDES, places, pointers.active.tolist(), strict=True):
                hand = result.hand_of(person, side)
                cursors.append(Cursor(person.id, side, x, y, reach, active, hand.state if hand else "unknown"))
        return tuple(cursors)


class _Pointers:
    """One person's box, and the smoothed places of both hands in it."""

    def __init__(self, person: Person, timestamp: float) -> None:
        joints_m = person.positions.astype(np.float64)
        self.timestamp = timestamp
        self._trunk_m, self._arm_m = _trunk_m(joints_m), _arm_m(joints_m)
        self.places = self._measured(joints_m)  # (2, 3): x, y and reach, which may lie outside the box
        self._velocities = np.zeros((2, 3))
        self.active = self.places[:, 1] < _RAISED_Y

    def follow(self, person: Person, timestamp: float) -> None:
        if not (step_s := timestamp - self.timestamp):
            return
        joints_m, turned = person.positions.astype(np.float64), -math.expm1(-step_s / _TURN_S)
        self.timestamp = timestamp
        self._trunk_m += turned * (_trunk_m(joints_m) - self._trunk_m)
        self._arm_m += turned * (_arm_m(joints_m) - self._arm_m)
        surprises = self._measured(joints_m) - self.places
        self._velocities += _gain(_SPEED_HZ, step_s) * (surprises / step_s - self._velocities)
        speeds = np.linalg.norm(self._velocities, axis=1, keepdims=True)
        self.places += _gain(_REST_HZ + _HZ_PER_SPEED * speeds, step_s) * surprises
        self.active = self.places[:, 1] < np.where(self.active, _LOWERED_Y, _RAISED_Y)

    def _measured(self, joints_m: Array) -> Array:
        """The box's middle is not smoothed, or it would lag behind someone who walks."""
        across_m, spine_m = self._trunk_m
        down = -_unit(spine_m)
        right = _unit(across_m - (across_m @ down) * down)
        axes = np.array([right, down, np.cross(right, down)])
        shoulders_m = joints_m[_ARMS[:, 0]].mean(axis=0) + np.outer((-0.5, 0.5), across_m)
        hands = (joints_m[_ARMS[:, 2:]].mean(axis=1) - shoulders_m) @ axes.T / self._arm_m
        places: Array = hands / _SIZE + (0.5, 0.5, 0.0)
        return places


def _trunk_m(joints_m: Array) -> Array:
    """(2, 3): from the left shoulder to the right, and from the pelvis to the neck."""
    return joints_m[[_ARMS[1, 0], _NECK]] - joints_m[[_ARMS[0, 0], _PELVIS]]


def _arm_m(joints_m: Array) -> float:
    """From a shoulder to its wrist."""
    return max(float(np.linalg.norm(np.diff(joints_m[_ARMS[:, :3]], axis=1), axis=2).sum()) / 2, 0.01)


def _unit(vector: Array) -> Array:
    return vector / max(math.hypot(*vector), 1e-9)


def _gain(cutoff_hz: float | Array, step_s: float) -> Array:
    """Of a first-order low-pass filter."""
    return np.asarray(-np.expm1(-2 * math.pi * cutoff_hz * step_s))
