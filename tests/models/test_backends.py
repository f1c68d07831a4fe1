"""One suite for every back end, against the NumPy reference."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support.backends import BACKENDS
from support.models import channel_leaves, random_frame, random_model

from bodyforest_models import KINDS
from bodyforest_models.backends.reference import ReferenceBackend
from bodyforest_protocol import Camera, Frame

NETWORKS = ("dndf", "hybrid", "cnn")
model_of = cache(random_model)


@pytest.fixture(params=BACKENDS)
def open_on(request):
    return BACKENDS[request.param]


def assert_same_evidence(got, want, kind):
    """Integer models must reach the same leaves, and so agree to rounding.

    A network's activation may round the other way, and a cell beside a split then changes leaf: 1% of cells may.
    """
    if kind not in NETWORKS:
        np.testing.assert_array_equal(got.cells, want.cells)
        np.testing.assert_allclose(got.parts, want.parts, atol=1e-5)
        np.testing.assert_allclose(got.votes, want.votes, atol=1e-5)
        return
    _, mine, theirs = np.intersect1d(got.cells, want.cells, return_indices=True)
    close = (abs(got.parts[mine] - want.parts[theirs]).max(1, initial=0) < 5e-3) & (
        abs(got.votes[mine] - want.votes[theirs]).max((1, 2), initial=0) < 2e-3
    )
    assert close.sum() >= 0.99 * max(len(got.cells), len(want.cells))


def assert_same_detections(got, want):
    """Sums in another order can start a mean shift elsewhere, which matters only where votes are as vague as these."""
    assert got.positions_m.shape == want.positions_m.shape
    moved = np.linalg.norm(got.positions_m - want.positions_m, axis=2) > 0.002
    assert moved.sum() <= 1 + 0.03 * moved.size
    np.testing.assert_allclose(got.confidences, want.confidences, atol=0.02)
    np.testing.assert_allclose(got.joint_confidences, want.joint_confidences, atol=0.02)
    assert np.mean(got.parts != want.parts) < 0.005
    assert np.mean(got.person_map != want.person_map) < 0.005


def expected(open_on, kind, frame):
    """The reference's Detections. For a network they start from the back end's own Evidence, once that has passed."""
    reference = ReferenceBackend(model_of(kind))
    if kind in NETWORKS:
        evidence = open_on(model_of(kind)).evidence(frame)
        assert_same_evidence(evidence, reference.evidence(frame), kind)
        reference.evidence = lambda _: evidence
    return reference.detect(frame)


@pytest.mark.parametrize("kind", KINDS)
def test_evidence_at_odd_sizes_and_borders(open_on, kind):
    backend, reference = open_on(model_of(kind)), ReferenceBackend(model_of(kind))
    for seed, (width, height) in enumerate([(160, 120), (97, 61), (33, 71), (211, 5), (1, 1)]):
        frame = random_frame(width, height, seed)
        want = reference.evidence(frame)
        assert len(want.cells) > 50 or min(width, height) < 10
        assert_same_evidence(backend.evidence(frame), want, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_people_and_maps(open_on, kind):
    frame = random_frame(203, 151, seed=7, wall=False)
    want = expected(open_on, kind, frame)
    assert len(want.confidences) and want.person_map.any()
    assert_same_detections(open_on(model_of(kind)).detect(frame), want)


@pytest.mark.parametrize(("share", "floor", "pull"), [(0.0, 0.0, 0.0), (1.0, 0.0, 0.0), (0.5, 0.05, 0.3)])
def test_each_joint_method_among_many_candidates(open_on, share, floor, pull):
    model = model_of("forest")
    model = replace(model, decoder=replace(model.decoder, part_share=share, part_floor=floor, part_pull=pull))
    frame = random_frame(seed=3)
    want = ReferenceBackend(model).detect(frame)
    assert len(want.confidences) > 6
    assert_same_detections(open_on(model).detect(frame), want)


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_with_no_readings_has_nobody_even_after_a_full_one(open_on, kind):
    backend, full = open_on(model_of(kind)), random_frame(64, 48)
    backend.detect(full)
    found = backend.detect(Frame(np.zeros((48, 64), np.uint16), full.camera))
    assert found.positions_m.shape == (0, 20, 3) and found.joint_confidences.shape == (0, 20)
    assert found.parts.shape == found.person_map.shape == (48, 64)
    assert not found.parts.any() and not found.person_map.any()


def test_detections_outlive_later_frames_and_other_intrinsics(open_on):
    backend, reference = open_on(model_of("forest")), ReferenceBackend(model_of("forest"))
    frame = random_frame(seed=1, wall=False)
    first = backend.detect(frame)
    moved = Frame(frame.depth, Camera(160, 120, frame.camera.fx, frame.camera.fy, 60, 70))
    assert_same_detections(backend.detect(moved), reference.detect(moved))
    assert_same_detections(first, reference.detect(frame))


@pytest.mark.parametrize("kind", ["forest", "hybrid"])
def test_two_trackers_at_once(open_on, kind):
    model, frames = model_of(kind), [random_frame(96, 72, seed, wall=False) for seed in (7, 8)]

    def stream(frame):
        backend = open_on(model)
        return [backend.detect(frame) for _ in range(3)]

    with ThreadPoolExecutor(2) as pool:
        for frame, results in zip(frames, pool.map(stream, frames), strict=True):
            want = expected(open_on, kind, frame)
            for got in results:
                assert_same_detections(got, want)


def test_crisp_trees_whose_leaves_have_part_weights(open_on):
    """As the shipped hybrid's have."""
    model = model_of("hybrid")
    count, channels, _ = model.head.leaves.vote_weights.shape
    leaves = channel_leaves(np.random.default_rng(0), count, channels)
    model, frame = replace(model, head=replace(model.head, leaves=leaves)), random_frame()
    want = ReferenceBackend(model).evidence(frame)
    assert len(want.cells) > 200 and leaves.part_weights.any()
    assert_same_evidence(open_on(model).evidence(frame), want, "hybrid")
