"""The `onnx` back end: an exported graph gives the Evidence, and the CPU kernels find the people in it."""

from collections.abc import Iterator, Sequence

import numpy as np

from bodyforest_kernels.arrays import U8
from bodyforest_kernels.grid import Cells
from bodyforest_kernels.structures import Evidence
from bodyforest_models.backends import log
from bodyforest_models.backends.host import HostBackend
from bodyforest_models.backends.runtime import model_session
from bodyforest_models.model import Model
from bodyforest_protocol import Frame


class OnnxBackend(HostBackend):
    name = "onnx"

    def __init__(self, model: Model, threads: int = 1) -> None:
        super().__init__(model)
        self._session = model_session(model, threads)
        self.provider: str = self._session.get_providers()[0]
        log.info("the onnx back end runs on %s", self.provider)

    def _frame_evidence(self, frame: Frame, cells: Cells) -> Evidence:
        camera = frame.camera
        intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy], np.float32)
        inputs = {"depth_mm": frame.depth, "intrinsics": intrinsics}
        parts, kept, votes = self._session.run(["parts", "cells", "votes"], inputs)
        return Evidence(kept, parts.reshape(-1, parts.shape[2])[kept], votes)

    def _windows_evidence(self, encoded: Sequence[U8], grids: Sequence[Cells]) -> Iterator[Evidence]:
        for one, cells in zip(encoded, grids, strict=True):
            yield Evidence(*self._session.run(None, {"encoded": one[None], "in_range": cells.in_range}))
