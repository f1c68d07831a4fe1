"""What is remembered of each person or candidate: one flat record, which every kernel of this package works on.

A stream has one array of SLOTS records. Each step loops over those in use, so a frame costs the same few calls from
Python however many people it holds, and a person's state (10 KB) stays in the first-level cache.
Positions are in the world, for which the upright camera's frame stands in where no pose is given.
There is room for any schema's joints, so the kernels are compiled once.
Those of `sides.py`, `skeleton.py` and `orientation.py` know the body's joints; the others are told by `figure.py`.
"""

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol import JOINTS, MIRRORED_JOINTS, PARENTS
from bodyforest_protocol.schema import MAX_JOINTS

SLOTS = 64  # a frame's 32 candidates, and as many people hidden
JOINT_COUNT = len(JOINTS)
PARENT = np.array(PARENTS)
MIRRORED = np.array(MIRRORED_JOINTS)
#: Below this confidence a back end's position for a joint is a placeholder.
MIN_SUPPORT = 0.02
#: A joint without support for longer is placed by the skeleton, and its filter starts afresh when it is next seen.
MAX_BLIND_S = 0.25
#: A track that has been reported for this long is no passing mistake of the model.
ESTABLISHED_S = 0.7


def joint_indices(*kinds: str) -> NDArray[np.int64]:
    """The joints of these kinds, on both sides: "knee" gives left_knee and right_knee."""
    return np.array([j for j, name in enumerate(JOINTS) if name.rpartition("_")[2] in kinds], np.int64)


TRUNK = joint_indices("pelvis", "spine", "neck", "head", "shoulder", "hip")
IS_TRUNK = np.isin(np.arange(JOINT_COUNT), TRUNK)
PELVIS, SPINE, NECK, HEAD = joint_indices("pelvis", "spine", "neck", "head")
LEFT_SHOULDER, RIGHT_SHOULDER = joint_indices("shoulder")
LEFT_HIP, RIGHT_HIP = joint_indices("hip")

_POINTS = ("f8", (MAX_JOINTS, 3))
_NUMBERS = ("f8", (MAX_JOINTS,))
TRACK = np.dtype(
    [
        # matching.py
        ("frames", "i8"),  # in which it was seen; 0 for a free slot
        ("candidate", "i8"),  # its index in this frame's Detections; -1 when unseen
        ("step_s", "f8"),  # since it was seen before this frame
        ("age_s", "f8"),  # since it was first seen
        ("seen_m", *_POINTS),  # the candidate's joints
        ("support", *_NUMBERS),  # and their confidences
        ("path", "f8", (5, 3)),  # of the trunk's middle: see PLACE
        ("swept", "f8"),  # 0, or how warily it is matched because the camera has moved since it was seen
        ("proof", "f8", (2,)),  # since it was hidden: the seconds of clear view, and their sum of its change of size
        # presence.py
        ("id", "i8"),  # 0 until first reported
        ("belief", "f8"),  # the recent mean of its candidates' confidences
        ("trust", "f8"),  # from 0 to 1: how surely it has shown itself to be a person
        ("reported_s", "f8"),  # for how long it has been reported, since it entered the zone
        ("rank", "f8"),  # its claim to be reported in this frame; 0 for none
        # sides.py
        ("credit_s", "f8", (3,)),  # for how long the back end has agreed on left and right: body, arms, legs
        # smoothing.py
        ("position_m", *_POINTS),
        ("velocity_m_s", *_POINTS),
        ("spread", *_POINTS),  # see kalman.py
        ("trend_m", *_POINTS),  # the recent mean of measurement minus prediction
        ("surprise_m", *_POINTS),  # its last value
        ("shake_m", "f8"),  # the running median, over the trunk, of its change from frame to frame
        ("blind_s", *_NUMBERS),  # since the joint last had support
        ("confidence", *_NUMBERS),
        # skeleton.py
        ("bone_m", *_NUMBERS),  # the distance to the parent
        ("bone_weight_s", *_NUMBERS),  # for how long that has been measured, weighted by confidence
        ("axes", "f8", (2, 3)),  # the trunk's up and left
        ("fit_weight", *_NUMBERS),
        ("fitted_m", *_POINTS),
        # orientation.py
        ("twist_rad", *_NUMBERS),
        ("orientation", "f8", (MAX_JOINTS, 4)),
        # velocities.py
        ("earlier_m", *_POINTS),  # `fitted_m` of the frame before
        ("was_blind", "i8", (MAX_JOINTS,)),
        ("quick_m_s", *_POINTS),
        ("reported_m_s", *_POINTS),
    ]
)
# NumPy's integers, because numba compiles a helper anew for each Python integer that it is called with.
# A path's ORIGIN is whence it has walked, and CARRIED how far the camera's estimated motion has moved it since seen.
PLACE, VELOCITY, SPREAD, ORIGIN, CARRIED = np.arange(5)
UP, LEFT = np.arange(2)
