"""What the built-in back ends of one model share: their steps, and the way through a lens."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bodyforest_kernels.arrays import I32, U16
from bodyforest_kernels.grid import CELL_PX, FAR_MM
from bodyforest_kernels.lens import lens_of
from bodyforest_kernels.structures import Evidence, People
from bodyforest_kernels.window import LabelledCells, WindowCamera
from bodyforest_models.backends.host_survey import CPU_SAMPLING, HostSurvey
from bodyforest_models.backends.survey import Survey
from bodyforest_models.detections import Detections
from bodyforest_models.model import Model
from bodyforest_protocol import Frame, InputError


class ModelBackend(ABC):
    """One model on one device. No step reads what another left behind."""

    name: str
    sampling = CPU_SAMPLING

    def __init__(self, model: Model) -> None:
        self.model = model
        self.lens = lru_cache(1)(lens_of)  # which keeps the last camera's tables alive

    @abstractmethod
    def evidence(self, frame: Frame) -> Evidence:
        """Of a pinhole camera's frame, for training and for tests. The arrays may be good only until the next call."""

    @abstractmethod
    def detect_straight(self, frame: Frame) -> Detections:
        """`detect` for a pinhole camera."""

    @abstractmethod
    def window_evidence(self, work: U16, view: WindowCamera) -> Evidence:
        """A look's `evidence`, from the image that `cut` gives."""

    @abstractmethod
    def read_window(self, work: U16, view: WindowCamera) -> People:
        """The one who is meant, in the window's space, or nobody."""

    def read_windows(self, works: Sequence[U16], views: Sequence[WindowCamera]) -> list[People]:
        return list(map(self.read_window, works, views, strict=True))

    def survey(self, frame: Frame) -> Survey:
        """Start a look's work on a frame."""
        return HostSurvey(self, frame)

    def straightened(self, frame: Frame) -> tuple[Frame, I32]:
        """The work image as a frame of a pinhole camera, and the given frame's pixel that each of its pixels shows."""
        straight = self.lens(frame.camera).straightened(self.model.focal_px)
        return Frame(self.sampling.gather(frame.depth, straight.sources), straight.camera), straight.sources

    def detect(self, frame: Frame) -> Detections:
        if self.model.window_px:
            raise InputError("a look reads windows: pair it with a finder")
        if frame.camera.is_pinhole:
            return self.detect_straight(frame)
        small, sources = self.straightened(frame)
        found, camera, at_cells = self.detect_straight(small), small.camera, (slice(None, None, CELL_PX),) * 2
        cells = LabelledCells(
            (found.person_map[at_cells] * np.uint16(256) + found.parts[at_cells]).astype(np.uint16),
            np.where(small.depth[at_cells] > 0, small.depth[at_cells], np.uint16(FAR_MM)),
            np.array([(camera.fx, 0, camera.cx), (0, camera.fy, camera.cy), (0, 0, 1)], np.float32),
            1.0,
            sources[at_cells].copy(),
        )
        parts, person_map = np.zeros((2, *frame.depth.shape), np.uint8)
        self.sampling.paint(frame.depth, self.lens(frame.camera), cells, parts, person_map)
        return Detections(found.confidences, found.positions_m, found.joint_confidences, parts, person_map)
