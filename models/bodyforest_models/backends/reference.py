"""The whole way of a frame in NumPy. Slow, and the standard that the other back ends are tested against."""

import numpy as np

from bodyforest_kernels.grid import Grid
from bodyforest_kernels.reference.backbone import encode, run_backbone
from bodyforest_kernels.reference.image import cell_depths, cells_in_range, fill_maps, resample
from bodyforest_kernels.reference.leaves import run_head
from bodyforest_kernels.reference.people import find_people
from bodyforest_kernels.reference.walk import Features, pass_gate
from bodyforest_kernels.structures import Evidence
from bodyforest_models.detections import Detections
from bodyforest_models.model import Model
from bodyforest_protocol import Frame


class ReferenceBackend:
    name = "reference"

    def __init__(self, model: Model) -> None:
        self._model = model

    def features(self, frame: Frame) -> Features:
        model = self._model
        work = resample(frame.depth, Grid.of(frame.camera, model.focal_px))
        cells = cell_depths(work).size
        if model.backbone is None:
            return Features(work, model.focal_px, np.zeros((cells, 0), np.uint8))
        return Features(work, model.focal_px, run_backbone(encode(work), model.backbone).reshape(cells, -1))

    def evidence(self, frame: Frame) -> Evidence:
        features = self.features(frame)
        cells = cells_in_range(features.work)
        for gate in self._model.gates:
            cells = pass_gate(features, cells, gate)
        return run_head(features, cells, self._model.head)

    def detect(self, frame: Frame) -> Detections:
        grid = Grid.of(frame.camera, self._model.focal_px)
        work = resample(frame.depth, grid)
        positions_m, confidences, labels = find_people(work, self.evidence(frame), grid, self._model.decoder)
        return Detections(
            confidences[:, 0], positions_m, confidences[:, 1:], *fill_maps(frame.depth, work, labels, grid)
        )
