"""A camera file: a clip's camera.json, with the intrinsics, the frame rate and the depth unit, or another tool's."""

import json
import logging
import math
import re
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from bodyforest.sources.calibration_formats import Size, camera_from_tool, fold, parse_xml, parse_yaml
from bodyforest.sources.source import errors_naming
from bodyforest_protocol import Camera, Frame, InputError

log = logging.getLogger(__name__)

#: A camera as a user gives it: itself, or the path of a camera file.
GivenCamera = Camera | str | Path

MILLIMETRE = 0.001
MAX_FILE_BYTES = 1 << 20
_FARTHEST_MM = 65535
_INTRINSICS = ("width", "height", "fx", "fy", "cx", "cy")
_KEYS = (*_INTRINSICS, "lens", "distortion", "fps", "depth_scale")
#: What other programs call the depth unit, folded.
_UNIT_KEY = re.compile(r"depth.*(unit|scal|factor|shift|divisor).*|units?")
_UNIT_NAMES_M = {"mm": MILLIMETRE, "cm": 0.01}


@dataclass(frozen=True)
class Calibration:
    camera: Camera
    fps: float | None = None
    depth_scale: float = MILLIMETRE  # metres a unit of an integer image

    def __post_init__(self) -> None:
        if self.fps is not None and not _within(self.fps, 0.001, 1000):
            raise InputError(f"fps must be a number from 0.001 to 1000, not {self.fps!r}")
        if not _within(self.depth_scale, 1e-6, 0.1):
            raise InputError(
                f"depth_scale must be metres a unit, from 1e-6 to 0.1 (0.001 for millimetres), not {self.depth_scale!r}"
            )

    def frame(self, depth: NDArray[Any], timestamp: float) -> Frame:
        """A Frame of an image in this unit. Readings too far for uint16 millimetres become no reading."""
        if self.depth_scale != MILLIMETRE and depth.dtype.kind == "u" and depth.dtype.itemsize == 2:
            depth = cv2.LUT(depth.astype(np.uint16, copy=False), _millimetres_by_unit(self.depth_scale))
        return Frame(depth, self.camera, timestamp)


@lru_cache(8)
def _millimetres_by_unit(depth_scale: float) -> NDArray[np.uint16]:
    """What each of the 65,536 stored values stands for."""
    depth_mm = np.rint(np.arange(1 << 16, dtype=np.uint16) * np.float32(depth_scale / MILLIMETRE))
    return np.where(depth_mm <= _FARTHEST_MM, depth_mm, 0).astype(np.uint16)


def _within(value: object, low: float, high: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high


def read_calibration(camera: GivenCamera, size: Size, clips_file: Path | None = None) -> Calibration:
    """The calibration of images of `size`. Where `camera` holds only intrinsics, `clips_file` gives the rest."""
    given = camera if isinstance(camera, Camera) else _read_camera_file(Path(camera), size)
    if isinstance(given, Calibration):
        return given
    return replace(read_calibration(clips_file, size), camera=given) if clips_file else Calibration(given)


def _read_camera_file(path: Path, size: Size) -> Calibration | Camera:
    with errors_naming(path):
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError("too large for a camera file")
        parse = {".yaml": parse_yaml, ".yml": parse_yaml, ".xml": parse_xml}.get(path.suffix.lower(), parse_json)
        try:
            values = parse(content)
        except RecursionError:
            raise InputError("nested too deeply for a camera file") from None
        if not isinstance(values, dict):
            raise InputError(f"must hold a JSON object with {', '.join(_INTRINSICS)}, or a camera matrix")
        folded = {fold(key): value for key, value in values.items() if value is not None}
        if "fx" not in folded and (camera := camera_from_tool(folded, size)):
            if parse is parse_json and "intrinsicmatrix" in folded and _within(folded.get("depthscale"), 10, 1e6):
                return Calibration(camera, folded.get("fps"), 1 / folded["depthscale"])  # Open3D's is units a metre
            return camera
        if parse is not parse_json:
            raise InputError("has no camera_matrix")
        calibration = _calibration(folded)
        unknown = {key: value for key, value in values.items() if fold(key) not in map(fold, _KEYS)}
        for key, value in unknown.items():
            _check_other_unit(key, value, calibration.depth_scale)
    if unknown:
        log.warning("%s: passing over %.200s; the keys are %s", path, ", ".join(map(repr, unknown)), ", ".join(_KEYS))
    return calibration


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(content, object_pairs_hook=_without_twins, parse_int=_number, parse_float=_number)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None


def _number(text: str) -> float:
    """JSON has one kind of number, so 640.0 is a width."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    folded: dict[str, Any] = {}
    for key, value in pairs:
        if folded.setdefault(fold(key), value) not in (value,):
            raise InputError(f"{key!r} is given twice, with different values")
    return dict(pairs)


def _calibration(folded: dict[str, Any]) -> Calibration:
    if missing := [name for name in _INTRINSICS if name not in folded]:
        raise InputError(f"lacks {', '.join(missing)}")
    given = {name: folded[fold(name)] for name in _KEYS if fold(name) in folded}
    others = {name: given.pop(name) for name in ("fps", "depth_scale") if name in given}
    if "lens" not in given and isinstance(terms := given.get("distortion"), list) and len(terms) in (5, 8):
        given["lens"] = "brown_conrady"  # no other lens takes so many
    return Calibration(Camera(**given), **others)


def _check_other_unit(key: str, value: object, depth_scale: float) -> None:
    """Refuse another program's key for the depth unit unless it agrees, in metres, in millimetres or as a divisor."""
    unit = _UNIT_NAMES_M.get(value.lower()) if isinstance(value, str) else value
    if not (_UNIT_KEY.fullmatch(fold(key)) and isinstance(unit, int | float)):
        return
    if not any(math.isclose(unit, same, rel_tol=1e-3) for same in (depth_scale, depth_scale * 1000, 1 / depth_scale)):
        raise InputError(
            f"{key!r} is {value!r}, but depth would be read in units of {depth_scale:g} m; "
            "give the metres of one unit as depth_scale in its place"
        )


def write_camera_file(path: Path, calibration: Calibration) -> None:
    values = asdict(calibration)
    path.write_text(json.dumps(values.pop("camera") | values) + "\n")
