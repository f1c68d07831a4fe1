"""A sensor_msgs Image and CameraInfo as a Frame."""

from typing import Any

import numpy as np

from bodyforest_protocol import Camera, Frame, InputError

_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}  # millimetres and metres, by REP 118


def read_frame(image: Any, info: Any) -> Frame:
    if image.encoding not in _ENCODINGS:
        raise InputError(f"the depth image's encoding is {image.encoding!r}, not one of {', '.join(_ENCODINGS)}")
    pixel = np.dtype((">" if image.is_bigendian else "<") + _ENCODINGS[image.encoding])
    if image.step < image.width * pixel.itemsize or len(image.data) != image.height * image.step:
        raise InputError(f"{len(image.data)} bytes in rows of {image.step} are not {image.width}x{image.height} pixels")
    depth = np.ndarray((image.height, image.width), pixel, image.data, strides=(image.step, pixel.itemsize))
    return Frame(depth, _camera(info), image.header.stamp.sec + image.header.stamp.nanosec / 1e9)


def _camera(info: Any) -> Camera:
    """Of the rectified image, after the driver's cropping and binning (REP 104)."""
    if info.p[0]:
        fx, cx, fy, cy = (float(info.p[index]) for index in (0, 2, 5, 6))
    else:
        fx, cx, fy, cy = (float(info.k[index]) for index in (0, 2, 4, 5))
    roi, across, down = info.roi, info.binning_x or 1, info.binning_y or 1
    width, height = (roi.width or info.width) // across, (roi.height or info.height) // down
    return Camera(width, height, fx / across, fy / down, (cx - roi.x_offset) / across, (cy - roi.y_offset) / down)
