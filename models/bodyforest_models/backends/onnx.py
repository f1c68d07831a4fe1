"""The `onnx` back end: the exported graph gives the Evidence, and the CPU kernels find the people in it."""

import numpy as np

from bodyforest_kernels.cpu.team import Team
from bodyforest_kernels.structures import Evidence
from bodyforest_kernels.structures.leaves import PART_COUNT
from bodyforest_models.backends import log
from bodyforest_models.backends.host import HostBackend
from bodyforest_models.backends.runtime import model_session
from bodyforest_models.model import Model
from bodyforest_protocol import Frame


class OnnxBackend(HostBackend):
    name = "onnx"

    def __init__(self, model: Model, threads: int = 1) -> None:
        super().__init__(model, Team(threads))
        self._session = model_session(model, threads)
        self.provider: str = self._session.get_providers()[0]
        log.info("the onnx back end runs on %s", self.provider)

    def evidence(self, frame: Frame) -> Evidence:
        self._resample(frame)
        camera = frame.camera
        intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy], np.float32)
        inputs = {"depth_mm": frame.depth, "intrinsics": intrinsics}
        parts, cells, votes = self._session.run(["parts", "cells", "votes"], inputs)
        return Evidence(cells, parts.reshape(-1, PART_COUNT)[cells], votes)
