"""The `cpu` back end: numba kernels. The convolutions are ONNX Runtime's on processors where those are quicker."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import Protocol

import numpy as np
from numba.core.registry import cpu_target

from bodyforest_kernels.arrays import I32, U8
from bodyforest_kernels.cpu import image, stages
from bodyforest_kernels.cpu.backbone import TiledNetwork
from bodyforest_kernels.cpu.leaves import patch_parts
from bodyforest_kernels.grid import CELL_PX, Cells
from bodyforest_kernels.structures import Evidence, PatchLeaves
from bodyforest_models.backends.host import HostBackend
from bodyforest_models.backends.host_survey import SharedSurvey
from bodyforest_models.backends.survey import Survey
from bodyforest_models.model import Model
from bodyforest_protocol import Frame

#: Windows that go through the backbone together, and so share the work on its weights and the cost of a call.
_WINDOWS_A_RUN = 6


class Network(Protocol):
    """A backbone with its buffers, for one shape of grid."""

    encoded: U8  # (grids, rows, columns, 16)

    def run(self, cells: Sequence[I32]) -> U8:
        """From the first grids of `encoded` to (grids, cells, channels), which are right at least at these cells."""


@cache
def tiles_are_quicker() -> bool:
    """Whether numba compiles for AVX2 without VNNI, the one case in which tiles are known to beat ONNX Runtime."""
    features = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))
    return "+avx2" in features and not features & {"+avx512vnni", "+avxvnni"}


class _Workspace:
    """The buffers for one shape of grid. A step fills each before it reads it."""

    def __init__(self, model: Model, pool: Executor, threads: int, shape: tuple[int, int]) -> None:
        cells, grids = shape[0] * shape[1], _WINDOWS_A_RUN if model.window_px else 1
        self.parts = np.empty((cells, len(model.schema.labels)), np.float32)
        self.votes = np.empty((cells, len(model.schema.joints), 4), np.float32)
        self.no_channels = np.empty((cells, model.backbone.channels if model.backbone else 0), np.uint8)
        if not model.backbone:
            return
        self.padded = image.padded_work((shape[0] * CELL_PX, shape[1] * CELL_PX))
        self.network: Network
        if tiles_are_quicker():
            self.network = TiledNetwork(model.backbone, shape, grids, pool, threads)
        else:
            from bodyforest_models.backends.runtime import RuntimeNetwork

            self.network = RuntimeNetwork(model.backbone, shape, grids, threads, is_fixed=bool(model.window_px))


class CpuBackend(HostBackend):
    """A look's threads take whole windows. A whole frame's share its convolutions, or else its cells."""

    name = "cpu"

    def __init__(self, model: Model, threads: int = 1) -> None:
        super().__init__(model)
        self._pool = ThreadPoolExecutor(threads, "bodyforest-cpu")
        self._twins = [CpuBackend(model) for _ in range(threads - 1)] if model.window_px else []
        self._shares = 1 if model.backbone else threads
        self._workspace = lru_cache(1)(partial(_Workspace, model, self._pool, 1 if model.window_px else threads))

    def survey(self, frame: Frame) -> Survey:
        return SharedSurvey([self, *self._twins], frame, self._pool) if self._twins else super().survey(frame)

    def features(self, cells: Cells) -> stages.Image:
        """What the stages read of a frame. The channels are those of the cells in range, until the next call."""
        space = self._workspace(cells.depth_mm.shape)
        if not (self.model.backbone and len(cells.in_range)):
            return self._features(cells, space.no_channels)
        image.encode(cells.work, space.padded, space.network.encoded[0])
        return self._features(cells, space.network.run([cells.in_range])[0])

    def _features(self, cells: Cells, channels: U8) -> stages.Image:
        return stages.Image(cells.work, len(cells.slopes_x) * CELL_PX, self.model.focal_px, channels)

    def _frame_evidence(self, frame: Frame, cells: Cells) -> Evidence:
        return self._run_stages(self.features(cells), cells)

    def _windows_evidence(self, encoded: Sequence[U8], grids: Sequence[Cells]) -> Iterator[Evidence]:
        for first in range(0, len(grids), _WINDOWS_A_RUN):
            batch, network = grids[first : first + _WINDOWS_A_RUN], self._workspace(grids[0].depth_mm.shape).network
            for n in range(len(batch)):
                network.encoded[n] = encoded[first + n]
            for cells, channels in zip(batch, network.run([cells.in_range for cells in batch]), strict=True):
                yield self._run_stages(self._features(cells, channels), cells)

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
