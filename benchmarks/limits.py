"""What this core can do at best, to hold each stage of a frame against."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from race import Options, ours

from bodyforest_kernels.arrays import I32
from bodyforest_kernels.jit import kernel
from bodyforest_kernels.structures import Backbone, Conv
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_models.backends.runtime import backbone_session

#: Tables of about the size of a work image, of a gate's nodes, and of a head's nodes or leaves.
TABLE_KB = 32, 512, 4096
_LOADS, _CHAINS = 1 << 18, 256


@dataclass(frozen=True)
class Limits:
    """Nanoseconds for one of each."""

    dependent_load: dict[int, float]  # by the table's size in KB
    overlapped_load: dict[int, float]
    byte_copied: float
    int8_product: float
    float_product: float


@kernel
def _chase(table: I32, chains: I32, steps: int) -> None:
    for _ in range(steps):
        for i in range(len(chains)):
            chains[i] = table[np.uint32(chains[i])]


@kernel
def _chase_one(table: I32, at: int, steps: int) -> int:
    for _ in range(steps):
        at = table[np.uint32(at)]
    return at


def _ring(kilobytes: int) -> I32:
    """Each entry gives the next, in one random cycle."""
    order = np.random.default_rng(0).permutation(kilobytes * 256).astype(np.int32)
    table = np.empty_like(order)
    table[order] = np.roll(order, 1)
    return table


def _wide_network() -> Backbone:
    """Layers so wide that nothing but the products takes time."""
    widths = INPUT_CHANNELS, 256, 256, 256
    shapes = [(outputs, 3, 3, inputs) for inputs, outputs in pairwise(widths)]
    weights = [np.random.default_rng(0).integers(-64, 65, shape, np.int8) for shape in shapes]
    bias, scales = np.zeros(256, np.int32), np.full(256, 1e-3, np.float32)
    return Backbone(tuple(Conv(source, 1, layer, bias, scales) for source, layer in enumerate(weights)))


def measure_limits(options: Options) -> Limits:
    def best_ns(work: Callable[[], object], count: float) -> float:
        return min(ours(lambda _: work(), range(12), options.clock)()) * 1e9 / count

    dependent, overlapped = {}, {}
    for kilobytes in TABLE_KB:
        table, chains = _ring(kilobytes), np.arange(_CHAINS, dtype=np.int32)
        dependent[kilobytes] = best_ns(lambda table=table: _chase_one(table, 0, _LOADS), _LOADS)
        overlapped[kilobytes] = best_ns(lambda t=table, c=chains: _chase(t, c, _LOADS // _CHAINS), _LOADS)
    source, copy = np.ones((2, 1 << 20), np.uint8)
    network, encoded = _wide_network(), np.ones((1, 32, 32, INPUT_CHANNELS), np.uint8)
    session = backbone_session(network, 1)
    products = 32 * 32 * sum(layer.weights.size for layer in network.layers if isinstance(layer, Conv))
    square = np.ones((384, 384), np.float32)
    return Limits(
        dependent,
        overlapped,
        best_ns(lambda: np.copyto(copy, source), source.size),
        best_ns(lambda: session.run(None, {"encoded": encoded}), products),
        best_ns(lambda: square @ square, len(square) ** 3),
    )
