"""What the back ends that find people on the CPU share: all but the making of Evidence."""

from abc import abstractmethod
from functools import lru_cache, partial

import numpy as np

from bodyforest_kernels.arrays import F32, U8, U16, read_only
from bodyforest_kernels.cpu.decoding import Decoding
from bodyforest_kernels.cpu.image import fill_maps, list_cells, resample
from bodyforest_kernels.grid import FAR_MM, MIN_RANGE_MM, Cells, Grid, cell_area
from bodyforest_kernels.reference.people import label_cells
from bodyforest_kernels.structures import Evidence, People
from bodyforest_kernels.window import WindowCamera
from bodyforest_models.backends.base import ModelBackend
from bodyforest_models.detections import Detections
from bodyforest_models.model import Model
from bodyforest_protocol import Frame


def _cells(work: U16, range_mm: tuple[int, int], slopes_x: F32, slopes_y: F32, focal_px: float) -> Cells:
    depth_mm = np.empty((len(slopes_y), len(slopes_x)), np.uint16)
    listed = np.empty(depth_mm.size, np.int32)
    in_range = listed[: list_cells(work, range_mm, depth_mm, listed)]
    return Cells(work, depth_mm, in_range, slopes_x, slopes_y, cell_area(focal_px))


class HostBackend(ModelBackend):
    """Keeps the tables of the last camera, and scratch for the last size of grid."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._grid = lru_cache(1)(partial(Grid.of, focal_px=model.focal_px))
        self._decoding = model.decoder and lru_cache(1)(
            partial(Decoding, model.decoder, model.schema, model.max_candidates)
        )

    @abstractmethod
    def _frame_evidence(self, frame: Frame, cells: Cells) -> Evidence: ...

    @abstractmethod
    def _encoded_evidence(self, encoded: U8, cells: Cells) -> Evidence: ...

    def frame_cells(self, frame: Frame) -> Cells:
        grid = self._grid(frame.camera)
        work = np.empty(grid.work_shape[0] * grid.work_shape[1] + 1, np.uint16)
        work[-1] = FAR_MM
        resample(read_only(frame.depth), grid.y.sources, grid.x.sources, work)
        return _cells(work, (MIN_RANGE_MM, self.model.max_range_mm), grid.x.slopes, grid.y.slopes, grid.focal_px)

    def _window_cells(self, work: U16, view: WindowCamera) -> Cells:
        return _cells(work.ravel(), view.range_mm(self.model.schema), *view.cell_slopes, view.focal_px)

    def _people(self, cells: Cells, evidence: Evidence) -> People:
        if not self._decoding:
            return label_cells(cells.depth_mm.shape, evidence)
        return self._decoding(cells.depth_mm.size).find_people(cells, evidence)

    def evidence(self, frame: Frame) -> Evidence:
        return self._frame_evidence(frame, self.frame_cells(frame))

    def window_evidence(self, work: U16, view: WindowCamera) -> Evidence:
        encoded = self.sampling.encode_window(work, view, self.model.schema)
        return self._encoded_evidence(encoded, self._window_cells(work, view))

    def read_window(self, work: U16, view: WindowCamera) -> People:
        cells, encoded = self._window_cells(work, view), self.sampling.encode_window(work, view, self.model.schema)
        return self._people(cells, self._encoded_evidence(encoded, cells))

    def read_frame(self, frame: Frame) -> tuple[People, Detections]:
        """`detect_straight`, with what the judge saw."""
        cells, grid = self.frame_cells(frame), self._grid(frame.camera)
        people = self._people(cells, self._frame_evidence(frame, cells))
        maps = np.empty(frame.depth.shape, np.uint8), np.empty(frame.depth.shape, np.uint8)
        rows, columns = (grid.y.cell_before, grid.y.cost_before), (grid.x.cell_before, grid.x.cost_before)
        fill_maps(read_only(frame.depth), cells.depth_mm.ravel(), people.labels, rows, columns, maps)
        return people, Detections.of(people.positions_m, people.confidences, *maps)

    def detect_straight(self, frame: Frame) -> Detections:
        return self.read_frame(frame)[1]
