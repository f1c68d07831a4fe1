"""What the cpu back end does for speed and the shared suite's models do not reach."""

import os
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from support.models import mlp_splits, random_frame, random_look, random_model, sure_of_itself

from bodyforest import Camera, Frame, open_source
from bodyforest_kernels.window import Window
from bodyforest_models import load_model, open_backend
from bodyforest_models.backends.reference import ReferenceBackend


def assert_as_the_reference(model):
    got, want = open_backend(model, "cpu").evidence(random_frame()), ReferenceBackend(model).evidence(random_frame())
    np.testing.assert_array_equal(got.cells, want.cells)
    np.testing.assert_allclose(got.votes, want.votes, atol=1e-5)
    return len(got.cells)


@pytest.mark.parametrize("keep_from", [0, 1, 255, 256, 510, 511, 762])
def test_leaving_a_gate_early_changes_no_cells_fate(keep_from):
    model = random_model("forest")
    gate = model.gates[1]
    presence = np.random.default_rng(0).choice(np.array([0, 1, 254, 255], np.uint8), len(gate.presence))
    assert assert_as_the_reference(replace(model, gates=(replace(gate, presence=presence, keep_from=keep_from),)))


@pytest.mark.parametrize(("inputs", "units"), [(1, 1), (3, 2), (8, 4)])
def test_mlps_of_every_width_are_packed_rightly(inputs, units):
    model = random_model("neural")
    splits = mlp_splits(np.random.default_rng(1), len(model.head.splits), inputs, units)
    assert assert_as_the_reference(replace(model, head=replace(model.head, splits=splits)))


@pytest.mark.parametrize("threads", [1, 3])
def test_windows_read_together_or_on_threads_give_what_each_gives_alone(threads):
    """More than go through the backbone at once, and one that sees nothing."""
    look, frame = sure_of_itself(random_look()), random_frame(203, 151, seed=7)
    windows = [Window((0.2 * n - 1, 0, 5.5 + 0.1 * n), (0, -0.5, 0)) for n in range(11)]
    windows[4] = Window((9, 0, 1), (0, -0.5, 0))
    alone = [open_backend(look, "cpu").survey(frame).sight([window])[0] for window in windows]
    together = open_backend(look, "cpu", threads).survey(frame).sight(windows)
    assert [one is None for one in alone] == [one is None for one in together] == [n == 4 for n in range(11)]
    for got, want in zip(filter(None, together), filter(None, alone), strict=True):
        np.testing.assert_array_equal(got.positions_m, want.positions_m)
        np.testing.assert_array_equal(got.cells.labels, want.cells.labels)


def test_a_box_round_one_of_two_people_gives_that_one_as_the_whole_frame_does():
    backend, frame = open_backend(load_model("forest"), "cpu"), next(iter(open_source("demo")))
    whole = backend.detect(frame)
    assert np.count_nonzero(whole.confidences > 0.5) == 2
    joints_m = whole.positions_m[whole.confidences.argmax()]
    boxed = backend.read_frame(frame, np.float32([[joints_m.min(0) - 0.3, joints_m.max(0) + 0.3]]))[1]
    (own_m,) = boxed.positions_m[boxed.confidences > 0.5]
    assert np.linalg.norm(own_m - joints_m, axis=1).max() < 0.02
    assert not backend.read_frame(frame, np.zeros((0, 2, 3), np.float32))[1].person_map.any()


def test_only_a_first_run_says_that_it_compiles(tmp_path):
    program = """
import numpy as np
import bodyforest_models.backends.cpu
from bodyforest_kernels.cpu.walk import keep_present
keep_present(np.zeros(1, np.int32), 1, np.zeros((1, 1), np.int32), np.zeros(1, np.uint8), 0)
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True) for _ in range(2)]
    assert [(run.returncode, run.stderr.count(b"Compiling")) for run in runs] == [(0, 1), (0, 0)]


def test_a_back_end_that_ran_out_of_memory_for_one_camera_still_serves_the_one_before(monkeypatch):
    backend, small = open_backend(load_model("forest"), "cpu"), next(iter(open_source("demo")))
    before = backend.detect(small)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("bodyforest_kernels.cpu.decoding.Decoding.__init__", Mock(side_effect=MemoryError))
        backend.detect(Frame(np.zeros((48, 64), np.uint16), Camera(64, 48, 100, 100, 32, 24)))
    assert len(before.positions_m)
    np.testing.assert_array_equal(backend.detect(small).positions_m, before.positions_m)
