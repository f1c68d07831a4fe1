"""The launches that cut windows from a frame, and that paint what was seen through them into its maps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels import window
from bodyforest_kernels.arrays import F64
from bodyforest_kernels.cuda.backbone import code_tables
from bodyforest_kernels.cuda.batch import APART_BYTES
from bodyforest_kernels.cuda.compile import Double
from bodyforest_kernels.cuda.defines import kernel, schema_defines
from bodyforest_kernels.cuda.device import Device, DeviceArray, Launch, Memory, blocks_for
from bodyforest_kernels.cuda.image import Features
from bodyforest_kernels.cuda.people import Optics, Placed
from bodyforest_kernels.grid import CELL_PX
from bodyforest_kernels.lens import Lens
from bodyforest_kernels.structures import Backbone
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_kernels.structures.decoder import MAX_CANDIDATES
from bodyforest_protocol import Schema

#: The most sightings that one painting takes.
MAX_LISTED = 64
#: Where the fields of a `Listing` of paint.cu begin, in 64-bit words.
LISTING_MAPS, LISTING_PAINTED, LISTING_SIGHTED = range(3)

_THREADS, _CHOOSING_THREADS, _VIEW_NUMBERS = 256, 512, 15
_CONSTANTS = {
    name: Double(value) if isinstance(value, float) else value for name, value in vars(window).items() if name.isupper()
}


def pack_view(view: window.WindowCamera) -> F64:
    """As the `WindowCamera` of window.cu."""
    return np.array([*np.ravel(view.turn), *view.axis, view.focal_px, view.size, view.distance_m])


def _pack_slopes(lens: Lens) -> tuple[NDArray[Any], ...]:
    return (lens.slopes,)


def _pack_table(lens: Lens) -> tuple[NDArray[Any], ...]:
    return (lens.sharpest.sources,)


class Cutting(NamedTuple):
    """A window's arrays, up to the network's input."""

    view: DeviceArray  # see `pack_view`
    features: Features
    sources: DeviceArray  # the frame's pixel that each cell shows
    encoded: DeviceArray
    optics: Optics


class WindowKernels:
    """Makes the launches for one look's windows."""

    def __init__(self, device: Device, schema: Schema, window_px: tuple[int, int], pixels_a_metre: int) -> None:
        self._device, self._pixels_a_metre = device, pixels_a_metre
        rows, columns = self.shape = window_px[0] // CELL_PX, window_px[1] // CELL_PX
        self._cells = rows * columns
        #: The size of a `Sighted` of sighted.cuh.
        self.sighted_bytes = blocks_for(48 + 8 * self._cells, 16) * 16
        self._defines = _CONSTANTS | schema_defines(schema)
        self._defines |= {"ROWS": rows, "COLUMNS": columns, "SIGHTED_BYTES": self.sighted_bytes, "THREADS": _THREADS}
        self._defines |= {"PIXELS_A_METRE": pixels_a_metre, "AXIS_M": Double(schema.axis_m)}
        self._defines |= {"RADIUS_M": Double(schema.radius_m), "STRAY_M": Double(schema.stray_m)}

    def cutting(self, memory: Memory) -> Cutting:
        rows, columns = self.shape
        work, alive = memory.empty((rows * CELL_PX, columns * CELL_PX), np.uint16), memory.empty(self.shape, np.uint8)
        return Cutting(
            memory.empty(_VIEW_NUMBERS, np.float64),
            Features(work, alive, self._pixels_a_metre),
            memory.empty(self.shape, np.int32),
            memory.empty((rows, columns, INPUT_CHANNELS), np.uint8),
            Optics(*(memory.empty(length, np.float32) for length in (rows, columns, 1))),
        )

    def _launch(self, name: str, threads: int, *arguments: object) -> Launch:
        compiled = kernel("window.cu", name, **self._defines)
        return Launch(compiled, (blocks_for(threads, _THREADS),), (_THREADS,), (*arguments, APART_BYTES))

    def cut(self, windows: F64, frame_mm: DeviceArray, lens: Lens, cutting: Cutting) -> Launch:
        """`windows` is pinned, and shaped (windows, 2, 3)."""
        camera, work = lens.sharpest.camera, cutting.features.work
        table = self._device.constants(lens, _pack_table)[0] if lens.sharpest.sources.size else None
        pinhole = int(camera.width), int(camera.height), *map(np.float64, (camera.fx, camera.fy, camera.cx, camera.cy))
        return self._launch("cut", work.size, windows, frame_mm, table, *pinhole, cutting.view, work, cutting.sources)

    def encode(self, cutting: Cutting, backbone: Backbone) -> Launch:
        inputs = cutting.view, cutting.features.work, *code_tables(self._device, backbone)
        results = cutting.encoded, cutting.features.alive, *cutting.optics
        return self._launch("encode_window", self._cells, *inputs, *results)

    def report(self, cutting: Cutting, placed: Placed, shelf: NDArray[np.uint64], reports: NDArray[Any]) -> Launch:
        """`shelf` and `reports` are pinned."""
        inputs = cutting.view, cutting.features.work, cutting.sources, cutting.optics.slopes_y, cutting.optics.slopes_x
        return self._launch("report", self._cells, *inputs, *placed, shelf, reports)

    def paint(
        self, listing: NDArray[np.uint64], listed: int, frame_mm: DeviceArray, lens: Lens, gap_mm: int, taken: float
    ) -> list[Launch]:
        """`listing` is pinned. A sighting is a copy if more than the share `taken` of its cells is painted."""
        device, pixels = self._device, int(frame_mm.size)
        defines = self._defines | {"GAP_MM": gap_mm, "TAKEN_SIGHTING": Double(taken)}
        defines |= {"MAX_LISTED": MAX_LISTED, "CHOOSING_THREADS": _CHOOSING_THREADS}
        frame = frame_mm, *device.constants(lens, _pack_slopes), pixels
        overlaps, chosen = device.empty((listed, self._cells), np.uint64), device.empty(2 + MAX_CANDIDATES, np.uint64)

        def launch(name: str, blocks: tuple[int, ...], threads: int, *arguments: object) -> Launch:
            return Launch(kernel("paint.cu", name, **defines), blocks, (threads,), arguments)

        return [
            launch("find_overlaps", (blocks_for(self._cells, _THREADS), listed), _THREADS, listing, *frame, overlaps),
            launch("choose", (1,), _CHOOSING_THREADS, listing, listed, overlaps, chosen),
            launch("paint", (blocks_for(pixels, _THREADS),), _THREADS, chosen, *frame),
        ]
