"""Reading one depth image. Pillow checks its header, and a quicker library, which refuses missing rows, decodes it."""

import io
import logging
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin, TiffImagePlugin

from bodyforest_protocol import MAX_SIDE_PX, InputError

_MAX_FILE_BYTES = 64 << 20
_DEPTH_MODES = ("I;16", "I;16B", "I;16L", "F")
_DAMAGE = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    TypeError,
    TokenError,
    struct.error,
    cv2.error,
    imagecodecs.PngError,
)
_ONE_TIFF_AT_A_TIME = threading.Lock()  # the settings that silence the libraries are the whole process's

# libpng warns of colour profiles and other notes that depth has no use for.
logging.getLogger("imagecodecs").addFilter(lambda record: not record.getMessage().startswith("PNG warning"))

# Pillow takes a TIFF of 64-bit floats, NumPy's usual type, for a damaged one unless its table lists them.
for _order, _raw_mode in ((TiffImagePlugin.II, "F;64F"), (TiffImagePlugin.MM, "F;64BF")):
    TiffImagePlugin.OPEN_INFO.setdefault((_order, 1, (3,), 1, (64,), ()), ("F", _raw_mode))


def read_depth(path: Path) -> NDArray[Any]:
    """The image as stored: uint16 units or floating-point metres."""
    with _damage_refused(path.suffix):
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"the file is over {_MAX_FILE_BYTES >> 20} MB, more than a depth image needs")
        return _READERS[path.suffix.lower()](path)


def decode_png(content: bytes) -> NDArray[Any]:
    with _damage_refused(".png"):
        with PngImagePlugin.PngImageFile(io.BytesIO(content)) as image:
            _check_header(image)
        return np.atleast_3d(imagecodecs.png_decode(content))[..., 0]  # a "transparent" value adds a second channel


@contextmanager
def _damage_refused(suffix: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"damaged, or not a {suffix} file ({error})"
        raise InputError(" ".join(cause.split())) from None


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PX:
        raise InputError(f"the image is {width}x{height}; the limit is {MAX_SIDE_PX}x{MAX_SIDE_PX}")


def _check_header(image: Image.Image) -> None:
    check_size(*image.size)
    if image.mode in ("1", "L", "LA"):
        raise InputError("an 8-bit image is a picture of depth, not depth; save the camera's 16-bit values")
    if image.mode == "I":
        raise InputError("the image holds signed or 32-bit integers; save uint16 or floating-point metres")
    if image.mode not in _DEPTH_MODES:
        raise InputError("a colour image is colourised depth or a photograph; save the camera's 16-bit values")


def _read_png(path: Path) -> NDArray[Any]:
    return decode_png(path.read_bytes())


def _read_tiff(path: Path) -> NDArray[Any]:
    with _ONE_TIFF_AT_A_TIME, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # about tags that we do not read
        with TiffImagePlugin.TiffImageFile(path) as image:
            _check_header(image)
            if image.is_animated:
                raise InputError("the TIFF has several pages; save one frame a file")
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        try:
            depth = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        finally:
            cv2.utils.logging.setLogLevel(level)
    if depth is None:
        raise InputError("damaged: its pixels cannot be decoded")
    return depth


def _read_npy(path: Path) -> NDArray[Any]:
    stored = np.lib.format.open_memmap(path, mode="r")  # never unpickles, and reads no pixel yet
    if stored.ndim != 2 and stored.shape[2:] != (1,):
        raise InputError(f"depth must have one channel, shaped (height, width), not {stored.shape}")
    check_size(stored.shape[1], stored.shape[0])
    return np.array(stored).reshape(stored.shape[:2])


_READERS = {".png": _read_png, ".tif": _read_tiff, ".tiff": _read_tiff, ".npy": _read_npy}
IMAGE_SUFFIXES = tuple(_READERS)
