"""What the back ends that find people on the CPU share: all but the making of Evidence."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import repeat

import numpy as np

from bodyforest_kernels.arrays import F32, U8, U16, read_only
from bodyforest_kernels.cpu.decoding import Decoding
from bodyforest_kernels.cpu.image import fill_maps, keep_in_boxes, list_cells, resample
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
    def _windows_evidence(self, encoded: Sequence[U8], grids: Sequence[Cells]) -> Iterator[Evidence]:
        """Each may be good only until the next is asked for."""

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
        return next(self._windows_evidence([encoded], [self._window_cells(work, view)]))

    def read_window(self, work: U16, view: WindowCamera) -> People:
        return self.read_windows([work], [view])[0]

    def read_windows(self, works: Sequence[U16], views: Sequence[WindowCamera]) -> list[People]:
        """Each step is done for all windows before the next, while its code and its tables are in the cache."""
        encoded = list(map(self.sampling.encode_window, works, views, repeat(self.model.schema)))
        grids = list(map(self._window_cells, works, views, strict=True))
        return list(map(self._people, grids, self._windows_evidence(encoded, grids), strict=True))

    def read_frame(self, frame: Frame, boxes_m: F32 | None = None) -> tuple[People, Detections]:
        """`detect_straight`, with what the judge saw.

        If there are `boxes_m`, shaped (boxes, 2, 3) by their least and greatest corners, only cells in them are read.
        """
        cells, grid = self.frame_cells(frame), self._grid(frame.camera)
        if boxes_m is not None:
            cells = cells._replace(in_range=cells.in_range[: keep_in_boxes(cells, boxes_m)])
        people = self._people(cells, self._frame_evidence(frame, cells))
        maps = np.empty(frame.depth.shape, np.uint8), np.empty(frame.depth.shape, np.uint8)
        rows, columns = (grid.y.cell_before, grid.y.cost_before), (grid.x.cell_before, grid.x.cost_before)
        fill_maps(read_only(frame.depth), cells.depth_mm.ravel(), people.labels, rows, columns, maps)
        return people, Detections.of(people.positions_m, people.confidences, *maps)

    def detect_straight(self, frame: Frame) -> Detections:
        return self.read_frame(frame)[1]
