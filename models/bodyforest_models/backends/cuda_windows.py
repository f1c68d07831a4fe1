"""A look's buffers and graphs on the GPU. One graph takes all the windows of a round, and another paints."""

import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bodyforest_kernels.arrays import U8, U16
from bodyforest_kernels.cuda.batch import Batch
from bodyforest_kernels.cuda.device import Copy, Device, DeviceArray, Graph, Launch, Memory, address
from bodyforest_kernels.cuda.people import Placed
from bodyforest_kernels.cuda.window import LISTING_SIGHTED, MAX_LISTED, Cutting, WindowKernels, pack_view
from bodyforest_kernels.lens import lens_of
from bodyforest_kernels.structures import Evidence, People
from bodyforest_kernels.structures.decoder import trait_count
from bodyforest_kernels.window import WindowCamera
from bodyforest_models.backends.cuda_stages import Stages
from bodyforest_models.backends.survey import TAKEN_SIGHTING, paint_gap_mm
from bodyforest_models.model import Model
from bodyforest_protocol import Camera

#: The most windows in one graph. Each takes some 4 MB of the GPU's memory for a body.
MAX_WINDOWS = 8
#: How many pairs of maps a caller may hold before further ones are copies. A server holds a frame's until it is sent.
MAX_LENT_MAPS = 3


def _pinned(device: Device, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return device.pinned(math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


class WindowPipeline:
    """What a look needs whatever the camera. The kernels read and write the pinned arrays in place."""

    def __init__(self, device: Device, model: Model) -> None:
        assert model.window_px and model.backbone
        self.device, self.model = device, model
        self.kernels = WindowKernels(device, model.schema, model.window_px, model.focal_px)
        self.batch, (self.cutting, self._stages) = Batch.of(device, MAX_WINDOWS, self._build)
        self.windows = _pinned(device, (MAX_WINDOWS, 2, 3), np.float64)
        self.shelf = _pinned(device, (1,), np.uint64)
        row = 1 + 4 * len(model.schema.joints) + trait_count(model.schema)
        self.reports = _pinned(device, (MAX_WINDOWS, row), np.float32)
        self.listing = _pinned(device, (LISTING_SIGHTED + MAX_LISTED,), np.uint64)
        self._shelves: list[DeviceArray] = []
        self.to_evidence = [self.kernels.encode(self.cutting, model.backbone), *self._stages.to_evidence]
        report = self.kernels.report(self.cutting, self._stages.placed, self.shelf, self.reports)
        self.to_reports = [*self.to_evidence, *self._stages.to_people, report]

    def _build(self, memory: Memory) -> tuple[Cutting, Stages]:
        cutting, schema = self.kernels.cutting(memory), self.model.schema
        placed = Placed(
            memory.empty((1, 1 + len(schema.joints)), np.float32),
            memory.empty((1, len(schema.joints), 3), np.float32),
            memory.empty(self.kernels.shape, np.uint16),
            memory.empty((1, trait_count(schema)), np.float32),
        )
        return cutting, Stages(memory, self.model, cutting.features, cutting.encoded, cutting.optics, placed)

    def shelf_address(self, number: int) -> int:
        """Of room on the GPU for what one graph's windows leave for painting."""
        while len(self._shelves) <= number:
            self._shelves.append(self.device.empty(MAX_WINDOWS * self.kernels.sighted_bytes, np.uint8))
        return address(self._shelves[number])

    def _run_on(self, work: U16, view: WindowCamera, launches: list[Launch]) -> None:
        uploads = Copy(self.cutting.view, pack_view(view)), Copy(self.cutting.features.work, np.ascontiguousarray(work))
        self.device.run([*uploads, *launches])

    def evidence(self, work: U16, view: WindowCamera) -> Evidence:
        """Of one window that was cut elsewhere."""
        self._run_on(work, view, self.to_evidence)
        return self._stages.download_evidence(self.device)

    def read(self, work: U16, view: WindowCamera) -> People:
        """Who is in one window that was cut elsewhere."""
        self._run_on(work, view, [*self.to_evidence, *self._stages.to_people])
        ratings, positions_m, labels, traits = map(self.device.download, self._stages.placed)
        count = int(ratings[0, 0] > 0)
        return People(positions_m[:count], ratings[:count], labels * np.uint16(count), traits[:count])


class CameraPipeline:
    """What a look needs for one camera. A graph is recorded when its count of windows or sightings first comes."""

    def __init__(self, shared: WindowPipeline, camera: Camera) -> None:
        device, shape = shared.device, (camera.height, camera.width)
        self.shared, self._lens, self._maps_shape = shared, lens_of(camera), (2, *shape)
        self.upload = Copy(device.empty(shape, np.uint16), _pinned(device, shape, np.uint16))
        self._graphs: dict[tuple[str, int], Graph] = {}
        self._maps: list[U8] = []
        self._loans: dict[int, weakref.ref[U8]] = {}

    def look_steps(self, windows: int) -> list[Launch]:
        shared = self.shared
        cut = shared.kernels.cut(shared.windows, self.upload.target, self._lens, shared.cutting)
        return shared.batch.over(windows, [cut, *shared.to_reports])

    def paint_steps(self, sightings: int) -> list[Launch]:
        shared = self.shared
        rules = paint_gap_mm(shared.model.schema), TAKEN_SIGHTING
        return shared.kernels.paint(shared.listing, sightings, self.upload.target, self._lens, *rules)

    def graph(self, steps: Callable[[int], list[Launch]], count: int) -> Graph:
        """`steps` is `look_steps` or `paint_steps`."""
        if (key := (steps.__name__, count)) not in self._graphs:
            self._graphs[key] = self.shared.device.record(steps(count))
        return self._graphs[key]

    def blank_maps(self) -> tuple[U8, bool]:
        """A part map and a person map in pinned memory, and whether the caller may keep them.

        Those that may be kept are used again only when no view of them is left, which saves copying each frame's.
        """
        for number in range(MAX_LENT_MAPS + 1):
            if number not in self._loans or self._loans[number]() is None:
                break
        if number == len(self._maps):
            self._maps.append(self.shared.device.pinned(math.prod(self._maps_shape)))
        # Through a memoryview, so that every view of the maps holds this array, and not the one beneath it.
        loan = np.frombuffer(self._maps[number].data, np.uint8)
        if number < MAX_LENT_MAPS:
            self._loans[number] = weakref.ref(loan)
        loan.fill(0)
        return loan.reshape(self._maps_shape), number < MAX_LENT_MAPS
