"""`bodyforest bench` and `bodyforest doctor`."""

import json
from types import SimpleNamespace

import pytest
from support.cuda_emulator import needs_gpu
from support.models import random_frame, random_model
from typer.testing import CliRunner

from bodyforest.sources import CameraInfo, write_clip
from bodyforest_models import save_model
from bodyforest_protocol import InputError, UnavailableError
from bodyforest_server import checkup, timing
from bodyforest_server.cli import app


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "random.safetensors"
    save_model(random_model("forest"), path)
    return lambda *arguments: CliRunner().invoke(app, [*map(str, arguments), "--model", str(path)])


def test_timing_leaves_out_the_warm_up_and_counts_whole_passes(monkeypatch):
    clock, costs_s = SimpleNamespace(now=0.0), iter([9, 9, 9] + [0.001, 0.002, 0.010] * 100)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))

    def work(_):
        clock.now += next(costs_s)

    measured = timing.time_frames(work, [None] * 3, seconds=0.1)
    assert (measured.calls, measured.median_ms, measured.p99_ms) == pytest.approx((24, 2, 10))


def test_bench_times_both_stages_of_each_source(run, tmp_path):
    write_clip(tmp_path / "a", [random_frame(64, 48)] * 3)
    write_clip(tmp_path / "b", [random_frame(33, 21)])
    arguments = "bench", tmp_path / "a", tmp_path / "b", "--backend", "cpu", "--seconds", 0
    report = json.loads(run(*arguments, "--json").stdout)
    assert (report["model"], report["backend"]) == ("forest", "cpu")
    assert [(row["size"], row["stage"], row["calls"]) for row in report["rows"]] == [
        (size, stage, calls) for size, calls in [("64x48", 3), ("33x21", 1)] for stage in ("detect", "track")
    ]
    assert all(0 < row["median_ms"] <= row["p99_ms"] for row in report["rows"])
    assert "median ms" in run(*arguments).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--seconds", "nan"], "--seconds"), (["--seconds", "-1"], "--seconds"), (["gone"], "gone")],
)
def test_bench_refuses(run, arguments, words):
    error = run("bench", *arguments).exception
    assert isinstance(error, InputError) and words in str(error)


def findings(result):
    return {row["subject"]: (row["works"], row["detail"]) for row in json.loads(result.stdout)}


def test_doctor_tries_every_back_end_and_lists_cameras(run, monkeypatch):
    monkeypatch.setattr(checkup, "list_cameras", lambda: [CameraInfo("123", "D435", "3.2", "5", 848, 480, 30)])
    result = run("doctor", "--json")
    found = findings(result)
    assert result.exit_code == 0
    assert found["cpu back end"][0] and "numba" in found["cpu back end"][1]
    assert found["onnx back end"][0] and "ExecutionProvider" in found["onnx back end"][1]
    assert found["cuda back end"][0] != needs_gpu.args[0]
    assert found["cameras"][0] and "realsense:123" in found["cameras"][1] and "firmware 5" in found["cameras"][1]


def test_doctor_outlives_a_broken_installation_and_fails(run, monkeypatch):
    def broken(*_):
        raise ImportError("libfoo.so:\ncannot open")

    monkeypatch.setattr(checkup, "open_backend", broken)
    monkeypatch.setattr(checkup, "list_cameras", list)
    monkeypatch.setattr(checkup, "find_spec", lambda package: None)
    result = run("doctor", "--json")
    found = findings(result)
    assert isinstance(result.exception, UnavailableError)
    assert found["cpu back end"][1].startswith("ImportError: libfoo.so: cannot open")
    assert not found["cameras"][0] and "no RealSense camera" in found["cameras"][1]
    assert not found["training"][0] and "'.[train]'" in found["training"][1]
