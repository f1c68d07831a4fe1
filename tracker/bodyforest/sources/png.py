"""The pixels of a 16-bit grey PNG.

General decoders are slower, libpng writes its complaints to standard error,
and Pillow leaves missing rows black. This is the one case that depth needs, with every checksum checked.
"""

import struct
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from bodyforest_kernels.jit import inlined, kernel

_SIGNATURE_BYTES = 8
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
#: Adam7's passes: first row, first column, row step, column step.
_INTERLACED = ((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1))
_PLAIN = ((0, 0, 1, 1),)


def decode_grey16(content: bytes, width: int, height: int, interlaced: bool) -> NDArray[np.uint16]:
    """Of a file whose header has been checked. Raises ValueError for damage."""
    depth = np.empty((height, width), np.uint16)
    passes = [depth[top::down, left::across] for top, left, down, across in (_INTERLACED if interlaced else _PLAIN)]
    passes = [pixels for pixels in passes if pixels.size]
    sizes = [len(pixels) + pixels.nbytes for pixels in passes]
    filtered = np.frombuffer(_inflated(_image_data(content), sum(sizes)), np.uint8)
    for pixels, rows in zip(passes, np.split(filtered, np.cumsum(sizes)[:-1]), strict=True):
        rows = rows.reshape(len(pixels), -1)
        if rows[:, 0].max() > _PAETH:
            raise ValueError("a row has an unknown filter")
        pixels[:] = _unfiltered(rows)[1:].view(">u2")
    return depth


def _image_data(content: bytes) -> bytes:
    view, start = memoryview(content), _SIGNATURE_BYTES
    pieces: list[memoryview] = []
    while start + 12 <= len(content):
        size, kind = struct.unpack_from(">I4s", content, start)
        end = start + 8 + size
        if end + 4 > len(content):
            break
        if isal_zlib.crc32(view[start + 4 : end]) != struct.unpack_from(">I", content, end)[0]:
            raise ValueError("a checksum is wrong")
        if kind == b"IEND":
            return b"".join(pieces)
        if kind == b"IDAT":
            pieces.append(view[start + 8 : end])
        start = end + 4
    raise ValueError("it is cut short")


def _inflated(data: bytes, size: int) -> bytes:
    inflater = isal_zlib.decompressobj()
    try:
        inflated = inflater.decompress(data, size + 1)
    except isal_zlib.error as error:  # type: ignore[misc]  # its stub declares an instance
        raise ValueError(error) from None
    if len(inflated) != size or not inflater.eof:
        raise ValueError("its pixels do not match its size")
    return inflated


@inlined
def _paeth(left: Any, above: Any, corner: Any) -> Any:
    """Of the three, the nearest to left + above - corner, with PNG's order of ties; in selects, not branches."""
    low, high = min(left, above), max(left, above)
    threshold = 3 * corner - left - above
    middle = low if high <= threshold else corner
    return high if threshold <= low else middle


@kernel
def _unfiltered(rows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Rows of a filter byte and big-endian pixels in; rows of pixels out, under one row of zeros.

    Each byte depends on the one two before it. The high and the low bytes are two such chains, which are kept in
    registers and advanced together so that their latencies overlap.
    """
    out = np.empty((rows.shape[0] + 1, rows.shape[1] - 1), np.uint8)
    out[0] = 0
    for row in range(rows.shape[0]):
        kind, given, above, line = rows[row, 0], rows[row, 1:], out[row], out[row + 1]
        high = low = high_corner = low_corner = 0
        if kind == _PAETH:
            for pixel in range(len(line) // 2):
                high_above, low_above = above[2 * pixel] + 0, above[2 * pixel + 1] + 0  # + 0 widens to int64
                high = (given[2 * pixel] + _paeth(high, high_above, high_corner)) & 255
                low = (given[2 * pixel + 1] + _paeth(low, low_above, low_corner)) & 255
                line[2 * pixel], line[2 * pixel + 1] = high, low
                high_corner, low_corner = high_above, low_above
        elif kind == _AVERAGE:
            for pixel in range(len(line) // 2):
                high = (given[2 * pixel] + ((high + above[2 * pixel]) >> 1)) & 255
                low = (given[2 * pixel + 1] + ((low + above[2 * pixel + 1]) >> 1)) & 255
                line[2 * pixel], line[2 * pixel + 1] = high, low
        elif kind == _SUB:
            for pixel in range(len(line) // 2):
                high, low = high + given[2 * pixel], low + given[2 * pixel + 1]
                line[2 * pixel], line[2 * pixel + 1] = high, low
        else:
            for byte in range(len(line)):
                line[byte] = given[byte] + (above[byte] if kind == _UP else 0)
    return out
