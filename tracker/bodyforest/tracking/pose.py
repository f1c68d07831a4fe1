"""Where a camera is, in the forms that tracking needs."""

from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from bodyforest.tracking.vectors import Array, Quaternion, Vector, at, put, transformed
from bodyforest_kernels.jit import kernel
from bodyforest_protocol.poses import Matrix, inverse


class Pose:
    """From the upright camera's frame to the world, which is the frame of the tracks and of the results."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix, self.inverse = matrix, inverse(matrix)
        self.rows: list[list[float]] = matrix.tolist()
        a, b, c, _ = self.rows
        self.place_m: Vector = (a[3], b[3], c[3])
        self.rightward: Vector = (a[0], b[0], c[0])

    @cached_property
    def turn(self) -> Quaternion:
        x, y, z, w = Rotation.from_matrix(self.matrix[:3, :3]).as_quat().tolist()
        return x, y, z, w

    def turned(self, direction: Vector) -> Vector:
        if self is NO_POSE:
            return direction
        (x, y, z), (a, b, c, _) = direction, self.rows
        return a[0] * x + a[1] * y + a[2] * z, b[0] * x + b[1] * y + b[2] * z, c[0] * x + c[1] * y + c[2] * z

    def turned_back(self, direction: Vector) -> Vector:
        (x, y, z), (a, b, c, _) = direction, self.rows
        return a[0] * x + b[0] * y + c[0] * z, a[1] * x + b[1] * y + c[1] * z, a[2] * x + b[2] * y + c[2] * z

    def lifted(self, joints_m: Array) -> Array:
        """Joints shaped (candidates, joints, 3), in the world."""
        if self is NO_POSE:
            return joints_m.astype(np.float64)
        world_m = np.empty(joints_m.shape)
        _lift(self.matrix, joints_m, world_m)
        return world_m


#: Of a camera that has been given none: its own frame stands in for the world.
NO_POSE = Pose(np.eye(4))


@kernel
def _lift(pose: Array, joints_m: Array, world_m: Array) -> None:
    for candidate in range(joints_m.shape[0]):
        for joint in range(joints_m.shape[1]):
            put(world_m[candidate], joint, transformed(pose, at(joints_m[candidate], joint), 1.0))
