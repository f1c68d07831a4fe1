"""The `cuda` back end. A whole frame is an upload, the kernels and a download, all in one CUDA graph."""

from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels.arrays import U16
from bodyforest_kernels.cuda.backbone import encode
from bodyforest_kernels.cuda.device import ALIGNMENT, Copy, Device, DeviceArray, Graph, Step, blocks_for
from bodyforest_kernels.cuda.image import Features, fill_maps, resample
from bodyforest_kernels.cuda.people import Optics, Placed
from bodyforest_kernels.grid import Grid, cell_area
from bodyforest_kernels.structures import Evidence, People
from bodyforest_kernels.structures.decoder import trait_count
from bodyforest_kernels.window import WindowCamera
from bodyforest_models.backends.base import ModelBackend
from bodyforest_models.backends.cuda_stages import Stages
from bodyforest_models.backends.cuda_survey import CudaSurvey
from bodyforest_models.backends.cuda_windows import CameraPipeline, WindowPipeline
from bodyforest_models.detections import Detections
from bodyforest_models.model import Model
from bodyforest_protocol import Camera, Frame

#: A back end keeps the buffers and graph of this many cameras.
MAX_CAMERAS = 4

_Layout = tuple[tuple[int, ...], type]


class _Parcel:
    """Arrays that share one buffer on the device and one on the host, so that they cross in one copy."""

    on_device: list[DeviceArray]
    on_host: list[NDArray[Any]]

    def __init__(self, device: Device, *layouts: _Layout) -> None:
        sizes = [int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in layouts]
        *starts, total = np.cumsum([0, *(blocks_for(size, ALIGNMENT) * ALIGNMENT for size in sizes)]).tolist()
        theirs, ours = device.empty(total, np.uint8), device.pinned(total)
        self.upload, self.download = Copy(theirs, ours), Copy(ours, theirs)
        self.on_device, self.on_host = (
            [
                buffer[start : start + size].view(dtype).reshape(shape)
                for start, size, (shape, dtype) in zip(starts, sizes, layouts, strict=True)
            ]
            for buffer in (theirs, ours)
        )


class FramePipeline:
    """The buffers and steps for one camera."""

    def __init__(self, device: Device, model: Model, camera: Camera) -> None:
        grid, shape = Grid.of(camera, model.focal_px), (camera.height, camera.width)
        self._device, self._joints = device, len(model.schema.joints)
        rows, joints = model.max_candidates, max(self._joints, 1)
        self._inputs = _Parcel(device, (shape, np.uint16))
        people = ((rows, 1 + joints), np.float32), ((rows, joints, 3), np.float32)
        self._results = _Parcel(device, *people, ((2, *shape), np.uint8))
        (depth_mm,), (ratings, positions_m, maps) = self._inputs.on_device, self._results.on_device
        features, labels, encoded = Features.empty(device, grid), device.empty(grid.shape, np.uint16), None
        self.to_evidence = [resample(device, depth_mm, grid, model.max_range_mm, features)]
        if model.backbone:
            encoding, encoded = encode(device, features, model.backbone)
            self.to_evidence.append(encoding)
        area = np.array([cell_area(model.focal_px)], np.float32)
        optics = Optics(*map(device.upload, (grid.y.slopes, grid.x.slopes, area)))
        placed = Placed(ratings, positions_m, labels, device.empty((rows, trait_count(model.schema)), np.float32))
        self._stages = Stages(device, model, features, encoded, optics, placed)
        self.to_evidence += self._stages.to_evidence
        to_maps = *self._stages.to_people, fill_maps(device, depth_mm, grid, features, labels, ratings, maps)
        self.steps: list[Step] = [self._inputs.upload, *self.to_evidence, *to_maps, self._results.download]

    @cached_property
    def _graph(self) -> Graph:
        return self._device.record(self.steps)

    def evidence(self, frame: Frame) -> Evidence:
        np.copyto(self._inputs.on_host[0], frame.depth)
        self._device.run([self._inputs.upload, *self.to_evidence])
        return self._stages.download_evidence(self._device)

    def detect(self, frame: Frame) -> Detections:
        np.copyto(self._inputs.on_host[0], frame.depth)
        self._graph()
        (ratings, positions_m, maps), joints = self._results.on_host, self._joints
        kept, (parts, person_map) = ratings[: len(ratings) if joints else 0, 0].nonzero()[0], maps.copy()
        return Detections.of(positions_m[kept, :joints], ratings[kept, : 1 + joints], parts, person_map)


class CudaBackend(ModelBackend):
    """Has a stream and buffers of its own. The model's weights are on the GPU once, however many back ends use them."""

    name = "cuda"

    def __init__(self, model: Model, device: Device | None = None) -> None:
        super().__init__(model)
        self.device = device or Device()
        self.pipeline = lru_cache(MAX_CAMERAS)(partial(FramePipeline, self.device, model))
        # No kernel depends on the camera, so the steps of any one compile them all now.
        camera = Camera(1, 1, 100, 100, 0, 0)
        if model.window_px:
            self.window_pipeline = WindowPipeline(self.device, model)
            self.camera_pipeline = lru_cache(MAX_CAMERAS)(partial(CameraPipeline, self.window_pipeline))
            trial = CameraPipeline(self.window_pipeline, camera)
            self.device.load([*trial.look_steps(1), *trial.paint_steps(1)])
        else:
            self.device.load(FramePipeline(self.device, model, camera).steps)

    def survey(self, frame: Frame) -> CudaSurvey:
        return CudaSurvey(self.camera_pipeline(frame.camera), frame)

    def evidence(self, frame: Frame) -> Evidence:
        return self.pipeline(frame.camera).evidence(frame)

    def detect_straight(self, frame: Frame) -> Detections:
        return self.pipeline(frame.camera).detect(frame)

    def window_evidence(self, work: U16, view: WindowCamera) -> Evidence:
        return self.window_pipeline.evidence(work, view)

    def read_window(self, work: U16, view: WindowCamera) -> People:
        return self.window_pipeline.read(work, view)
