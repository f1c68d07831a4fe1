"""From the hands that were seen to those of a Result, and the turn that they give their people's wrists."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from bodyforest.hands import SeenHand
from bodyforest.tracking import reporting
from bodyforest.tracking.hand_orientation import MIDDLE_KNUCKLE, WRIST, orient_hand, shows_palm
from bodyforest.tracking.pose import Pose
from bodyforest.tracking.settings import Settings
from bodyforest.tracking.state import MIN_SUPPORT, joint_indices
from bodyforest.tracking.vectors import IDENTITY, Array, Quaternion, Vector, at, product, put_turn, turn_at
from bodyforest_kernels.arrays import read_only
from bodyforest_kernels.jit import kernel
from bodyforest_protocol import Frame, Hand, Person
from bodyforest_protocol.hand import HAND_JOINTS, HAND_SIDES, HAND_STATES

_BODY_WRISTS, _BODY_HANDS = joint_indices("wrist"), joint_indices("hand")
#: How far round a joint its surface is looked for, and how far before and behind it the joint counts as seen: half a
#: finger's width, a sensor's noise, and the thickness of a wrist.
_SURFACE_M = (0.008, 0.02, 0.04)
#: A wrist returns to what the body shows with this time constant, so that a palm lost for a frame causes no jerk.
_FADE_S = 0.2
# The rows of what is remembered of a wrist: the palm's turn from the body's wrist, and the orientation last reported.
_CORRECTION, _REPORTED = np.arange(2)


def describe_hands(
    seen: Sequence[SeenHand], people: Sequence[Person], frame: Frame, person_map: Array, pose: Pose, settings: Settings
) -> tuple[Hand, ...]:
    """The hands to report. `frame` and the map are as they were given."""
    _compile_kernels()
    count, joints = len(seen), len(HAND_JOINTS)
    points_m = np.array([hand.positions_m for hand in seen], np.float32).reshape(count, joints, 3)
    confidences = np.array([hand.joint_confidences for hand in seen], np.float32).reshape(count, joints)
    positions_m, pixels = pose.lifted(points_m).astype(np.float32), np.empty((count, joints, 2), np.float32)
    turns, tracked = np.empty((count, joints, 4), np.float32), np.empty((count, joints), np.bool_)
    _project(points_m, settings.mounting.projection(frame.camera), pixels)
    pixels = reporting.through_lens(pixels, frame.camera)
    _mark_seen(points_m, pixels, confidences, frame.camera.fx, read_only(frame.depth), person_map, tracked)

    bodies, (low_m, high_m) = {person.id: person for person in people}, settings.zone
    hands = []
    for n, hand in enumerate(seen):
        side, state = HAND_SIDES.index(hand.side), HAND_STATES.index(hand.state)
        if hand.person_id is not None:
            arm = turn_at(bodies[hand.person_id].orientations, _BODY_WRISTS[side])
        elif ((low_m <= positions_m[n, MIDDLE_KNUCKLE]) & (positions_m[n, MIDDLE_KNUCKLE] <= high_m)).all():
            arm = pose.turn
        else:
            continue
        has_fingers = bool(hand.has_fingers)
        orient_hand(positions_m[n], confidences[n], side, state, has_fingers, arm, turns[n])
        arrays = positions_m[n], pixels[n], turns[n], confidences[n], tracked[n]
        hands.append(Hand(hand.side, hand.person_id, float(hand.confidence), hand.state, has_fingers, *arrays))
    return tuple(hands)


class Wrists:
    """One stream's memory of the wrists of the people who are reported."""

    def __init__(self) -> None:
        self._wrists: dict[tuple[int, int], Array] = {}  # by person id and side

    def turn(self, people: Sequence[Person], hands: Sequence[Hand], step_s: float) -> None:
        """Turn the people's wrists in place, as their hands' palms are."""
        bodies, kept = {person.id: person for person in people}, math.exp(-step_s / _FADE_S)
        palms = {
            (hand.person_id, HAND_SIDES.index(hand.side)): turn_at(hand.orientations, WRIST)
            for hand in hands
            if hand.person_id is not None and shows_palm(hand.confidences)
        }
        self._wrists = {key: memory for key, memory in self._wrists.items() if key[0] in bodies}
        for key in palms.keys() - self._wrists.keys():
            self._wrists[key] = np.array([IDENTITY, bodies[key[0]].orientations[_BODY_WRISTS[key[1]]]], np.float64)
        for (person_id, side), memory in self._wrists.items():
            palm = palms.get((person_id, side))
            _turn_wrist(bodies[person_id].orientations, side, palm is not None, palm or IDENTITY, kept, memory)


@cache
def _compile_kernels() -> None:
    """Those that only a hand would call, so that the first frame waits for them and not one in mid-stream."""
    turns, confidences = np.zeros((len(HAND_JOINTS), 4), np.float32), np.zeros(len(HAND_JOINTS), np.float32)
    orient_hand(np.zeros((len(HAND_JOINTS), 3), np.float32), confidences, 0, 0, False, IDENTITY, turns)
    _turn_wrist(turns, 0, shows_palm(confidences), turn_at(turns, WRIST), 0.0, np.array([IDENTITY, IDENTITY]))


@kernel
def _project(points_m: Array, projection: tuple[Vector, Vector], pixels: Array) -> None:
    for hand in range(len(points_m)):
        for joint in range(points_m.shape[1]):
            reporting.project(at(points_m[hand], joint), projection, pixels[hand, joint])


@kernel
def _mark_seen(
    points_m: Array, pixels: Array, confidences: Array, focal_px: float, depth_mm: Array, person_map: Array, seen: Array
) -> None:
    for hand in range(len(points_m)):
        for joint in range(points_m.shape[1]):
            seen[hand, joint] = confidences[hand, joint] >= MIN_SUPPORT and reporting.is_under_surface(
                pixels[hand, joint], points_m[hand, joint, 2], _SURFACE_M, focal_px, depth_mm, person_map, 0
            )


@kernel
def _turn_wrist(turns: Array, side: int, has_palm: bool, palm: Quaternion, kept: float, memory: Array) -> None:
    """Turn a body's wrist and hand as the palm is, or else by the share `kept` of the last frame's correction."""
    x, y, z, w = arm = turn_at(turns, _BODY_WRISTS[side])
    if has_palm:
        correction = product((-x, -y, -z, w), palm)
    else:
        x, y, z, w = turn_at(memory, _CORRECTION)
        x, y, z, w = kept * x, kept * y, kept * z, kept * w + math.copysign(1 - kept, w)
        size = math.sqrt(x * x + y * y + z * z + w * w)
        correction = x / size, y / size, z / size, w / size
    x, y, z, w = product(arm, correction)
    last = turn_at(memory, _REPORTED)
    sign = math.copysign(1.0, x * last[0] + y * last[1] + z * last[2] + w * last[3])  # as `orient` chooses it
    turn = sign * x, sign * y, sign * z, sign * w
    put_turn(memory, _CORRECTION, correction)
    put_turn(memory, _REPORTED, turn)
    put_turn(turns, _BODY_WRISTS[side], turn)
    put_turn(turns, _BODY_HANDS[side], turn)
