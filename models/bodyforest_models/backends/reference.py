"""The whole way of a frame, or of a window, in NumPy. Slow, and the standard that back ends are tested against."""

import numpy as np

from bodyforest_kernels.arrays import U8, U16
from bodyforest_kernels.grid import MIN_RANGE_MM, Cells, Grid
from bodyforest_kernels.reference import window
from bodyforest_kernels.reference.backbone import encode, run_backbone
from bodyforest_kernels.reference.image import cells_of, fill_maps, resample
from bodyforest_kernels.reference.leaves import run_head
from bodyforest_kernels.reference.people import find_people, label_cells
from bodyforest_kernels.reference.walk import Features, pass_gate
from bodyforest_kernels.structures import Evidence, People
from bodyforest_kernels.window import WindowCamera
from bodyforest_models.backends.base import ModelBackend
from bodyforest_models.backends.host_survey import Sampling
from bodyforest_models.detections import Detections
from bodyforest_protocol import Frame


class ReferenceBackend(ModelBackend):
    name = "reference"
    sampling = Sampling(window.gather, window.cut, window.encode_window, window.trim, window.paint)

    def _frame_cells(self, frame: Frame) -> Cells:
        grid, range_mm = Grid.of(frame.camera, self.model.focal_px), (MIN_RANGE_MM, self.model.max_range_mm)
        return cells_of(resample(frame.depth, grid), range_mm, grid.x.slopes, grid.y.slopes, grid.focal_px)

    def _window_cells(self, work: U16, view: WindowCamera) -> Cells:
        return cells_of(work, view.range_mm(self.model.schema), *view.cell_slopes, view.focal_px)

    def _features(self, work: U16, encoded: U8) -> Features:
        backbone = self.model.backbone
        channels = run_backbone(encoded, backbone) if backbone else encoded[..., :0]
        return Features(work, self.model.focal_px, np.concatenate(channels))

    def _run_stages(self, features: Features, cells: Cells) -> Evidence:
        kept = cells.in_range
        for gate in self.model.gates:
            kept = pass_gate(features, kept, gate)
        return run_head(features, kept, self.model.head, self.model.schema)

    def _people(self, cells: Cells, evidence: Evidence) -> People:
        model = self.model
        if model.decoder is None:
            return label_cells(cells.depth_mm.shape, evidence)
        return find_people(cells, evidence, model.decoder, model.schema, model.max_candidates)

    def features(self, frame: Frame) -> Features:
        work = resample(frame.depth, Grid.of(frame.camera, self.model.focal_px))
        return self._features(work, encode(work))

    def evidence(self, frame: Frame) -> Evidence:
        return self._run_stages(self.features(frame), self._frame_cells(frame))

    def detect_straight(self, frame: Frame) -> Detections:
        grid = Grid.of(frame.camera, self.model.focal_px)
        people = self._people(self._frame_cells(frame), self.evidence(frame))
        maps = fill_maps(frame.depth, resample(frame.depth, grid), people.labels, grid)
        return Detections.of(people.positions_m, people.confidences, *maps)

    def window_evidence(self, work: U16, view: WindowCamera) -> Evidence:
        features = self._features(work, window.encode_window(work, view, self.model.schema))
        return self._run_stages(features, self._window_cells(work, view))

    def read_window(self, work: U16, view: WindowCamera) -> People:
        return self._people(self._window_cells(work, view), self.window_evidence(work, view))
