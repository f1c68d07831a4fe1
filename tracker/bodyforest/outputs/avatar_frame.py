"""The upright frame of animation and avatars: y up from the floor, z back toward the camera, x to its right.

It is right-handed. A T-pose facing the camera has no rotation in it, and its left is +x.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from bodyforest_protocol import JOINTS, Hand, InputError, Schema

#: From the optical frame of a level camera to the avatar frame: half a turn about x.
LEVEL = Rotation.from_quat((1.0, 0.0, 0.0, 0.0))
_FEET = [JOINTS.index(f"{side}_{joint}") for side in ("left", "right") for joint in ("ankle", "foot")]
_SOLE_M = 0.03  # from the lowest foot joint to the floor


@dataclass(frozen=True)
class AvatarFrame:
    turn: Rotation
    shift_m: NDArray[np.float64]

    @classmethod
    def under(cls, camera_to_world: ArrayLike | None, plane: ArrayLike | None) -> AvatarFrame:
        """With its origin on the floor `plane` (normal, height) under the camera; with none, at a level camera."""
        right, down, _, camera_m = pose_matrix(camera_to_world)[:3].T
        up = -down if plane is None else np.asarray(plane, np.float64)[:3]
        up = up / np.linalg.norm(up)
        if abs(right @ up) > 0.9:  # a camera on its side, whose images were not turned
            right = down
        back = np.cross(right, up)
        back /= np.linalg.norm(back)
        axes = np.array([np.cross(up, back), up, back])
        shift_m = -axes @ camera_m
        if plane is not None:
            shift_m[1] = np.asarray(plane)[3]
        return cls(Rotation.from_matrix(axes), shift_m)

    def positions(self, positions_m: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(positions_m @ self.turn.as_matrix().T + self.shift_m)

    def rotations(self, orientations: NDArray[Any]) -> Rotation:
        """Of (n, 4) quaternions."""
        return self.turn * Rotation.from_quat(orientations) * LEVEL


def turns_from_wrist(hand: Hand) -> Rotation:
    """In the avatar frame, the rotation of each of the hand's 21 joints from its wrist's."""
    turns = Rotation.from_quat(hand.orientations)
    return LEVEL * turns[0].inv() * turns * LEVEL


def require_body(schema: Schema, what: str) -> None:
    """Raise unless the joints are those that can pose a human figure, for which `what` stands."""
    if not schema.has_body_joints:
        has = f"{len(schema.joints)} joints of its own" if schema.joints else "only labels"
        raise InputError(f"{what} needs a body's {len(JOINTS)} joints, and this model has {has}")


def pose_matrix(camera_to_world: ArrayLike | None) -> NDArray[np.float64]:
    return np.eye(4) if camera_to_world is None else np.asarray(camera_to_world, np.float64).reshape(4, 4)


def ground_under(positions_m: NDArray[np.float64]) -> NDArray[np.float64]:
    """The height at which standing people, shaped (..., 20, 3) in the avatar frame, would touch the ground."""
    return np.asarray(positions_m[..., _FEET, 1].min(axis=-1) - _SOLE_M)
