"""What goes in: a depth image and the camera that took it."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bodyforest_protocol.errors import InputError
from bodyforest_protocol.lenses import DISTORTION_COUNTS, Lens, distort, reach, undistort
from bodyforest_protocol.poses import pose_matrix

MAX_SIDE_PX = 2048
#: How far a ray may be from the optical axis, across or down. The work a frame takes grows with its field of view.
MAX_HALF_ANGLE_DEG = 72.0
MIN_VIEW_DEG = 1.0


@dataclass(frozen=True)
class Camera:
    """A camera's intrinsics in pixels, and its lens. The centre of the top-left pixel is (0, 0).

    `distortion` has OpenCV's order and meaning: nothing for "pinhole"; k1, k2, p1, p2, and optionally k3 or k3 to k6,
    for "brown_conrady"; k1 to k4 for "fisheye".
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    lens: Lens = "pinhole"
    distortion: tuple[float, ...] = ()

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
        object.__setattr__(self, "distortion", _checked_distortion(self.lens, self.distortion))
        nearest_edge = min(self.width / self.fx, self.height / self.fy) / 2
        if not self.is_pinhole and reach(self.lens, self.distortion) <= nearest_edge / 2:
            raise InputError(
                f"camera distortion folds the image over near its middle; give a {self.lens} lens's in OpenCV's order"
            )

    @property
    def is_pinhole(self) -> bool:
        """Whether the lens keeps straight lines straight. A fisheye never does, even with a distortion of zeros."""
        return self.lens != "fisheye" and not any(self.distortion)

    def project(self, points_m: NDArray[Any]) -> NDArray[np.float32]:
        """Pixel (column, row) of points shaped (..., 3). Points behind the lens count as 1 mm before it."""
        slopes = points_m[..., :2] / np.maximum(points_m[..., 2:], 1e-3)
        if not self.is_pinhole:
            slopes = distort(np.asarray(slopes, np.float64), self.lens, self.distortion)
        return np.asarray(slopes * (self.fx, self.fy) + (self.cx, self.cy), np.float32)

    def slopes(self, pixels: ArrayLike) -> NDArray[np.float32]:
        """The x / z and y / z of the rays through pixels (column, row) shaped (..., 2): the inverse of `project`.

        Both are NaN where the lens sends no ray to the pixel, or only one over MAX_HALF_ANGLE_DEG across or down.
        """
        slopes: NDArray[Any] = (np.asarray(pixels, np.float64) - (self.cx, self.cy)) / (self.fx, self.fy)
        if not self.is_pinhole:
            slopes = undistort(slopes, self.lens, self.distortion)
        within = np.abs(slopes) <= math.tan(math.radians(MAX_HALF_ANGLE_DEG))
        return np.where(within[..., :1] & within[..., 1:], slopes, np.nan).astype(np.float32)


def _finite(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def _checked_distortion(lens: Lens, distortion: Any) -> tuple[float, ...]:
    if not isinstance(lens, str) or lens not in DISTORTION_COUNTS:
        raise InputError(f"camera lens must be one of {', '.join(DISTORTION_COUNTS)}, not {lens!r:.40}")
    numbers = distortion.ravel().tolist() if isinstance(distortion, np.ndarray) else distortion  # OpenCV's is (1, 5)
    if not isinstance(numbers, tuple | list):
        raise InputError(f"camera distortion must be a list of numbers, not {distortion!r:.40}")
    if lens == "pinhole" and numbers:
        raise InputError("a pinhole camera has no distortion; give its lens as brown_conrady or fisheye")
    if len(numbers) not in DISTORTION_COUNTS[lens]:
        counts = " or ".join(map(str, DISTORTION_COUNTS[lens]))
        raise InputError(f"camera distortion must have {counts} numbers for a {lens} lens, not {len(numbers)}")
    return tuple(_finite("a term of camera distortion", number) for number in numbers)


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


def _millimetres(depth_m: NDArray[Any]) -> NDArray[np.uint16]:
    readable = (depth_m > 0) & (depth_m <= 65.535)
    # Millimetres held as floats would otherwise pass for a frame with no readings.
    if not readable.any() and (beyond := depth_m[np.isfinite(depth_m) & (depth_m > 0)]).size:
        raise InputError(f"floating-point depth must be in metres, but the nearest reading is {beyond.min():g}")
    with np.errstate(all="ignore"):  # what is not readable becomes anything, and then 0
        exact_mm = np.multiply(depth_m, 1000, dtype=np.float32)
        depth_mm: NDArray[np.uint16] = np.rint(exact_mm, out=exact_mm).astype(np.uint16)
    depth_mm *= readable
    return depth_mm


@dataclass(frozen=True, eq=False)
class Frame:
    """One depth image. `depth` is stored as contiguous uint16 millimetres, 0 for no reading.

    Floats are taken as metres (ROS REP 118); NaN, infinite, negative and over 65.535 m become no reading.
    `camera_to_world` is where the camera was, and overrides the tracker's for this frame. It is stored as a 4x4 matrix,
    and may be given as x, y, z, qx, qy, qz, qw. Whoever tracks the frame checks that it is rigid, and names the camera.
    """

    depth: NDArray[Any]
    camera: Camera
    timestamp: float = 0.0  # seconds
    camera_to_world: Any = None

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
        if self.camera_to_world is not None:
            object.__setattr__(self, "camera_to_world", pose_matrix("camera_to_world", self.camera_to_world))
