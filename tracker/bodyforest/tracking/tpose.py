"""The T-pose facing the camera, from which orientations are measured.

In the camera's frame the person's left is +x, up is -y and their front is -z. Palms face down and toes point forward.
A joint's orientation is the rotation, from this pose, of the bone that leaves it toward its children.
"""

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol import JOINTS, PARENTS

_UP, _DOWN, _LEFT, _FORWARD = (0.0, -1.0, 0.0), (0.0, 1.0, 0.0), (1.0, 0.0, 0.0), (0.0, 0.0, -1.0)

# For the left side: the direction from the joint's parent, and that bone's length in metres on an adult of 1.7 m.
_BONES = {
    "pelvis": (_UP, 0.0),
    "spine": (_UP, 0.25),
    "neck": (_UP, 0.28),
    "head": (_UP, 0.15),
    "shoulder": (_LEFT, 0.18),
    "elbow": (_LEFT, 0.27),
    "wrist": (_LEFT, 0.25),
    "hand": (_LEFT, 0.09),
    "hip": (_LEFT, 0.10),
    "knee": (_DOWN, 0.41),
    "ankle": (_DOWN, 0.41),
    "foot": (_FORWARD, 0.13),
}
_KINDS = [name.rpartition("_")[2] for name in JOINTS]
_SIDE_SIGNS = [(-1, 1, 1) if name.startswith("right_") else (1, 1, 1) for name in JOINTS]

#: (20, 3): the unit direction from each joint's parent to it. The pelvis has no parent, and its row points up.
REST_DIRECTIONS: NDArray[np.float64] = np.array([_BONES[kind][0] for kind in _KINDS]) * _SIDE_SIGNS + 0.0
#: (20,): the distance from each joint's parent to it on an average adult; 0 for the pelvis.
REST_LENGTHS_M: NDArray[np.float64] = np.array([_BONES[kind][1] for kind in _KINDS])


def _rest_positions_m() -> NDArray[np.float64]:
    positions_m = REST_DIRECTIONS * REST_LENGTHS_M[:, None]
    for joint in range(1, len(JOINTS)):
        positions_m[joint] += positions_m[PARENTS[joint]]
    return positions_m


#: (20, 3): that adult's joints, with the pelvis at the origin.
REST_POSITIONS_M = _rest_positions_m()
