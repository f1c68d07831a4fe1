"""The `cpu` back end: numba kernels, with the backbone's convolutions in ONNX Runtime."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bodyforest_kernels.arrays import I32, U8
from bodyforest_kernels.cpu import image, stages
from bodyforest_kernels.cpu.leaves import patch_parts
from bodyforest_kernels.grid import CELL_PX, Cells
from bodyforest_kernels.structures import Evidence, PatchLeaves
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_models.backends.host import HostBackend
from bodyforest_models.backends.host_survey import SharedSurvey
from bodyforest_models.backends.survey import Survey
from bodyforest_models.model import Model
from bodyforest_protocol import Frame

#: Windows that go through the backbone together, and so share the reading of its weights and the cost of a call.
_WINDOWS_A_RUN = 8


class _Workspace:
    """The buffers for one shape of grid. A step fills each before it reads it."""

    def __init__(self, model: Model, network: Any, shape: tuple[int, int]) -> None:
        cells, grids = shape[0] * shape[1], _WINDOWS_A_RUN if model.window_px else 1
        self.parts = np.empty((cells, len(model.schema.labels)), np.float32)
        self.votes = np.empty((cells, len(model.schema.joints), 4), np.float32)
        self.channels = np.empty((grids, cells, model.backbone.channels if model.backbone else 0), np.uint8)
        if network:
            self.padded = image.padded_work((shape[0] * CELL_PX, shape[1] * CELL_PX))
            self.encoded = np.empty((grids, *shape, INPUT_CHANNELS), np.uint8)
            #: For each number of grids, what makes the network read so many from `encoded` and write to `channels`.
            self.bindings = {count: network.io_binding() for count in range(1, grids + 1)}
            for count, binding in self.bindings.items():
                binding.bind_cpu_input("encoded", self.encoded[:count])
                channels_shape = (count, *shape, self.channels.shape[2])
                binding.bind_output("channels", "cpu", 0, np.uint8, channels_shape, self.channels.ctypes.data)


class CpuBackend(HostBackend):
    """A look's threads take whole windows. A whole frame's share its convolutions, or else its cells."""

    name = "cpu"

    def __init__(self, model: Model, threads: int = 1) -> None:
        super().__init__(model)
        self._network: Any = None
        self._pool = ThreadPoolExecutor(threads, "bodyforest-cpu")
        self._twins = [CpuBackend(model) for _ in range(threads - 1)] if model.window_px else []
        self._shares = 1 if model.backbone else threads
        if model.backbone:
            from bodyforest_models.backends.runtime import backbone_session

            grid_shape = model.window_px and (model.window_px[0] // CELL_PX, model.window_px[1] // CELL_PX)
            self._network = backbone_session(model.backbone, 1 if grid_shape else threads, grid_shape)
        self._workspace = lru_cache(1)(partial(_Workspace, model, self._network))

    def survey(self, frame: Frame) -> Survey:
        return SharedSurvey([self, *self._twins], frame, self._pool) if self._twins else super().survey(frame)

    def features(self, cells: Cells) -> stages.Image:
        """What the stages read of a frame. The channels are good until the next call."""
        space = self._workspace(cells.depth_mm.shape)
        if self._network and len(cells.in_range):
            image.encode(cells.work, space.padded, space.encoded[0])
            self._network.run_with_iobinding(space.bindings[1])
        return self._features(cells, space.channels[0])

    def _features(self, cells: Cells, channels: U8) -> stages.Image:
        return stages.Image(cells.work, len(cells.slopes_x) * CELL_PX, self.model.focal_px, channels)

    def _frame_evidence(self, frame: Frame, cells: Cells) -> Evidence:
        return self._run_stages(self.features(cells), cells)

    def _windows_evidence(self, encoded: Sequence[U8], grids: Sequence[Cells]) -> Iterator[Evidence]:
        for first in range(0, len(grids), _WINDOWS_A_RUN):
            batch, space = encoded[first : first + _WINDOWS_A_RUN], self._workspace(grids[0].depth_mm.shape)
            for n, one in enumerate(batch):
                space.encoded[n] = one
            self._network.run_with_iobinding(space.bindings[len(batch)])
            for n, cells in enumerate(grids[first : first + _WINDOWS_A_RUN]):
                yield self._run_stages(self._features(cells, space.channels[n]), cells)

    def _run_stages(self, features: stages.Image, cells: Cells) -> Evidence:
        space, head = self._workspace(cells.depth_mm.shape), self.model.head

        def pass_gates(own: slice) -> I32:
            kept = cells.in_range[own].copy()
            for gate in self.model.gates:
                kept = stages.pass_gate(features, kept, gate)
            return kept

        def run_head(own: slice) -> I32:
            return stages.run_head(features, kept[own], head, parts[own], votes[own])

        kept = self._in_shares(pass_gates, len(cells.in_range))
        parts, votes = space.parts[: len(kept)], space.votes[: len(kept)]
        reached = self._in_shares(run_head, len(kept))
        if isinstance(head.leaves, PatchLeaves):
            slots = np.full(cells.depth_mm.shape, -1, np.int32)
            slots.ravel()[kept] = np.arange(len(kept))
            step = head.leaves.step_mm * self.model.focal_px // CELL_PX
            patch_parts(cells.depth_mm.ravel(), slots, kept, reached, head.leaves.patches, step, parts)
        return Evidence(kept, parts, votes)

    def _in_shares(self, job: Callable[[slice], I32], count: int) -> I32:
        """Give each thread its share of `count` cells, and join the answers along their last axis."""
        if self._shares == 1:
            return job(slice(None))
        shares = [slice(count * n // self._shares, count * (n + 1) // self._shares) for n in range(self._shares)]
        return np.concatenate(list(self._pool.map(job, shares)), axis=-1)
