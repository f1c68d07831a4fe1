"""Which of the 31 parts each point of the body's surface is.

Triangles are too coarse to label whole (one spans a wrist), so each holds a grid of labels over its barycentric
coordinates. All bodies share their triangles, so the table is made once, on one adult.
"""

import numpy as np

from bodyforest_protocol import JOINTS, MIRRORED_PARTS, PARTS
from bodyforest_training.synthesis import rig
from bodyforest_training.synthesis.bodies import ARM_BONES, Body
from bodyforest_training.synthesis.geometry import Array, unit

CELLS = 8


def part_table(body: Body, vertices_m: Array, faces: Array, weights: Array) -> Array:
    """Parts shaped (faces, CELLS, CELLS), indexed by the shares of a triangle's second and third corners."""
    second, third = (np.mgrid[:CELLS, :CELLS].reshape(2, -1) + 0.5) / CELLS
    shares = np.c_[np.maximum(1 - second - third, 0), second, third]
    shares /= shares.sum(axis=1, keepdims=True)
    arms = [bone + side for bone in ARM_BONES for side in (0, rig.RIGHT)]
    per_vertex = np.c_[vertices_m, weights[:, arms].sum(axis=1), weights[:, rig.HEAD], weights[:, rig.NECK]]
    samples = (shares @ per_vertex[faces]).reshape(-1, 6)
    on_right = samples[:, 0] < 0
    samples[:, 0] = abs(samples[:, 0])
    joints = dict(zip(JOINTS, body.joints_m / body.scale, strict=True))
    left = _left_parts(samples[:, :3] / body.scale, *(samples[:, 3:].T > 0.5), joints=joints)
    return np.where(on_right, np.array(MIRRORED_PARTS)[left], left).astype(np.uint8).reshape(-1, CELLS, CELLS)


def _left_parts(points: Array, *belongs: Array, joints: dict[str, Array]) -> Array:
    """Lengths are for a stature of 1.75 m. Parts at joints are bands or balls centred on the joint."""
    arm, head, neck = belongs
    shoulder, elbow, wrist, hip, knee, ankle = (
        joints[f"left_{name}"] for name in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    )
    x, y, z = points.T
    past_elbow = (points - elbow) @ unit(unit(elbow - shoulder) + unit(wrist - elbow))
    past_wrist = (points - wrist) @ unit(wrist - elbow)
    first_match = {
        "left_upper_head": head & (y > joints["head"][1]),
        "left_lower_head": head,
        "left_shoulder": np.linalg.norm((points - shoulder) * (1, 1, 0.55), axis=1) < 0.08,
        "left_hand": arm & (past_wrist > 0.035),
        "left_wrist": arm & (past_wrist > -0.04),
        "left_lower_arm": arm & (past_elbow > 0.05),
        "left_elbow": arm & (past_elbow > -0.05),
        "left_upper_arm": arm,
        "neck": neck | (np.linalg.norm((points - joints["neck"]) * (1, 1.3, 0.7), axis=1) < 0.08),
        "left_upper_torso": y > joints["spine"][1],
        "left_lower_torso": y > hip[1] - 0.09 + 0.5 * x,
        "left_upper_leg": y > knee[1] + 0.065,
        "left_knee": y > knee[1] - 0.065,
        "left_lower_leg": y > ankle[1] + 0.06,
        "left_ankle": (y > ankle[1] - 0.04) & (z < ankle[2] + 0.07),
    }
    return np.select(list(first_match.values()), [PARTS.index(name) for name in first_match], PARTS.index("left_foot"))
