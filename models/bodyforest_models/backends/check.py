"""The check of the cuda back end as it opens: on one built-in frame, it must answer as the NumPy reference does."""

from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from bodyforest_kernels.lens import lens_of
from bodyforest_kernels.reference.window import cut
from bodyforest_kernels.structures import Evidence
from bodyforest_kernels.window import Window, WindowCamera
from bodyforest_models.backends.base import ModelBackend
from bodyforest_models.backends.reference import ReferenceBackend
from bodyforest_models.detections import Detections
from bodyforest_models.model import Model
from bodyforest_protocol import Camera, Frame, UnavailableError

#: A synthetic room with two people, its camera, and the spine of one of them.
_DEPTH_FILE = Path(__file__).with_name("check_frame.npy")
_CAMERA = Camera(212, 120, 126.3, 126.3, 109.7, 61.7)
_SPINE_M = (0.65, -0.11, 2.55)
#: Several times what rounding and the order of sums come to in the back ends' tests, and far less than a fault does.
_MAX_WRONG_SHARE, _MAX_ERROR, _MAX_MEDIAN_MISS_M = 0.05, 0.02, 0.01
#: A doubtful candidate may come and go with rounding.
_SURE = 0.6

_passed: WeakSet[Model] = WeakSet()


class _Answer(NamedTuple):
    evidence: Evidence
    found: Detections


def _answer(backend: ModelBackend) -> _Answer:
    model, frame = backend.model, Frame(np.load(_DEPTH_FILE), _CAMERA)
    if not model.window_px:
        return _Answer(backend.evidence(frame), backend.detect(frame))
    window = Window(_SPINE_M, (0, -model.schema.axis_m, 0))
    view = WindowCamera.of(window, model.schema, model.window_px, model.focal_px)
    work, _ = cut(frame.depth, lens_of(_CAMERA).sharpest, view)
    survey = backend.survey(frame)
    survey.paint([one for one in survey.sight([window, window]) if one])  # The second is a copy, and is left out.
    return _Answer(backend.window_evidence(work, view), survey.detections())


def _difference(got: _Answer, want: _Answer) -> str | None:
    _, mine, theirs = np.intersect1d(got.evidence.cells, want.evidence.cells, return_indices=True)
    is_close = abs(got.evidence.parts[mine] - want.evidence.parts[theirs]).max(1, initial=0) < _MAX_ERROR
    is_close &= abs(got.evidence.votes[mine] - want.evidence.votes[theirs]).max((1, 2), initial=0) < _MAX_ERROR
    cells = max(len(got.evidence.cells), len(want.evidence.cells))
    if cells - is_close.sum() > 1 + _MAX_WRONG_SHARE * cells:
        return f"the parts or votes of {cells - is_close.sum()} cells of {cells} differ"
    for one, other in (got.found, want.found), (want.found, got.found):
        for positions_m in one.positions_m[one.confidences > _SURE]:
            misses_m = np.median(np.linalg.norm(other.positions_m - positions_m, axis=2), axis=1)
            if not (misses_m < _MAX_MEDIAN_MISS_M).any():
                return "the joints differ"
    if np.mean(got.found.parts != want.found.parts) > _MAX_WRONG_SHARE * np.mean(want.found.parts > 0) + 0.005:
        return "the maps differ"
    return None


def check(backend: ModelBackend) -> None:
    """Raises UnavailableError if the answers differ. A model that has passed is not checked again."""
    if backend.model not in _passed:
        if difference := _difference(_answer(backend), _answer(ReferenceBackend(backend.model))):
            raise UnavailableError(f"the GPU's answer for a built-in frame is wrong: {difference}")
        _passed.add(backend.model)
