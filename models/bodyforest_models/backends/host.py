"""What the back ends that find people on the CPU share: all but the making of Evidence."""

from abc import ABC, abstractmethod

import numpy as np

from bodyforest_kernels.arrays import F32, I32, read_only
from bodyforest_kernels.cpu.finder import PeopleFinder
from bodyforest_kernels.cpu.image import resample
from bodyforest_kernels.cpu.team import Team
from bodyforest_kernels.grid import FAR_MM, Grid
from bodyforest_kernels.structures import Evidence
from bodyforest_models.detections import Detections
from bodyforest_models.model import Model
from bodyforest_protocol import Camera, Frame


class HostBackend(ABC):
    def __init__(self, model: Model, team: Team) -> None:
        self._model, self._team = model, team
        self._camera: Camera | None = None
        self._shape = (0, 0)

    def _allocate(self) -> None:
        """Make the working buffers for a new size of grid."""
        grid = self._grid
        self._work = np.full(grid.work_shape[0] * grid.work_shape[1] + 1, FAR_MM, np.uint16)
        self._cell_mm = np.empty(grid.shape[0] * grid.shape[1], np.uint16)
        self._cells = np.empty(len(self._cell_mm), np.int32)
        self._finder = PeopleFinder(grid.shape, self._model.decoder, self._team)

    def _resample(self, frame: Frame) -> I32:
        """Fill the work image, and return the cells in range."""
        if frame.camera != self._camera:
            shape, self._camera, self._shape = self._shape, None, (0, 0)  # so that a failure leaves nothing trusted
            self._grid = Grid.of(frame.camera, self._model.focal_px)
            if self._grid.shape != shape:
                self._allocate()
            self._camera, self._shape = frame.camera, self._grid.shape
        sources = self._grid.y.sources, self._grid.x.sources
        return self._cells[: resample(read_only(frame.depth), *sources, self._work, self._cell_mm, self._cells)]

    @abstractmethod
    def evidence(self, frame: Frame) -> Evidence:
        """Must call `_resample`."""

    def detect(self, frame: Frame) -> Detections:
        evidence = self.evidence(frame)
        positions_m, confidences = self._finder.find(evidence, self._cell_mm, self._grid)
        maps = self._finder.maps(read_only(frame.depth), self._cell_mm, self._grid)
        return Detections(confidences[:, 0].copy(), positions_m, confidences[:, 1:].copy(), *maps)

    def traits(self) -> F32:
        """What the judge saw in the last frame, a row for each candidate; for training it."""
        return self._finder.traits()
