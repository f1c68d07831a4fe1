"""A survey whose windows are cut and painted on the CPU."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bodyforest_kernels.arrays import F32, I32, U8, U16
from bodyforest_kernels.cpu import painting, window
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.lens import Lens, Straightening
from bodyforest_kernels.structures.decoder import MAX_CANDIDATES
from bodyforest_kernels.window import LabelledCells, Window, WindowCamera
from bodyforest_models.backends.survey import TAKEN_SIGHTING, Sighting, Survey, paint_gap_mm
from bodyforest_protocol import Frame, Schema

if TYPE_CHECKING:
    from bodyforest_models.backends.base import ModelBackend


class Sampling(NamedTuple):
    """The steps between a frame's pixels and a smaller image. `reference/window.py` says what each does."""

    gather: Callable[[U16, I32], U16]
    cut: Callable[[U16, Straightening, WindowCamera], tuple[U16, I32]]
    encode_window: Callable[[U16, WindowCamera, Schema], U8]
    trim: Callable[[U16, U16, WindowCamera, F32, Schema], U16]
    paint: Callable[[U16, Lens, LabelledCells, U8, U8], None]


CPU_SAMPLING = Sampling(window.gather, window.cut, window.encode_window, painting.trim, painting.paint)


class HostSurvey(Survey):
    """Takes one window after another."""

    def __init__(self, look: ModelBackend, frame: Frame) -> None:
        super().__init__(look.model.schema)
        self._look, self._depth_mm, self._lens = look, frame.depth, look.lens(frame.camera)
        self.parts, self.person_map = np.zeros(frame.depth.shape, np.uint8), np.zeros(frame.depth.shape, np.uint8)

    def sight(self, windows: Sequence[Window]) -> list[Sighting | None]:
        return [self._sight(one) for one in windows]

    def _sight(self, window: Window) -> Sighting | None:
        look, model = self._look, self._look.model
        assert model.window_px
        view = WindowCamera.of(window, self.schema, model.window_px, model.focal_px)
        work, sources = look.sampling.cut(self._depth_mm, self._lens.sharpest, view)
        people = look.read_window(work, view)
        if not len(people.positions_m):
            return None
        labels = look.sampling.trim(
            np.bitwise_and(people.labels, 255, dtype=np.uint16), work, view, people.positions_m[0], self.schema
        )
        depth_mm, sources = work[::CELL_PX, ::CELL_PX].copy(), sources[::CELL_PX, ::CELL_PX].copy()
        cells = LabelledCells(labels, depth_mm, view.to_pixels, view.size, sources, paint_gap_mm(self.schema))
        return Sighting(view.to_camera(people.positions_m[0]), people.confidences[0], cells, people.traits[0])

    def paint(self, sightings: Sequence[Sighting]) -> None:
        for sighting in sightings:
            cells = sighting.cells
            is_own = cells.labels > 0
            if len(self.painted) < MAX_CANDIDATES and self.taken(cells.sources[is_own]) <= TAKEN_SIGHTING:
                self.painted.append(sighting)
                cells = cells._replace(labels=cells.labels + is_own * np.uint16(len(self.painted) << 8))
                self._look.sampling.paint(self._depth_mm, self._lens, cells, self.parts, self.person_map)
