"""Noticing input that is valid but very likely wrong: depth or time in another unit, or another image's intrinsics."""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bodyforest.sources.timestamps import LONGEST_USUAL_STEP_S
from bodyforest_protocol import JOINTS, PARENTS, Camera, Frame, Person
from bodyforest_protocol.faults import ToldFaults

log = logging.getLogger(__name__)

#: A fault, and what was seen of it in one frame, or None where the frame speaks against it.
_Finding = tuple[str, str | None]

_FRAMES_BETWEEN_CHECKS, _EARLY_CHECKS, _FRAMES_BETWEEN_LATE_CHECKS = 15, 6, 90
_SAMPLED_PIXELS = 1500
_FEWEST_READINGS = 30

# A scene's distance is the geometric mean of its 2nd and 50th percentiles of depth. Rooms, people and hands from
# Kinects, Xtions and RealSenses gave 0.44 to 4.4 m.
_NEAREST_SCENE_M, _FARTHEST_SCENE_M = 0.35, 5.0
_BEYOND_ANYONE_M = 10.0
#: Neighbouring pixels differ at least ten times more with their bytes swapped, in those same images.
_SWAPPED_ROUGHNESS = 3.0
#: As shares of the width and the height. An Azure Kinect's narrow mode is 0.11 off in height by design.
_MOST_OFF_CENTRE = (0.11, 0.15)

#: People in those images measured 1.0 to 2.1 m, and mostly over 2.4 m at half the focal length.
_SHORTEST_M, _TALLEST_M = 0.7, 2.25
_SURE = 0.9
#: The joints at the ends of the bones from head to ankles, and each bone's share of a height.
_UPRIGHT_BONES = {"spine": 1, "neck": 1, "head": 1} | {
    f"{side}_{joint}": 0.5 for side in ("left", "right") for joint in ("knee", "ankle")
}
_BONE_ENDS = [JOINTS.index(name) for name in _UPRIGHT_BONES]
_BONE_STARTS = [PARENTS[joint] for joint in _BONE_ENDS]
_HEIGHT_OF_BONES = 1.12  # an adult of 1.70 m has 1.51 m of them


class PlausibilityCheck:
    """Watches one camera's frames and results, and warns of a fault for as long as most checks show it.

    It checks one frame in fifteen, and one in ninety once all has long been well. Each fault is logged once, and is in
    the `warnings` of every result meanwhile.
    """

    def __init__(self) -> None:
        self._told = ToldFaults()
        self._camera: Camera | None = None
        self._frames_to_pass = 0
        self._clean_checks = 0  # in a row, that showed no fault
        self._timestamps: deque[float] = deque(maxlen=_FRAMES_BETWEEN_CHECKS)
        self._votes: Counter[str] = Counter()  # checks that showed each fault, less those that did not
        self._texts: dict[str, str] = {}
        self._warnings: tuple[str, ...] = ()

    def warnings(self, frame: Frame, people: Sequence[Person]) -> tuple[str, ...]:
        """Take in a frame and its people, and return the warnings that now stand."""
        if frame.camera is not self._camera and frame.camera != self._camera:
            self._frames_to_pass, self._clean_checks, self._votes, self._texts = 0, 0, Counter(), {}
        self._camera = frame.camera
        self._timestamps.append(frame.timestamp)
        if self._frames_to_pass:
            self._frames_to_pass -= 1
        else:
            self._check(frame, people)
            is_well = self._clean_checks >= _EARLY_CHECKS
            self._frames_to_pass = (_FRAMES_BETWEEN_LATE_CHECKS if is_well else _FRAMES_BETWEEN_CHECKS) - 1
        return self._warnings

    def _check(self, frame: Frame, people: Sequence[Person]) -> None:
        findings = (
            _check_centre(frame.camera),
            *_check_depth(frame.depth, bool(people)),
            *_check_heights(people),
            *_check_times(self._timestamps),
        )
        self._clean_checks = 0 if any(seen for _, seen in findings) else self._clean_checks + 1
        for fault, seen in findings:
            self._votes[fault] += 1 if seen else -1
            if seen:
                self._texts.setdefault(fault, f"{fault}: {seen}")
        self._warnings = tuple(text for fault, text in self._texts.items() if self._votes[fault] > 0)
        for warning in self._told.take_new(self._warnings):
            log.warning("%s", warning)


@contextmanager
def each_fault_logged_once() -> Iterator[None]:
    """For a server, where every call has a tracker of its own and one client's fault would fill the log."""
    told = ToldFaults()

    def is_new(record: logging.LogRecord) -> bool:
        return bool(told.take_new([record.getMessage()]))

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _check_centre(camera: Camera) -> _Finding:
    fault = "the intrinsics are probably those of another resolution"
    across, down = (camera.cx + 0.5) / camera.width, (camera.cy + 0.5) / camera.height
    if abs(across - 0.5) <= _MOST_OFF_CENTRE[0] and abs(down - 0.5) <= _MOST_OFF_CENTRE[1]:
        return fault, None
    return fault, (
        f"cx and cy are {camera.cx:.0f} and {camera.cy:.0f}, far from the middle of {camera.width}x{camera.height} "
        "pixels; unless the images were cropped, scale fx, fy, cx and cy to their size"
    )


def _check_depth(depth_mm: NDArray[np.uint16], has_people: bool) -> Iterator[_Finding]:
    step = max(1, math.isqrt(depth_mm.size // _SAMPLED_PIXELS))
    pairs = np.stack([depth_mm[::step, :-1:step].ravel(), depth_mm[::step, 1::step].ravel()])
    pairs = pairs[:, pairs.all(0)]  # (2, n): readings, and their neighbours to the right
    if pairs.shape[1] < _FEWEST_READINGS:
        return
    roughness, swapped_roughness = (np.abs(one[0].astype(np.int32) - one[1]).sum() for one in (pairs, pairs.byteswap()))
    is_swapped = roughness > _SWAPPED_ROUGHNESS * swapped_roughness
    seen = "the image is noise as it is, and smooth with each pixel's two bytes swapped; read it in the other order"
    yield "depth probably has its bytes in the wrong order", seen if is_swapped else None
    if not is_swapped:
        readings_m = np.sort(pairs[0]) / 1000
        nearest_m, median_m = readings_m[len(readings_m) // 50], readings_m[len(readings_m) // 2]
        yield "depth is probably not in millimetres", _wrong_unit(nearest_m, median_m, has_people)


def _wrong_unit(nearest_m: float, median_m: float, has_people: bool) -> str | None:
    """Finding someone vouches for a scene that is unusually near or far."""
    scene_m = math.sqrt(nearest_m * median_m)
    if nearest_m > _BEYOND_ANYONE_M or (scene_m > _FARTHEST_SCENE_M and not has_people):
        return (
            f"nearly all of it is beyond {nearest_m:.1f} m, and half beyond {median_m:.1f} m; convert it, or give a "
            "clip its depth_scale (0.0002 for TUM's data sets, 0.00025 for an L515, 0.0001 for a D405)"
        )
    if scene_m < _NEAREST_SCENE_M and not has_people:
        return (
            f"half of it is within {median_m:.2f} m; convert it, or give a clip its depth_scale (0.01 for centimetres)"
        )
    return None


def _check_heights(people: Sequence[Person]) -> Iterator[_Finding]:
    for person in people:
        if person.confidence < _SURE or not person.schema.has_body_joints:
            continue
        lengths_m = np.linalg.norm(person.positions[_BONE_ENDS] - person.positions[_BONE_STARTS], axis=1)
        height_m = _HEIGHT_OF_BONES * float(lengths_m @ list(_UPRIGHT_BONES.values()))
        seen = f"someone measures {height_m:.2f} m tall; check fx, fy and the unit of depth"
        yield "the scene is probably out of scale", None if _SHORTEST_M <= height_m <= _TALLEST_M else seen


def _check_times(timestamps: Sequence[float]) -> Iterator[_Finding]:
    if len(timestamps) == _FRAMES_BETWEEN_CHECKS:
        step_s = min(later - earlier for earlier, later in pairwise(timestamps))
        seen = f"frames are at least {step_s:.3g} apart, too long to follow anyone; give capture times in seconds"
        yield "timestamps are probably not in seconds", seen if step_s > LONGEST_USUAL_STEP_S else None
