"""A survey whose windows are cut and painted on the CPU."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bodyforest_kernels.arrays import F32, I32, U8, U16
from bodyforest_kernels.cpu import painting, window
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.lens import Lens, Straightening
from bodyforest_kernels.structures import People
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
    """Cuts, reads and paints on the thread that calls it."""

    def __init__(self, look: ModelBackend, frame: Frame) -> None:
        super().__init__(look.model.schema)
        self._look, self._depth_mm, self._lens = look, frame.depth, look.lens(frame.camera)

    @cached_property
    def parts(self) -> U8:  # type: ignore[override]
        return np.zeros(self._depth_mm.shape, np.uint8)

    @cached_property
    def person_map(self) -> U8:  # type: ignore[override]
        return np.zeros(self._depth_mm.shape, np.uint8)

    def sight(self, windows: Sequence[Window]) -> list[Sighting | None]:
        return self._sight_with(self._look, windows)

    def _sight_with(self, look: ModelBackend, windows: Sequence[Window]) -> list[Sighting | None]:
        model, straight = look.model, self._lens.sharpest
        assert model.window_px
        views = [WindowCamera.of(window, self.schema, model.window_px, model.focal_px) for window in windows]
        cuts = [look.sampling.cut(self._depth_mm, straight, view) for view in views]
        found = look.read_windows([work for work, _ in cuts], views)
        return [self._sighting(people, view, *cut) for people, view, cut in zip(found, views, cuts, strict=True)]

    def _sighting(self, people: People, view: WindowCamera, work: U16, sources: I32) -> Sighting | None:
        """Its cells are labelled as the first person's."""
        if not len(people.positions_m):
            return None
        joints_m = people.positions_m[0]
        labels = self._look.sampling.trim(people.labels, work, view, joints_m, self.schema)
        depth_mm, sources = work[::CELL_PX, ::CELL_PX].copy(), sources[::CELL_PX, ::CELL_PX].copy()
        cells = LabelledCells(labels, depth_mm, view.to_pixels, view.size, sources, paint_gap_mm(self.schema))
        return Sighting(view.to_camera(joints_m), people.confidences[0], cells, people.traits[0])

    def paint(self, sightings: Sequence[Sighting]) -> None:
        for sighting in sightings:
            cells = sighting.cells
            if earlier := len(self.painted):
                is_own = cells.labels > 0
                if earlier == MAX_CANDIDATES or self.taken(cells.sources[is_own]) > TAKEN_SIGHTING:
                    continue
                cells = cells._replace(labels=cells.labels + is_own * np.uint16(earlier << 8))
            self.painted.append(sighting)
            self._look.sampling.paint(self._depth_mm, self._lens, cells, self.parts, self.person_map)


class SharedSurvey(HostSurvey):
    """Deals a round's windows out to several back ends of one look, each on a thread."""

    def __init__(self, looks: Sequence[ModelBackend], frame: Frame, pool: Executor) -> None:
        super().__init__(looks[0], frame)
        self._looks, self._pool = looks, pool

    def sight(self, windows: Sequence[Window]) -> list[Sighting | None]:
        if (threads := min(len(self._looks), len(windows))) <= 1:
            return super().sight(windows)
        shares = list(self._pool.map(self._sight_with, self._looks, [windows[n::threads] for n in range(threads)]))
        return [shares[n % threads][n // threads] for n in range(len(windows))]
