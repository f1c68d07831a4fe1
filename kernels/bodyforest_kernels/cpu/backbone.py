"""The integer network, by tiles. It gives exactly the reference's bytes, with about two fifths of its products.

All tensors lie in one array. A table gives the place of each pixel that a tile reads and writes, so the kernel knows
no geometry: padding is a pixel of zeros, and what overhangs an edge is written to a pixel that nothing reads.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bodyforest_kernels.arrays import F32, I8, I16, I32, U8
from bodyforest_kernels.cpu.tiles import (
    PLACE_BYTES,
    TILES,
    add_pixels,
    input_points,
    multiply,
    weight_points,
    write_outputs,
)
from bodyforest_kernels.cpu.vectors import LANES, aligned
from bodyforest_kernels.cpu.winograd import MAX_POINTS, SCHEMES, Scheme, exact_schemes
from bodyforest_kernels.jit import kernel
from bodyforest_kernels.structures import Backbone, Conv
from bodyforest_kernels.structures.trees import MAX_CHANNELS

_ZEROS, _UNREAD, _FIRST_TENSOR = 0, MAX_CHANNELS // PLACE_BYTES, 2 * MAX_CHANNELS // PLACE_BYTES
#: In place of a scheme's number, for AddUpsampled.
_ADD = -1
#: Making a weight's points takes as long as multiplying them with so many tiles.
_WEIGHTS_AS_TILES = 3
#: So a run of tiles shares them: as many as have _RUN_POINTS, which stay in the second cache, within these limits.
_RUN_POINTS, _MIN_RUN, _MAX_RUN = 64_000, 2 * TILES, 7 * TILES


class _Step(NamedTuple):
    """A layer, as a row of the kernel's table. `_run` reads the fields in this order."""

    scheme: int
    tiles: int
    first_place: int  # each tile's reads, then its writes
    reads: int  # which are as many as its points
    writes: int
    outputs: int
    inputs: int = 0
    taps: int = 0
    first_weight: int = 0
    first_output: int = 0


class _Weights(NamedTuple):
    """Of all convolutions, one after another."""

    weights: I8  # for each 16 outputs, as `weight_points` reads them
    biases: I32
    scales: F32


class _Scratch(NamedTuple):
    """One thread's. `tiles.py` gives the shapes."""

    points: I16
    factors: I16
    sums: I32

    @classmethod
    def for_channels(cls, channels: int) -> _Scratch:
        return cls(
            aligned(np.zeros(max(_RUN_POINTS, _MIN_RUN * MAX_POINTS * channels), np.int16)),
            aligned(np.zeros(MAX_POINTS * (channels + 2) * LANES, np.int16)),
            aligned(np.zeros(MAX_POINTS * TILES * LANES, np.int32)),
        )


@kernel
def _run(steps: I32, places: I32, tensors: U8, model: _Weights, scratch: _Scratch, share: int, shares: int) -> None:
    """Do one of `shares` equal parts of each step."""
    (weights, biases, scales), (points, factors, sums) = model, scratch
    for n in range(len(steps)):
        scheme, tiles, first_place, reads, writes = steps[n, 0], steps[n, 1], steps[n, 2], steps[n, 3], steps[n, 4]
        outputs, inputs, taps, weight, output = steps[n, 5], steps[n, 6], steps[n, 7], steps[n, 8], steps[n, 9]
        start, end, pixels = tiles * share // shares, tiles * (share + 1) // shares, reads + writes
        if scheme == _ADD:
            for tile in range(start, end):
                add_pixels((tensors, places, first_place + tile * pixels, outputs))
            continue
        run = min(max(_RUN_POINTS // (TILES * reads * inputs) * TILES, _MIN_RUN), _MAX_RUN)
        for first in range(start, end, run):
            count, place = min(run, end - first), first_place + first * pixels
            for tile in range(count):
                first_point = (tile // TILES * TILES * reads + tile % TILES) * inputs
                input_points((scheme, tensors, places, place + tile * pixels, inputs, points, first_point))
            for channel in range(0, outputs, LANES):
                weight_points((scheme, weights, weight + channel * taps * inputs, inputs, factors))
                next_weight = weight + (channel + LANES) * taps * inputs
                for group in range(0, count, TILES):
                    multiply((reads, inputs, points, group * reads * inputs, factors, sums, weights, next_weight))
                    for tile in range(min(TILES, count - group)):
                        at, own = place + (group + tile) * pixels + reads, output + channel
                        write_outputs((scheme, sums, tile, biases, scales, own, tensors, places, at, channel))


def _in_order(layer: Conv) -> I8:
    outputs, side, _, inputs = layer.weights.shape
    halves = layer.weights.reshape(outputs // LANES, 2, LANES // 2, side * side, inputs // 2, 2)
    return halves.transpose(0, 4, 1, 3, 2, 5).ravel()


@lru_cache(16)
def _prepared(backbone: Backbone) -> tuple[_Weights, dict[Conv, list[Scheme]]]:
    """Shared by all trackers of a model."""
    layers = [layer for layer in backbone.layers if isinstance(layer, Conv)]
    arrays = map(np.concatenate, zip(*((_in_order(one), one.bias, one.scales) for one in layers), strict=True))
    return _Weights(*map(aligned, arrays)), {layer: exact_schemes(layer) for layer in layers}


def _lay_out(backbone: Backbone, shape: tuple[int, int], grids: int) -> tuple[list[I32], int]:
    """Each tensor's places, shaped (grids, rows, columns), and their end. One that nothing reads any more is reused."""
    last_read: dict[int, int] = {}
    for n, layer in enumerate(backbone.layers, 1):
        last_read |= dict.fromkeys([layer.source] if isinstance(layer, Conv) else [layer.source, layer.coarse], n)
    held: dict[int, tuple[int, int]] = {}  # by a stretch's start: its length, and the last tensor that needs it
    places, end = [], _FIRST_TENSOR
    for n, (level, channels) in enumerate(backbone.tensors):
        (rows, columns), pixel = (-(-side >> level) for side in shape), channels // PLACE_BYTES
        size = grids * rows * columns * pixel
        start = next((start for start, (length, until) in held.items() if length >= size and until < n), end)
        held[start], end = (held.get(start, (size,))[0], last_read.get(n, n)), max(end, start + size)
        places.append(np.arange(start, start + size, pixel, dtype=np.int32).reshape(grids, rows, columns))
    return places, end


def _tiles(shape: tuple[int, ...], scheme: Scheme) -> tuple[int, int]:
    return -(-shape[1] // scheme.outputs), -(-shape[2] // scheme.outputs)


def _time(shape: tuple[int, ...], scheme: Scheme) -> int:
    down, across = _tiles(shape, scheme)
    return scheme.side**2 * (-(-shape[0] * down * across // TILES) * TILES + _WEIGHTS_AS_TILES)


def _squares(places: I32, tiles: tuple[int, int], side: int, step: int, margin: int, outside: int) -> I32:
    """Each tile's square of places, as a row."""
    padded = np.full(np.add(places.shape, (0, margin + side, margin + side)), outside, np.int32)
    padded[:, margin:-side, margin:-side] = places
    squares = sliding_window_view(padded, (side, side), (1, 2))[:, ::step, ::step]
    return squares[:, : tiles[0], : tiles[1]].reshape(-1, side * side)


class _Plan:
    """The kernel's tables for so many grids. They hold for any array of tensors that is large enough."""

    def __init__(self, backbone: Backbone, shape: tuple[int, int], grids: int) -> None:
        tensors, _ = _lay_out(backbone, shape, grids)
        steps, tables, place, weight, output = list[_Step](), list[I32](), 0, 0, 0
        for layer, own, (_, outputs) in zip(backbone.layers, tensors[1:], backbone.tensors[1:], strict=True):
            source = tensors[layer.source]
            if isinstance(layer, Conv):
                scheme = min(_prepared(backbone)[1][layer], key=partial(_time, own.shape))
                tiles, side = _tiles(own.shape, scheme), scheme.outputs
                reads = _squares(source, tiles, scheme.side, side * layer.stride, scheme.taps // 2, _ZEROS)
                table = np.hstack([reads, _squares(own, tiles, side, side, 0, _UNREAD)])
                step = _Step(
                    SCHEMES.index(scheme),
                    tiles=len(table),
                    first_place=place,
                    reads=scheme.side**2,
                    writes=side**2,
                    outputs=outputs,
                    inputs=layer.weights.shape[3],
                    taps=scheme.taps**2,
                    first_weight=weight,
                    first_output=output,
                )
                steps.append(step)
                weight, output = weight + layer.weights.size, output + outputs
            else:
                coarse = tensors[layer.coarse].repeat(2, 1).repeat(2, 2)[:, : own.shape[1], : own.shape[2]]
                table = np.stack([source, coarse, own], 3).reshape(-1, 3)
                steps.append(_Step(_ADD, len(table), place, 2, 1, outputs))
            tables.append(table.ravel())
            place += table.size
        self.steps, self.places = np.array(steps, np.int32), np.concatenate(tables)
        self.result_place = int(tensors[-1][0, 0, 0])
        self._last, self._last_table = steps[-1], tables[-1].reshape(steps[-1].tiles, -1)
        rows, columns = np.indices(shape).reshape(2, -1) // math.isqrt(self._last.writes)
        self._tile_of_cell = rows * (columns[-1] + 1) + columns

    def limit_to(self, cells: Sequence[I32]) -> None:
        """Leave out the last layer's tiles that hold none of each grid's cells."""
        is_wanted = np.zeros((len(cells), self._last.tiles // len(cells)), bool)
        for own, wanted in zip(is_wanted, cells, strict=True):
            own[self._tile_of_cell.take(wanted)] = True
        table = self._last_table.compress(is_wanted.ravel(), 0)
        self.places[self._last.first_place :][: table.size] = table.ravel()
        self.steps[-1] = self._last._replace(tiles=len(table))


class TiledNetwork:
    """A backbone with its buffers, for up to so many grids of one shape. The threads of a pool may share each layer."""

    def __init__(self, backbone: Backbone, shape: tuple[int, int], grids: int, pool: Executor, threads: int) -> None:
        self._plan, self._pool = lru_cache(None)(partial(_Plan, backbone, shape)), pool
        self._weights, self._result_shape = _prepared(backbone)[0], (shape[0] * shape[1], backbone.channels)
        _, end = _lay_out(backbone, shape, grids)
        self._tensors = aligned(np.zeros(end * PLACE_BYTES, np.uint8))
        self.encoded = self._tensor(_FIRST_TENSOR, (grids, *shape, backbone.tensors[0][1]))
        widest = max(channels for _, channels in backbone.tensors)
        self._scratch = [_Scratch.for_channels(widest) for _ in range(threads)]

    def _tensor(self, place: int, shape: tuple[int, ...]) -> U8:
        return np.ndarray(shape, np.uint8, self._tensors, place * PLACE_BYTES)

    def run(self, cells: Sequence[I32]) -> U8:
        """From the first grids of `encoded`, which it overwrites, to (grids, cells, channels), right at these cells."""
        plan, threads = self._plan(len(cells)), len(self._scratch)
        plan.limit_to(cells)

        def do(steps: I32, share: int) -> None:
            _run(steps, plan.places, self._tensors, self._weights, self._scratch[share], share, threads)

        if threads == 1:
            do(plan.steps, 0)
        else:
            for step in plan.steps[:, None]:
                others = self._pool.map(partial(do, step), range(1, threads))
                do(step, 0)
                list(others)
        return self._tensor(plan.result_place, (len(cells), *self._result_shape))
