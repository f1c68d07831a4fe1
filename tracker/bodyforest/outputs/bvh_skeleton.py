"""The BVH skeleton, and a pose as its channels. Lengths are centimetres in the avatar frame."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from bodyforest.outputs.avatar_frame import LEVEL
from bodyforest.tracking.tpose import HAND_REST_BONES_M, REST_DIRECTIONS
from bodyforest_protocol import HAND_JOINTS, JOINTS, PARENTS
from bodyforest_protocol.hand import HAND_SIDES

Array = NDArray[np.float64]

_DIRECTIONS = LEVEL.apply(REST_DIRECTIONS)
_TIP_CM = {"head": 10.0, "hand": 8.0, "foot": 5.0}  # End Sites
#: For the left hand and the right: from each joint's parent to it, shaped (21, 3), on an average adult.
REST_FINGER_BONES_M = [LEVEL.apply(bones_m) for bones_m in HAND_REST_BONES_M]
_DIGITS = ("Thumb", "Index", "Middle", "Ring", "Pinky")  # as Mixamo and MotionBuilder name them


class Node(NamedTuple):
    name: str
    parent: str | None
    at: str  # the joint that it lies on
    toward: str | None  # the joint that its bone ends on
    turns_with: str  # the joint that gives its twist
    finger: tuple[int, int] | None = None  # a finger's side and place in HAND_JOINTS; it turns from its wrist


def _side(side: str) -> Iterator[Node]:
    """A collar and a hip bone start each limb, since a node can aim at only one child."""
    for parent, start, turns_with, names, joints in (
        ("Spine", "neck", "spine", "Shoulder Arm ForeArm Hand Fingers", "shoulder elbow wrist hand"),
        ("Hips", "pelvis", "pelvis", "HipJoint UpLeg Leg Foot ToeBase", "hip knee ankle foot"),
    ):
        chain = [start, *(f"{side}_{joint}" for joint in joints.split())]
        for name, at, toward in zip(names.split(), chain, [*chain[1:], None], strict=True):
            yield Node(side.title() + name, parent, at, toward, turns_with if at == start else at)
            parent = side.title() + name


_BODY = (
    Node("Hips", None, "pelvis", "spine", "pelvis"),
    Node("Spine", "Hips", "spine", "neck", "spine"),
    Node("Neck", "Spine", "neck", "head", "neck"),
    Node("Head", "Neck", "head", None, "head"),
    *_side("left"),
    *_side("right"),
)


def _with_fingers() -> Iterator[Node]:
    """Five digits take the place of each `Fingers`, and a wrist turns with its palm and aims at no joint."""
    for node in _BODY:
        if not node.name.endswith("Fingers"):
            yield node._replace(toward=None) if node.name.endswith("Hand") else node
    for side, name in enumerate(HAND_SIDES):
        hand, wrist = f"{name.title()}Hand", f"{name}_wrist"
        for number, digit in enumerate(_DIGITS):
            chain = [hand, *(f"{hand}{digit}{bone}" for bone in (1, 2, 3))]
            for joint, (parent, own) in enumerate(pairwise(chain), 1 + 4 * number):
                yield Node(own, parent, wrist, None, wrist, (side, joint))


def bone_lengths(positions: Array) -> Array:
    """From each joint's parent to it, for positions shaped (frames, 20, 3); 0 for the pelvis."""
    return np.asarray(np.linalg.norm(positions - positions[:, np.maximum(PARENTS, 0)], axis=-1))


class Skeleton:
    """The nodes of one person's file.

    lengths_cm: (20,), from each joint's parent to it.
    finger_bones_cm: (2, 21, 3), the same as vectors for each hand at rest; None for a skeleton without fingers.
    """

    def __init__(self, lengths_cm: Array, finger_bones_cm: Array | None = None) -> None:
        self._lengths_cm = lengths_cm
        self._finger_bones_cm = np.empty((0, len(HAND_JOINTS), 3)) if finger_bones_cm is None else finger_bones_cm
        self._unordered = _BODY if finger_bones_cm is None else tuple(_with_fingers())
        #: In the file's order.
        self.nodes = tuple(self._depth_first(None))

    def hierarchy(self) -> str:
        return "\n".join(["HIERARCHY", *self._node_lines(self.nodes[0], self.nodes[0].at)]) + "\n"

    def local_angles_deg(
        self, positions: Array, turns: list[Rotation], finger_turns: Mapping[tuple[int, int], Rotation]
    ) -> Array:
        """(frames, nodes, 3) Euler angles, from positions (frames, 20, 3) and each joint's rotations over the frames.

        `finger_turns` are from the wrist, by `Node.finger`.
        """
        absolute: dict[str | None, Rotation] = {None: Rotation.identity()}
        for node in self.nodes:
            turn = turns[JOINTS.index(node.turns_with)]
            if node.finger:
                turn = turn * finger_turns[node.finger]
            elif node.toward:
                start, end = JOINTS.index(node.at), JOINTS.index(node.toward)
                turn = _swing(turn.apply(_DIRECTIONS[end]), positions[:, end] - positions[:, start]) * turn
            absolute[node.name] = turn
        return np.stack([_euler_deg(absolute[one.parent].inv() * absolute[one.name]) for one in self.nodes], axis=1)

    def _children(self, name: str | None) -> list[Node]:
        return [node for node in self._unordered if node.parent == name]

    def _depth_first(self, parent: str | None) -> Iterator[Node]:
        for node in self._children(parent):
            yield node
            yield from self._depth_first(node.name)

    def _node_lines(self, node: Node, parent_at: str) -> Iterator[str]:
        joint = JOINTS.index(node.at)
        if node.finger:
            side, own = node.finger
            offset_cm, tip_cm = self._finger_bones_cm[side, own : own + 2]
        else:
            offset_cm = _DIRECTIONS[joint] * (0 if node.at == parent_at else self._lengths_cm[joint])
            tip_cm = _DIRECTIONS[joint] * _TIP_CM.get(node.at.rpartition("_")[2], 0)
        channels = "3" if node.parent else "6 Xposition Yposition Zposition"
        below = [line for child in self._children(node.name) for line in self._node_lines(child, node.at)]
        body = [_offset(offset_cm), f"CHANNELS {channels} Yrotation Xrotation Zrotation"]
        body += below or ["End Site", "{", "\t" + _offset(tip_cm), "}"]
        yield from (f"{'JOINT' if node.parent else 'ROOT'} {node.name}", "{", *("\t" + line for line in body), "}")


def _offset(offset_cm: Array) -> str:
    return "OFFSET " + " ".join(f"{value + 0.0:.4f}" for value in offset_cm.round(4))


def _swing(directions: Array, bones: Array) -> Rotation:
    """The least rotations that point unit `directions` along `bones`; none for a bone of no length."""
    scalars = np.linalg.norm(bones, axis=1) + (directions * bones).sum(axis=1)
    return Rotation.from_quat(np.column_stack([np.cross(directions, bones), scalars + 1e-12]))


def _euler_deg(turns: Rotation) -> Array:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # the angles are then not unique, but still right
        return np.asarray(turns.as_euler("YXZ", degrees=True))


def unwound(angles_deg: Array, previous_deg: Array) -> Array:
    """The same rotations, each by the angles nearest the frame before's, so that curves can be interpolated."""
    twins_deg = angles_deg * (1, -1, 1) + 180
    steady = np.empty_like(angles_deg)
    for frame, choices in enumerate(np.stack([angles_deg, twins_deg], axis=1)):
        steps = (choices - previous_deg + 180) % 360 - 180
        sizes = np.abs(steps).sum(axis=-1, keepdims=True)
        steady[frame] = previous_deg = previous_deg + np.where(sizes[0] <= sizes[1], steps[0], steps[1])
    return steady
