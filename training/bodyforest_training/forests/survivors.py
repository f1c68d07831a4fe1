"""Which cells of the stored images pass a list of gates: one bit a cell, worked out once a block and kept."""

from typing import NamedTuple

import numpy as np

from bodyforest_kernels.arrays import I32, U8, U16
from bodyforest_kernels.cpu.walk import keep_present, walk_thresholds
from bodyforest_kernels.grid import CELL_PX, FAR_MM, MAX_RANGE_MM, MIN_RANGE_MM
from bodyforest_kernels.jit import kernel
from bodyforest_kernels.structures import Gate, ThresholdSplits
from bodyforest_kernels.structures.trees import pack_nodes
from bodyforest_protocol import InputError
from bodyforest_protocol.atomic import atomic_path
from bodyforest_training.forests.store import Store, digest


class _PackedGate(NamedTuple):
    scale_mm: int
    reach_mm: int
    trees: int
    nodes: I32
    presence: U8
    keep_from: int


class Cascade(NamedTuple):
    """Gates as the walk takes them, and a name that depends on all that they hold."""

    name: str = "all"
    last: _PackedGate | None = None
    before: Cascade | None = None

    def then(self, gate: Gate, focal_px: int) -> Cascade:
        splits = gate.splits
        if not isinstance(splits, ThresholdSplits):
            raise InputError("only gates with threshold splits can be trained")
        walk = splits.scale_mm(focal_px), splits.reach_mm, gate.trees.count, pack_nodes(gate.trees, splits)
        packed = _PackedGate(*walk, gate.presence, gate.keep_from)
        return Cascade(digest(self.name, *packed), packed, self)


@kernel
def list_cells(bits: U8, cells: I32) -> int:
    """Write the numbers of the set bits to `cells`, which has eight places a byte, and return their count."""
    count = 0
    for byte in range(len(bits)):
        if bits[byte]:
            for bit in range(8):
                cells[np.uint64(count)] = 8 * byte + bit
                count += bits[byte] >> bit & 1
    return count


@kernel
def _cull(images: U16, alive: U8, gate: _PackedGate) -> None:
    pixels, size = images.reshape(-1), images.shape[1] * images.shape[2]
    work, cells = np.full(size + 1, FAR_MM, np.uint16), np.empty(8 * alive.shape[1], np.int32)
    reached = np.empty((gate.trees, len(cells)), np.int32)
    for image in range(len(images)):
        for pixel in range(size):
            work[pixel] = pixels[np.uint64(image * size + pixel)]
        listed = cells[: list_cells(alive[image], cells)]
        walk_thresholds(work, images.shape[2], gate.scale_mm, gate.reach_mm, listed, gate.trees, gate.nodes, reached)
        alive[image].fill(0)
        for index in range(keep_present(listed, gate.trees, reached, gate.presence, gate.keep_from)):
            alive[image, listed[index] >> 3] |= 1 << (listed[index] & 7)


def survivors(store: Store, block: range, cascade: Cascade) -> U8:
    """A row of bits for each image, lowest bit first."""
    path = store.block_path(f"survivors-{cascade.name}", block)
    if path.exists():
        return np.asarray(np.load(path))
    images = store.planes.work[block.start : block.stop]
    if cascade.last is None or cascade.before is None:
        depth_mm = images[:, ::CELL_PX, ::CELL_PX].reshape(len(block), -1)
        alive = np.packbits((depth_mm >= MIN_RANGE_MM) & (depth_mm <= MAX_RANGE_MM), axis=1, bitorder="little")
    else:
        alive = survivors(store, block, cascade.before)
        _cull(images, alive, cascade.last)
    with atomic_path(path) as partial:
        np.save(partial, alive)
    return alive
