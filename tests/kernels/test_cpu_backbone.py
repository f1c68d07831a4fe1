"""The `cpu` back end's two ways to run a backbone, on whatever processor this is, against the NumPy reference."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.models import random_backbone

from bodyforest_kernels.cpu import backbone as tiled
from bodyforest_kernels.cpu.winograd import SCHEMES, exact_schemes
from bodyforest_kernels.reference.backbone import run_backbone
from bodyforest_kernels.structures import AddUpsampled, Backbone, Conv
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS, MAX_WEIGHT
from bodyforest_kernels.structures.trees import MAX_CHANNELS
from bodyforest_models import load_model
from bodyforest_models.backends.runtime import RuntimeNetwork

each_scheme = pytest.mark.parametrize("scheme", SCHEMES, ids=lambda one: f"{one.outputs} of {one.side}")


def by_tiles(backbone, shape, grids, threads=1):
    return tiled.TiledNetwork(backbone, shape, grids, ThreadPoolExecutor(threads), threads)


def by_onnx_runtime(backbone, shape, grids, threads=1):
    return RuntimeNetwork(backbone, shape, grids, threads, is_fixed=shape[0] % 2 == 0)


def assert_as_reference(network, backbone, encoded, cells=None):
    cells = cells or [np.arange(encoded.shape[1] * encoded.shape[2], dtype=np.int32)] * len(encoded)
    network.encoded[: len(encoded)] = encoded
    for got, one, own in zip(network.run(cells), encoded, cells, strict=True):
        want = run_backbone(one, backbone).reshape(-1, backbone.channels)
        np.testing.assert_array_equal(got[own], want[own])
    return want


def noise(rng, grids, shape):
    return rng.integers(0, 256, (grids, *shape, INPUT_CHANNELS), np.uint8)


@each_scheme
def test_a_scheme_convolves_and_its_points_fit_16_bits(scheme):
    rng = np.random.default_rng(0)
    values, taps = rng.integers(-99, 99, (scheme.side, 20)), rng.integers(-99, 99, (scheme.taps, 20))
    products = np.array(scheme.input_points(*values)) * scheme.weight_points(*taps)
    for got, row, own in zip(np.transpose(scheme.outputs_of(*products)), values.T, taps.T, strict=True):
        np.testing.assert_array_equal(got, scheme.gain * np.correlate(row, own)[:: scheme.stride])
    for transform, count, limit in (
        (scheme.input_points, scheme.side, 255),
        (scheme.weight_points, scheme.taps, MAX_WEIGHT),
    ):
        assert np.abs(transform(*np.eye(count, dtype=int))).sum(1).max() ** 2 * limit < 1 << 15


@pytest.mark.parametrize("open_network", [by_tiles, by_onnx_runtime])
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (7, 6), (17, 23), (56, 48), (33, 70)])
def test_any_shape_and_number_of_grids_gives_the_references_bytes_at_the_cells_asked_for(open_network, shape):
    rng = np.random.default_rng(shape)
    network = open_network(backbone := random_backbone(rng), shape, 4)
    for grids, share in (1, 1), (4, 0.02), (3, 0.3), (1, 0), (4, 1):
        cells = [np.flatnonzero(rng.random(shape) < share).astype(np.int32) for _ in range(grids)]
        assert_as_reference(network, backbone, noise(rng, grids, shape), cells)


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_share_each_layer(threads):
    backbone = random_backbone(rng := np.random.default_rng(threads))
    assert_as_reference(by_tiles(backbone, (30, 41), 1, threads), backbone, noise(rng, 1, (30, 41)))


@pytest.mark.parametrize("name", ["body", "hand"])
def test_a_shipped_look_gives_the_references_bytes(name):
    look, rng = load_model(name).look, np.random.default_rng(1)
    shape = look.window_px[0] // 2, look.window_px[1] // 2
    want = assert_as_reference(by_tiles(look.backbone, shape, 2), look.backbone, noise(rng, 2, shape))
    assert len(np.unique(want)) > 20


def widening(channels):
    """Copies the first input to every channel."""
    weights = np.zeros((channels, 1, 1, INPUT_CHANNELS), np.int8)
    weights[..., 0] = 1
    return Conv(0, 1, weights, np.zeros(channels, np.int32), np.ones(channels, np.float32))


@each_scheme
@pytest.mark.parametrize("channels", [224, MAX_CHANNELS])
def test_the_largest_sums_are_exact_or_left_to_another_scheme(scheme, channels, monkeypatch):
    rng = np.random.default_rng(channels)
    signs = rng.choice([-1, 1], (16, scheme.taps, scheme.taps, 1))
    signs[0], signs[1] = 1, -1
    weights = (MAX_WEIGHT * signs).repeat(channels, 3).astype(np.int8)
    scales = np.full(16, 127 / (255 * np.abs(weights[0]).sum()), np.float32)
    layer = Conv(1, scheme.stride, weights, (128 / scales).astype(np.int32), scales)
    assert (scheme in exact_schemes(layer)) == (channels < MAX_CHANNELS or scheme is not SCHEMES[0])
    back = (Conv(0, 1, *(0 * one[:16] for one in (widening(16).weights, layer.bias)), scales), AddUpsampled(3, 2))
    backbone = Backbone((widening(channels), layer, *(back if scheme.stride == 2 else ())))
    monkeypatch.setattr(tiled, "_time", lambda _, one: one is not scheme)
    encoded = 255 * (noise(rng, 2, (19, 21)) > 127).astype(np.uint8)
    encoded[1] = 255
    want = assert_as_reference(by_tiles(backbone, (19, 21), 2), backbone, encoded)
    assert want.max() == 255 and want.min() == 1


def test_halves_round_to_even_and_huge_values_are_clipped():
    weights = widening(32).weights
    bias = np.repeat([0, -(10**9), 10**9, -1], 8).astype(np.int32)
    backbone = Backbone((Conv(0, 1, weights, bias, np.repeat([0.5, 200, 200, 1.5], 8).astype(np.float32)),))
    encoded = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1).repeat(INPUT_CHANNELS, 3)
    want = assert_as_reference(by_tiles(backbone, (16, 16), 1), backbone, encoded)
    assert want[:4, 0].tolist() == [0, 0, 1, 2]
