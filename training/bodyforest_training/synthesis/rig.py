"""The 24 bones that move a body, and the kernels that pose and skin it.

A pose is a (24, 3) array of rotation vectors, each relative to the parent bone. Zero is a T-pose facing +z, with the
palms down and the legs straight.
"""

import math

import numpy as np

from bodyforest_kernels.jit import kernel
from bodyforest_training.synthesis.geometry import Array

PELVIS, LOWER_BACK, SPINE, CHEST, NECK, HEAD = range(6)
CLAVICLE, UPPER_ARM, FOREARM, HAND, FINGERS, THIGH, SHIN, FOOT, TOES = range(6, 15)
#: Add this to a left bone for the right one.
RIGHT = 9
BONES = 24
ARM = slice(CLAVICLE, FINGERS + 1)

_LEFT_PARENTS = (CHEST, CLAVICLE, UPPER_ARM, FOREARM, HAND, PELVIS, THIGH, SHIN, FOOT)
BONE_PARENTS = np.array([-1, *range(HEAD), *_LEFT_PARENTS, *(p + RIGHT * (p > HEAD) for p in _LEFT_PARENTS)])

_CMU_LEFT = ("Shoulder", "Arm", "ForeArm", "FingerBase", "FingerBase", "UpLeg", "Leg", "Foot", "ToeBase")
#: The joint of the CMU skeleton that turns each bone. CMU keeps the wrist's bend in FingerBase.
CMU_JOINTS = (
    *("Hips", "LowerBack", "Spine", "Spine1", "Neck1", "Head"),
    *(side + name for side in ("Left", "Right") for name in _CMU_LEFT),
)

_OTHER_SIDE = np.r_[:CLAVICLE, CLAVICLE + RIGHT : BONES, CLAVICLE : CLAVICLE + RIGHT]
_MIRROR = np.array([1.0, -1.0, -1.0])


def mirrored(pose: Array) -> Array:
    return np.asarray(pose[_OTHER_SIDE] * _MIRROR)


@kernel
def _matrix(x: float, y: float, z: float) -> Array:
    angle = math.sqrt(x * x + y * y + z * z) + 1e-12
    x, y, z = x / angle, y / angle, z / angle
    c, s = math.cos(angle), math.sin(angle)
    k = 1 - c
    return np.array(
        (
            (c + x * x * k, x * y * k - z * s, x * z * k + y * s),
            (x * y * k + z * s, c + y * y * k, y * z * k - x * s),
            (x * z * k - y * s, y * z * k + x * s, c + z * z * k),
        )
    )


@kernel
def _turn(frame: Array, x: float, y: float, z: float) -> None:
    """Turn a bone about the world vector (x, y, z), leaving its head where it is."""
    by = _matrix(x, y, z)
    for column in range(3):
        a, b, c = frame[0, column], frame[1, column], frame[2, column]
        for row in range(3):
            frame[row, column] = by[row, 0] * a + by[row, 1] * b + by[row, 2] * c


@kernel
def _carry(frame: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        frame[0, 0] * x + frame[0, 1] * y + frame[0, 2] * z,
        frame[1, 0] * x + frame[1, 1] * y + frame[1, 2] * z,
        frame[2, 0] * x + frame[2, 1] * y + frame[2, 2] * z,
    )


@kernel
def _place_heads(frames: Array, offsets_m: Array) -> None:
    for bone in range(1, BONES):
        parent = frames[BONE_PARENTS[bone]]
        step = _carry(parent, offsets_m[bone, 0], offsets_m[bone, 1], offsets_m[bone, 2])
        for axis in range(3):
            frames[bone, axis, 3] = parent[axis, 3] + step[axis]


@kernel
def _swing_out(frames: Array, side: int, volumes: Array) -> None:
    """Swing an arm about its shoulder, part of the way out of every ellipsoid that it has entered."""
    shoulder, elbow, wrist = frames[UPPER_ARM + side], frames[FOREARM + side], frames[HAND + side]
    x = y = z = 0.0
    point, local = np.empty(3), np.empty(3)
    for along in (0.0, 0.4, 0.8, 1.25):
        for axis in range(3):
            point[axis] = elbow[axis, 3] + along * (wrist[axis, 3] - elbow[axis, 3])
        for volume in volumes:
            frame = frames[int(volume[0])]
            for axis in range(3):
                local[axis] = -volume[1 + axis]
                for row in range(3):
                    local[axis] += frame[row, axis] * (point[row] - frame[row, 3])
            reach = math.sqrt((local[0] / volume[4]) ** 2 + (local[1] / volume[5]) ** 2 + (local[2] / volume[6]) ** 2)
            if reach < 1:
                px, py, pz = _carry(frame, local[0], 0.3 * local[1], local[2])
                ax, ay, az = point[0] - shoulder[0, 3], point[1] - shoulder[1, 3], point[2] - shoulder[2, 3]
                gain = 0.3 * (1 - reach) / (reach + 0.1) / (ax * ax + ay * ay + az * az + 0.02)
                x += gain * (ay * pz - az * py)
                y += gain * (az * px - ax * pz)
                z += gain * (ax * py - ay * px)
    for bone in range(UPPER_ARM + side, FINGERS + side + 1):
        _turn(frames[bone], x, y, z)


@kernel
def articulate(pose: Array, offsets_m: Array, volumes: Array) -> Array:
    """Each bone's (4, 4) frame with the pelvis at the origin. Shoulders follow raised arms; arms leave the trunk.

    `offsets_m` is each bone's head from its parent's in the T-pose. A row of `volumes` is an ellipsoid that arms stay
    out of: bone, centre and radii. It is compiled because NumPy's overhead on 3x3 matrices would be all of the cost.
    """
    frames = np.zeros((BONES, 4, 4))
    for bone in range(BONES):
        local = _matrix(pose[bone, 0], pose[bone, 1], pose[bone, 2])
        frames[bone, 3, 3] = 1.0
        for column in range(3):
            axis = (local[0, column], local[1, column], local[2, column])
            if bone:
                axis = _carry(frames[BONE_PARENTS[bone]], axis[0], axis[1], axis[2])
            frames[bone, 0, column], frames[bone, 1, column], frames[bone, 2, column] = axis
    for side in (0, RIGHT):
        sign = -1.0 if side else 1.0
        up = forward = 0.0
        for row in range(3):
            up += sign * frames[UPPER_ARM + side, row, 0] * frames[CHEST, row, 1]
            forward += sign * frames[UPPER_ARM + side, row, 0] * frames[CHEST, row, 2]
        x, y, z = _carry(frames[CHEST], 0.0, -0.2 * sign * forward, 0.3 * sign * max(up + 0.45, 0.0))
        _turn(frames[CLAVICLE + side], x, y, z)
    _place_heads(frames, offsets_m)
    for _ in range(8):
        for side in (0, RIGHT):
            _swing_out(frames, side, volumes)
        _place_heads(frames, offsets_m)
    return frames


@kernel
def skin(vertices_m: Array, bones: Array, weights: Array, matrices: Array) -> Array:
    """Linear blend skinning: (V, 3) vertices, each with (V, 4) bones and weights, by a (4, 4) matrix a bone."""
    posed = np.zeros((len(vertices_m), 3))
    for vertex in range(len(vertices_m)):
        x, y, z = vertices_m[vertex, 0], vertices_m[vertex, 1], vertices_m[vertex, 2]
        for slot in range(4):
            weight, bone = weights[vertex, slot], bones[vertex, slot]
            for row in range(3):
                m = matrices[bone, row]
                posed[vertex, row] += weight * (m[0] * x + m[1] * y + m[2] * z + m[3])
    return posed
