"""What goes in: a depth image and the camera that took it."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol.errors import InputError

MAX_SIDE_PX = 2048
#: How far from the optical axis a pinhole image may reach. The work a frame takes grows with its field of view.
MAX_HALF_ANGLE_DEG = 72.0
MIN_VIEW_DEG = 1.0


@dataclass(frozen=True)
class Camera:
    """Pinhole intrinsics in pixels. The centre of the top-left pixel is (0, 0)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        for name in ("width", "height"):
            side = getattr(self, name)
            if isinstance(side, bool) or not isinstance(side, Integral) or not 1 <= int(side) <= MAX_SIDE_PX:
                raise InputError(f"camera {name} must be a whole number from 1 to {MAX_SIDE_PX}, not {side!r}")
            object.__setattr__(self, name, int(side))
        for name in ("fx", "fy", "cx", "cy"):
            object.__setattr__(self, name, _finite(f"camera {name}", getattr(self, name)))
        _check_axis("x", self.width, self.fx, self.cx)
        _check_axis("y", self.height, self.fy, self.cy)

    def project(self, points_m: NDArray[Any]) -> NDArray[np.float32]:
        """Pixel (column, row) of points shaped (..., 3). Points behind the lens count as 1 mm before it."""
        slopes = points_m[..., :2] / np.maximum(points_m[..., 2:], 1e-3)
        return np.asarray(slopes * (self.fx, self.fy) + (self.cx, self.cy), np.float32)


def _finite(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def _check_axis(axis: str, side_px: int, focal_px: float, centre_px: float) -> None:
    if focal_px <= 0:
        raise InputError(f"camera f{axis} must be positive, not {focal_px:g}")
    if not -0.5 <= centre_px <= side_px:
        raise InputError(f"camera c{axis} is {centre_px:g}, outside the image's {side_px} pixels")
    if math.degrees(math.atan(max(centre_px, side_px - centre_px) / focal_px)) > MAX_HALF_ANGLE_DEG:
        raise InputError(
            f"camera f{axis} is {focal_px:g}, which puts the image's edge over {MAX_HALF_ANGLE_DEG:g} degrees "
            "off axis; give the focal length in pixels"
        )
    if math.degrees(math.atan(MAX_SIDE_PX / focal_px)) < MIN_VIEW_DEG:
        raise InputError(f"camera f{axis} is {focal_px:g}, too long for a depth camera; give it in pixels")


def _millimetres(depth_m: NDArray[Any]) -> NDArray[Any]:
    readable = (depth_m > 0) & (depth_m <= 65.535)
    # Millimetres held as floats would otherwise pass for a frame with no readings.
    if not readable.any() and (beyond := depth_m[np.isfinite(depth_m) & (depth_m > 0)]).size:
        raise InputError(f"floating-point depth must be in metres, but the nearest reading is {beyond.min():g}")
    return np.asarray(np.rint(np.where(readable, depth_m, 0).astype(np.float32) * 1000))


@dataclass(frozen=True, eq=False)
class Frame:
    """One depth image. `depth` is stored as contiguous uint16 millimetres, 0 for no reading.

    Floats are taken as metres (ROS REP 118); NaN, infinite, negative and over 65.535 m become no reading.
    """

    depth: NDArray[Any]
    camera: Camera
    timestamp: float = 0.0  # seconds

    def __post_init__(self) -> None:
        depth = np.asarray(self.depth)
        if depth.ndim != 2:
            raise InputError(f"depth must have one channel, shaped (height, width), not {depth.shape}")
        if depth.shape != (self.camera.height, self.camera.width):
            raise InputError(
                f"depth is {depth.shape[1]}x{depth.shape[0]} but the camera is {self.camera.width}x{self.camera.height}"
            )
        if depth.dtype.kind == "f":
            depth = _millimetres(depth)
        elif depth.dtype.kind != "u" or depth.dtype.itemsize != 2:
            raise InputError(f"depth must be uint16 millimetres or floating-point metres, not {depth.dtype}")
        object.__setattr__(self, "depth", np.ascontiguousarray(depth, np.uint16))
        object.__setattr__(self, "timestamp", _finite("timestamp", self.timestamp))
