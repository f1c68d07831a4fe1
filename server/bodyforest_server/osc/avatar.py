"""A humanoid avatar: its bones at rest, and a person's pose as their local positions and rotations.

Everything is in the avatar frame, where an avatar at rest is in a T-pose that faces +z, with its left at +x.
Bones have the names of Unity's HumanBodyBones.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from bodyforest_protocol import HAND_JOINTS, JOINTS

Array = NDArray[np.float64]

_SIDES = ("Left", "Right")
_LIMB_JOINTS = {
    "UpperArm": "shoulder",
    "LowerArm": "elbow",
    "Hand": "wrist",
    "UpperLeg": "hip",
    "LowerLeg": "knee",
    "Foot": "ankle",
}
_LIMBS = {side + bone: f"{side.lower()}_{joint}" for side in _SIDES for bone, joint in _LIMB_JOINTS.items()}
#: The bones that every humanoid has.
REQUIRED_BONES = ("Hips", "Spine", "Head", *_LIMBS)
#: The joint that a bone turns with. Any other bone turns with its parent.
_TURNS_WITH = {"Hips": "pelvis", "Chest": "spine", "Neck": "neck", "Head": "head", **_LIMBS}
_PHALANGES = ("Proximal", "Intermediate", "Distal")
#: The rows of `turns` in `Avatar.pose` when there are fingers: the body's joints, then each hand's.
_ROWS = (*JOINTS, *(f"{side}Hand {joint}" for side in _SIDES for joint in HAND_JOINTS))
_FINGERS_TURN_WITH = {
    side + digit + bone: f"{side}Hand {HAND_JOINTS[joint]}"
    for side in _SIDES
    for number, digit in enumerate(("Thumb", "Index", "Middle", "Ring", "Little"))
    for joint, bone in enumerate(_PHALANGES, 1 + 4 * number)
}
_LEG_M, _ANKLE_M = 0.82, 0.08  # of a 1.7 m adult: from the hip to the ankle, and from there to the floor


class Bone(NamedTuple):
    """A bone at rest. An avatar may have nodes that are no bones, above the hips or between two bones."""

    parent: str | None  # the nearest bone above it
    above: Array  # 4x4, from the node directly above it to the avatar frame
    local: Array  # 4x4, from the bone to that node


class Avatar:
    """Bones by name, with parents before their children."""

    def __init__(self, bones: Mapping[str, Bone]) -> None:
        self.names = tuple(bones)
        turns_with = _TURNS_WITH if "Chest" in bones else _TURNS_WITH | {"Spine": "spine"}
        self._rows_for = {
            len(JOINTS): _rows_of(bones, turns_with),
            len(_ROWS): _rows_of(bones, turns_with | _FINGERS_TURN_WITH),
        }
        above, local = np.array([(bone.above, bone.local) for bone in bones.values()]).swapaxes(0, 1)
        self._above, self._local, self._offsets_m = _rotations(above), _rotations(local), local[:, :3, 3]
        self._stage_to_root = np.linalg.inv(above[0])

        places_m = dict(zip(bones, (above @ local)[:, :3, 3], strict=True))
        legs_m = np.array([[places_m[side + bone] for bone in ("UpperLeg", "LowerLeg", "Foot")] for side in _SIDES])
        self.leg_m = leg_length_m(legs_m)
        self._pelvis_to_hips_m = places_m["Hips"] - legs_m[:, 0].mean(axis=0)  # our pelvis lies between the hip joints
        self._heel_m = legs_m[:, 2, 1].mean() - _ANKLE_M * self.leg_m / _LEG_M  # beyond a bare foot's

    def pose(self, turns: Rotation, pelvis_m: Array) -> Array:
        """(bones, 7): each bone's position and quaternion in the node above it, from the joints' `turns`.

        Those are the body's 20, and optionally the 21 of the left hand and of the right. Without, fingers are at rest.
        """
        own, parents = self._rows_for[len(turns)]
        bends = Rotation.concatenate([turns[0], (turns[parents].inv() * turns[own])[1:]])
        rows = np.column_stack([self._offsets_m, (self._above.inv() * bends * self._above * self._local).as_quat()])
        hips_m = pelvis_m + turns[0].apply(self._pelvis_to_hips_m) + (0, self._heel_m, 0)
        rows[0, :3] = self._stage_to_root[:3] @ (*hips_m, 1)
        return rows


def _rows_of(bones: Mapping[str, Bone], turns_with: Mapping[str, str]) -> tuple[list[int], list[int]]:
    """For each bone the row of `turns` that it turns with, and the same for its parent."""
    rows = {name: _ROWS.index(joint) for name, joint in turns_with.items()}
    for name, bone in bones.items():
        rows.setdefault(name, rows[bone.parent or "Hips"])
    return [rows[name] for name in bones], [rows[bone.parent or "Hips"] for bone in bones.values()]


def leg_length_m(legs_m: Array) -> float:
    """The mean length of two legs, from their hips, knees and ankles, shaped (2, 3, 3)."""
    return float(np.linalg.norm(np.diff(legs_m, axis=1), axis=-1).sum() / 2)


def _rotations(matrices: Array) -> Rotation:
    """Of (n, 4, 4) transforms, without their scale."""
    axes = matrices[:, :3, :3]
    return Rotation.from_matrix(axes / np.linalg.norm(axes, axis=1, keepdims=True))


# The adult's chains of bones, for its left side, with each bone's offset in metres from the one before it.
# Avatars may lack UpperChest, so it does not move its children.
_TRUNK = {
    "Hips": (0, _LEG_M + _ANKLE_M, 0),
    "Spine": (0, 0.12, 0),
    "Chest": (0, 0.22, 0),
    "UpperChest": (0, 0, 0),
    "Neck": (0, 0.19, 0),
    "Head": (0, 0.09, 0),
}
_ARM = {"Shoulder": (0.03, 0.12, 0), "UpperArm": (0.14, 0, 0), "LowerArm": (0.27, 0, 0), "Hand": (0.25, 0, 0)}
_LEG = {
    "UpperLeg": (0.09, 0, 0),
    "LowerLeg": (0, -_LEG_M / 2, 0),
    "Foot": (0, -_LEG_M / 2, 0),
    "Toes": (0, -0.06, 0.12),
}
_FINGERS = {
    "Thumb": ((0.02, -0.01, 0.02), (0.028, 0, 0.028), (0.022, 0, 0.022)),
    "Index": ((0.085, 0, 0.025), (0.038, 0, 0), (0.023, 0, 0)),
    "Middle": ((0.087, 0, 0.005), (0.042, 0, 0), (0.026, 0, 0)),
    "Ring": ((0.082, 0, -0.013), (0.039, 0, 0), (0.025, 0, 0)),
    "Little": ((0.075, 0, -0.03), (0.031, 0, 0), (0.018, 0, 0)),
}


def adult() -> Avatar:
    """A 1.7 m adult with no rotation at rest. It has no eyes or jaw, whose offsets would tear another's face."""
    bones: dict[str, Bone] = {}
    for parent, chain in _chains():
        for name, offset_m in chain.items():
            local = np.eye(4)
            local[:3, 3] = offset_m
            bones[name] = Bone(parent, bones[parent].above @ bones[parent].local if parent else np.eye(4), local)
            parent = name
    return Avatar(bones)


def _chains() -> Iterator[tuple[str | None, Mapping[str, tuple[float, float, float]]]]:
    """The adult's chains of bones, each with the bone that it hangs from."""
    yield None, _TRUNK
    for side, outward in zip(_SIDES, (1, -1), strict=True):
        chains: list[tuple[str, Mapping[str, tuple[float, float, float]]]] = [("UpperChest", _ARM), ("Hips", _LEG)]
        for finger, offsets_m in _FINGERS.items():
            chains.append((f"{side}Hand", {finger + name: m for name, m in zip(_PHALANGES, offsets_m, strict=True)}))
        for parent, chain in chains:
            yield parent, {side + name: (x * outward, y, z) for name, (x, y, z) in chain.items()}
