"""What a stream shows of the room: where the floor is, and whether the camera is moving."""

import math

import numpy as np
from numpy.typing import NDArray

from bodyforest.tracking import planes
from bodyforest.tracking.vectors import Vector
from bodyforest_kernels.arrays import read_only
from bodyforest_models import Detections
from bodyforest_protocol import Floor, Frame

_LEVEL: Vector = (0.0, -1.0, 0.0)
_COMPARE_S = 0.2  # between the two samples that tell whether the camera moves
_MAX_STILL_CHANGE = 0.08  # the share of points that may change before a still camera
_MAX_HOLD_S, _MAX_MOVING_HOLD_S = 10.0, 0.3  # for which a floor is kept that is no longer seen
_STEADY_S = 0.5  # over which small changes of the floor are averaged
_MOVED_M, _MOVED_RAD = 0.02, math.radians(0.8)  # a change this large is followed at once
_FURNITURE_M = 0.2  # a plane that appears this far above the floor of a moment ago is not the floor


class Room:
    def __init__(self, pose: NDArray[np.float64]) -> None:
        self.upward = _LEVEL  # the floor's normal in the upright camera's frame, as last known
        self.camera_is_still = False
        self._pose_rows: list[list[float]] = pose[:3].tolist()
        self._points_m, self._earlier_m = np.zeros((2, 4, planes.POINTS), np.float32)
        self._level = np.zeros((6, planes.POINTS), np.float32)
        self._height_m = 0.0  # 0 while there is no floor
        self._credit_s = 0.0  # for how much longer it will be kept; earned by seeing it
        self._since_compared_s = math.inf
        self._frames = 0

    def update(self, frame: Frame, found: Detections, step_s: float) -> Floor | None:
        """Look at an upright frame, and return the floor if it is known."""
        camera = frame.camera
        lens = camera.fx, camera.fy, camera.cx, camera.cy
        planes.sample(read_only(frame.depth), found.person_map, lens, self._points_m)
        self._since_compared_s += step_s
        if self._since_compared_s >= _COMPARE_S:
            self.camera_is_still = planes.changed_share(self._points_m, self._earlier_m) < _MAX_STILL_CHANGE
            self._earlier_m[:], self._since_compared_s = self._points_m, 0.0
        self._credit_s = min(self._credit_s, _MAX_HOLD_S if self.camera_is_still else _MAX_MOVING_HOLD_S) - step_s
        if self._credit_s < 0:
            self._height_m = self._credit_s = 0.0

        normal, height_m, support = planes.find_floor(
            self._points_m, self._level, self.upward, self._height_m, self._frames
        )
        self._frames += 1
        if (
            support
            and height_m > self._height_m - _FURNITURE_M
            and not planes.sinks_someone(
                normal, height_m, found.confidences, found.positions_m, found.joint_confidences
            )
        ):
            self._follow(normal, height_m, step_s)
            self._credit_s += 3 * step_s
        return self._floor() if self._height_m else None

    def _follow(self, normal: Vector, height_m: float, step_s: float) -> None:
        change = math.hypot((height_m - self._height_m) / _MOVED_M, math.dist(normal, self.upward) / _MOVED_RAD)
        rate = min(1.0, step_s / _STEADY_S + change * change)
        x, y, z = (old + rate * (new - old) for old, new in zip(self.upward, normal, strict=True))
        size = math.hypot(x, y, z)
        self.upward = (x / size, y / size, z / size)
        self._height_m += rate * (height_m - self._height_m)

    def _floor(self) -> Floor:
        x, y, z = self.upward
        a, b, c = self._pose_rows
        normal = (a[0] * x + a[1] * y + a[2] * z, b[0] * x + b[1] * y + b[2] * z, c[0] * x + c[1] * y + c[2] * z)
        origin_height_m = self._height_m - normal[0] * a[3] - normal[1] * b[3] - normal[2] * c[3]
        tilt_deg, roll_deg = math.degrees(math.asin(-z)), math.degrees(math.atan2(-x, -y))
        return Floor(normal, origin_height_m, self._height_m, tilt_deg, roll_deg)
