"""The `cpu` back end: numba kernels, with the backbone's convolutions in ONNX Runtime."""

import numpy as np

from bodyforest_kernels.arrays import I32
from bodyforest_kernels.cpu import image, stages
from bodyforest_kernels.cpu.leaves import patch_parts
from bodyforest_kernels.cpu.team import Team
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.structures import Evidence, PatchLeaves
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_kernels.structures.leaves import JOINT_COUNT, PART_COUNT
from bodyforest_models.backends.host import HostBackend
from bodyforest_models.model import Model
from bodyforest_protocol import Frame


class CpuBackend(HostBackend):
    name = "cpu"

    def __init__(self, model: Model, threads: int = 1) -> None:
        super().__init__(model, Team(threads))
        self._network = None
        if model.backbone:
            from bodyforest_models.backends.runtime import backbone_session

            self._network = backbone_session(model.backbone, threads)

    def _allocate(self) -> None:
        super()._allocate()
        model, cells = self._model, len(self._cell_mm)
        self._scratch = np.empty((self._team.size, max(stage.trees.count for stage in model.stages) * cells), np.int32)
        self._parts = np.empty((cells, PART_COUNT), np.float32)
        self._votes = np.empty((cells, JOINT_COUNT, 4), np.float32)
        channels = np.empty((cells, model.backbone.channels if model.backbone else 0), np.uint8)
        self.image = stages.Image(self._work, self._grid.work_shape[1], model.focal_px, channels)
        if self._network:
            self._padded = image.padded_work(self._grid.work_shape)
            self._encoded = np.empty((*self._grid.shape, INPUT_CHANNELS), np.uint8)
            self._binding = self._network.io_binding()
            self._binding.bind_cpu_input("encoded", self._encoded[None])
            shape = (1, *self._grid.shape, channels.shape[1])
            self._binding.bind_output("channels", "cpu", 0, np.uint8, shape, channels.ctypes.data)

    def evidence(self, frame: Frame) -> Evidence:
        """The arrays are working buffers, good until the next call."""
        cells = self._gate_by_channels(frame) if self._network else self._gate_by_probes(frame)
        head, parts, votes = self._model.head, self._parts[: len(cells)], self._votes[: len(cells)]

        def run_head(lane: int) -> I32 | None:
            own = self._team.share(len(cells), lane)
            return stages.run_head(self.image, cells[own], head, self._scratch[lane], parts[own], votes[own])

        reached = self._team.run(run_head)
        if isinstance(head.leaves, PatchLeaves):
            self._vote_patches(cells, np.hstack([leaves for leaves in reached if leaves is not None]), head.leaves)
        return Evidence(cells, parts, votes)

    def _gate_by_channels(self, frame: Frame) -> I32:
        """A network's gate takes no longer than waking the lanes, so the two go side by side."""
        assert self._network
        cells = self._resample(frame)
        if len(cells):
            image.encode(self._work, self._padded, self._encoded)
            self._network.run_with_iobinding(self._binding)
        self._team.wake()
        return self._pass_gates(cells, 0)

    def _gate_by_probes(self, frame: Frame) -> I32:
        """Lanes take alternate cells, since people, where the work is, cluster."""
        self._team.wake()
        cells, size = self._resample(frame), self._team.size
        if size == 1:
            return self._pass_gates(cells, 0)
        return np.sort(np.concatenate(self._team.run(lambda lane: self._pass_gates(cells[lane::size].copy(), lane))))

    def _pass_gates(self, cells: I32, lane: int) -> I32:
        for gate in self._model.gates:
            cells = stages.pass_gate(self.image, cells, gate, self._scratch[lane])
        return cells

    def _vote_patches(self, cells: I32, reached: I32, leaves: PatchLeaves) -> None:
        slots = np.full(self._grid.shape, -1, np.int32)
        slots.ravel()[cells] = np.arange(len(cells))
        step = leaves.step_mm * self._model.focal_px // CELL_PX

        def run(lane: int) -> None:
            own = self._team.share(len(cells), lane)
            patch_parts(self._cell_mm, slots, cells[own], reached, leaves.patches, step, self._parts[own])

        self._team.run(run)
