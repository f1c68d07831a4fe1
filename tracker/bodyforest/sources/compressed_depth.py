"""Depth in a ROS sensor_msgs/CompressedImage, as the `compressedDepth` and `compressed` transports write it."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest.sources.images import check_size, decode_png
from bodyforest_kernels.jit import inlined, kernel
from bodyforest_protocol import InputError
from bodyforest_protocol.ros import DEPTH_ENCODINGS

_HEADER = struct.Struct("<iff")  # an unused kind, and the two numbers that turn inverse depth into metres
_RVL_SIZE = struct.Struct("<II")
_NUMBER_BITS = 32


def encoding_of(message: Any) -> str:
    """The encoding of the image before it was compressed, from a format such as "16UC1; compressedDepth png"."""
    return str(message.format.partition(";")[0].strip())


def read_compressed_image(message: Any) -> NDArray[Any]:
    """The pixels: uint16 millimetres, or floating-point metres."""
    encoding, data = encoding_of(message), bytes(message.data)
    transport = message.format.partition(";")[2].split()
    if encoding not in DEPTH_ENCODINGS:
        raise InputError(f"the image's format is {message.format!r:.60}, not one of {', '.join(DEPTH_ENCODINGS)}")
    if "compressedDepth" not in transport:
        if "png" not in transport:
            raise InputError(f"the format {message.format!r:.60} has lost the depth; record compressedDepth")
        return decode_png(data)
    if len(data) < _HEADER.size + _RVL_SIZE.size:
        raise InputError("damaged: a compressed image is cut short")
    stored = (_decode_rvl if "rvl" in transport else decode_png)(data[_HEADER.size :])
    if encoding != "32FC1":
        return stored
    _, scale, offset = _HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(stored > 0, scale / (stored.astype(np.float32) - offset), np.nan)


def _decode_rvl(data: bytes) -> NDArray[np.uint16]:
    width, height = _RVL_SIZE.unpack_from(data)
    check_size(width, height)
    depth = np.zeros((height, width), np.uint16)
    words = np.frombuffer(data, "<u4", (len(data) - _RVL_SIZE.size) // 4, _RVL_SIZE.size)
    if not _fill_from_rvl(words, depth.ravel()):
        raise InputError("damaged: an RVL image's runs do not fill it")
    return depth


@kernel
def _fill_from_rvl(words: NDArray[np.uint32], depth: NDArray[np.uint16]) -> bool:
    """Wilson's RVL: runs of a count of zeros, a count of readings, and each reading's step from the one before.

    The words come from a user's file, so every index is checked. False unless the runs end at the last pixel.
    """
    pixel = place = reading = 0
    while pixel < len(depth):
        zeros, place = _next_number(words, place)
        count, place = _next_number(words, place)
        first, pixel = pixel + zeros, pixel + zeros + count
        if min(zeros, count) < 0 or pixel > len(depth):
            return False
        for at in range(first, pixel):
            step, place = _next_number(words, place)
            if step < 0:
                return False
            reading += (step >> 1) ^ -(step & 1)  # the lowest bit is the sign
            depth[at] = reading
    return True


@inlined
def _next_number(words: NDArray[np.uint32], place: int) -> tuple[int, int]:
    """The number that starts at a nibble, or -1 if it has no end, and the place of the nibble after it.

    A word holds nibbles, highest first. Each gives 3 bits, lowest first, and says whether more follow.
    """
    number = shift = 0
    while place < 8 * len(words) and shift < _NUMBER_BITS:
        nibble = int(np.int64(words[place >> 3])) >> 28 - 4 * (place & 7) & 15
        number, shift, place = number | (nibble & 7) << shift, shift + 3, place + 1
        if nibble < 8:
            return number, place
    return -1, place
