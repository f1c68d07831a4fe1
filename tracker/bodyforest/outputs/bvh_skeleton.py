"""The BVH skeleton, and a pose as its channels. Lengths are centimetres on the stage."""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from bodyforest.outputs.stage import LEVEL
from bodyforest.tracking.tpose import REST_DIRECTIONS
from bodyforest_protocol import JOINTS, PARENTS

Array = NDArray[np.float64]

_DIRECTIONS = LEVEL.apply(REST_DIRECTIONS)
_TIP_CM = {"head": 10.0, "hand": 8.0, "foot": 5.0}  # End Sites


class Node(NamedTuple):
    name: str
    parent: str | None
    at: str  # the joint that it lies on
    toward: str | None  # the joint that its bone ends on
    turns_with: str  # the joint that gives its twist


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


_UNORDERED = (
    Node("Hips", None, "pelvis", "spine", "pelvis"),
    Node("Spine", "Hips", "spine", "neck", "spine"),
    Node("Neck", "Spine", "neck", "head", "neck"),
    Node("Head", "Neck", "head", None, "head"),
    *_side("left"),
    *_side("right"),
)


def _children(name: str | None) -> list[Node]:
    return [node for node in _UNORDERED if node.parent == name]


def _depth_first(parent: str | None) -> Iterator[Node]:
    for node in _children(parent):
        yield node
        yield from _depth_first(node.name)


#: In the file's order.
NODES = tuple(_depth_first(None))


def bone_lengths(positions: Array) -> Array:
    """From each joint's parent to it, for positions shaped (frames, 20, 3); 0 for the pelvis."""
    return np.asarray(np.linalg.norm(positions - positions[:, np.maximum(PARENTS, 0)], axis=-1))


def hierarchy(lengths_cm: Array) -> str:
    return "\n".join(["HIERARCHY", *_node_lines(NODES[0], NODES[0].at, lengths_cm)]) + "\n"


def _node_lines(node: Node, parent_at: str, lengths_cm: Array) -> Iterator[str]:
    def offset(length_cm: float) -> str:
        return "OFFSET " + " ".join(f"{value + 0.0:.4f}" for value in (_DIRECTIONS[joint] * length_cm).round(4))

    joint = JOINTS.index(node.at)
    channels = "3" if node.parent else "6 Xposition Yposition Zposition"
    body = [
        offset(0 if node.at == parent_at else lengths_cm[joint]),
        f"CHANNELS {channels} Yrotation Xrotation Zrotation",
    ]
    for child in _children(node.name):
        body += _node_lines(child, node.at, lengths_cm)
    if node.toward is None:
        body += ["End Site", "{", "\t" + offset(_TIP_CM[node.at.rpartition("_")[2]]), "}"]
    yield from (f"{'JOINT' if node.parent else 'ROOT'} {node.name}", "{", *("\t" + line for line in body), "}")


def local_angles_deg(positions: Array, turns: list[Rotation]) -> Array:
    """(frames, nodes, 3) Euler angles, from positions (frames, 20, 3) and each joint's rotations over the frames."""
    absolute: dict[str | None, Rotation] = {None: Rotation.identity()}
    for node in NODES:
        turn = turns[JOINTS.index(node.turns_with)]
        if node.toward:
            start, end = JOINTS.index(node.at), JOINTS.index(node.toward)
            turn = _swing(turn.apply(_DIRECTIONS[end]), positions[:, end] - positions[:, start]) * turn
        absolute[node.name] = turn
    return np.stack([_euler_deg(absolute[node.parent].inv() * absolute[node.name]) for node in NODES], axis=1)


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
