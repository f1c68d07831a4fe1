"""The whole frame on the GPU: one upload, one CUDA graph and one download."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache, partial

import numpy as np

from bodyforest_kernels.cuda.backbone import run_backbone
from bodyforest_kernels.cuda.device import Copy, Device, Step
from bodyforest_kernels.cuda.image import Features, fill_maps, resample
from bodyforest_kernels.cuda.leaves import run_head
from bodyforest_kernels.cuda.people import find_people
from bodyforest_kernels.cuda.walk import pass_gate
from bodyforest_kernels.grid import Grid
from bodyforest_kernels.structures import Evidence
from bodyforest_kernels.structures.decoder import MAX_CANDIDATES
from bodyforest_kernels.structures.leaves import JOINT_COUNT
from bodyforest_models.detections import Detections
from bodyforest_models.model import Model
from bodyforest_protocol import Camera, Frame

#: A back end keeps the buffers and graph of this many cameras.
MAX_CAMERAS = 4
_RATINGS_END = MAX_CANDIDATES * (1 + JOINT_COUNT) * 4
_POSITIONS_END = _RATINGS_END + MAX_CANDIDATES * JOINT_COUNT * 3 * 4
_MAPS_START = 4096 * -(-_POSITIONS_END // 4096)


class Pipeline:
    """The buffers and steps for one camera. Ratings, positions and maps share a buffer, to come back in one copy."""

    def __init__(self, device: Device, model: Model, camera: Camera) -> None:
        self._device = device
        grid, shape = Grid.of(camera, model.focal_px), (camera.height, camera.width)
        pixels = camera.height * camera.width
        depth_mm, results = device.empty(shape, np.uint16), device.empty(_MAPS_START + 2 * pixels, np.uint8)
        ratings, positions_m, maps = results[:_RATINGS_END], results[_RATINGS_END:_POSITIONS_END], results[_MAPS_START:]

        features = Features.empty(device, grid)
        self.to_evidence = [resample(device, depth_mm, grid, features)]
        if model.backbone is not None:
            layers, channels = run_backbone(device, features, model.backbone)
            features = replace(features, channels=channels)
            self.to_evidence += layers
        head, self._evidence = run_head(device, features, model.head)
        self.to_evidence += [*(pass_gate(device, features, gate) for gate in model.gates), *head]
        self.to_people, labels = find_people(
            device, features, self._evidence, grid, model.decoder, ratings, positions_m
        )
        self.to_people.append(fill_maps(device, depth_mm, grid, features, labels, ratings, maps))
        self.features = features

        pinned = device.pinned(results.size)
        self._depth_mm = device.pinned(2 * pixels).view(np.uint16).reshape(shape)
        self._ratings = pinned[:_RATINGS_END].view(np.float32).reshape(MAX_CANDIDATES, -1)
        self._positions_m = pinned[_RATINGS_END:_POSITIONS_END].view(np.float32).reshape(MAX_CANDIDATES, -1, 3)
        self._maps = pinned[_MAPS_START:].reshape(2, *shape)
        self._upload = Copy(depth_mm, self._depth_mm)
        self.steps: list[Step] = [self._upload, *self.to_evidence, *self.to_people, Copy(pinned, results)]

    @cached_property
    def graph(self) -> Callable[[], None]:
        return self._device.record(self.steps)

    def detect(self, frame: Frame) -> Detections:
        np.copyto(self._depth_mm, frame.depth)
        self.graph()
        kept = self._ratings[:, 0].nonzero()[0]
        maps = self._maps.copy()
        return Detections(self._ratings[kept, 0], self._positions_m[kept], self._ratings[kept, 1:], maps[0], maps[1])

    def evidence(self, frame: Frame) -> Evidence:
        np.copyto(self._depth_mm, frame.depth)
        self._device.run([self._upload, *self.to_evidence])
        cells = np.flatnonzero(self._device.download(self.features.alive)).astype(np.int32)
        return Evidence(cells, *(self._device.download(array)[cells] for array in self._evidence))


class CudaBackend:
    """Has a stream and buffers of its own. The model's weights are on the GPU once, however many back ends use them."""

    name = "cuda"

    def __init__(self, model: Model, device: Device | None = None) -> None:
        self.device = device or Device()
        self.pipeline = lru_cache(MAX_CAMERAS)(partial(Pipeline, self.device, model))
        # No kernel depends on the camera, so this compiles them all, and shows now whether they run.
        blank = Frame(np.zeros((1, 1), np.uint16), Camera(1, 1, 100, 100, 0, 0))
        Pipeline(self.device, model, blank.camera).detect(blank)

    def detect(self, frame: Frame) -> Detections:
        return self.pipeline(frame.camera).detect(frame)

    def evidence(self, frame: Frame) -> Evidence:
        return self.pipeline(frame.camera).evidence(frame)
