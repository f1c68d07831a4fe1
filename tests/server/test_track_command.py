"""`bodyforest track` and `bodyforest record`, as processes."""

import csv
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from support.disks import file_size_limit
from support.models import random_frame, random_model
from support.serving import PluggableCamera, SlabBackend, frame
from typer.testing import CliRunner

from bodyforest import InputError, Tracker, UnavailableError, open_source
from bodyforest.sources import write_clip
from bodyforest_models import save_model
from bodyforest_protocol.records import result_to_record
from bodyforest_server.cli import app
from bodyforest_server.commands.options import TrackerOptions
from bodyforest_server.commands.record import record
from bodyforest_server.commands.track import track

TESTS = Path(__file__).parents[1]
PROGRAM = [sys.executable, "-m", "bodyforest_server"]
#: The same program with a software camera, which prints a line for each frame that was taken from it.
PROGRAM_WITH_CAMERA = [sys.executable, "-m", "support.realsense"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "random.safetensors"
    save_model(random_model("forest"), path)
    return ["--model", path, "--backend", "cpu"]


@pytest.fixture
def clip(tmp_path):
    write_clip(tmp_path / "clip", [random_frame()] * 3)
    return tmp_path / "clip"


def run(*arguments):
    return subprocess.run([*PROGRAM, *arguments], capture_output=True, text=True)


def test_the_demo_prints_what_the_library_gives():
    tracked = run("track", "demo", "--backend", "cpu")
    records = [json.loads(line) for line in tracked.stdout.splitlines()]
    tracker = Tracker(backend="cpu")
    expected = [result_to_record(tracker.track(frame))["people"] for frame in open_source("demo")]
    assert any(expected)
    assert [one["people"] for one in records] == expected
    assert f"frames: {len(expected)} " in tracked.stderr


def test_a_file_and_maps_leave_standard_output_empty(clip, model, tmp_path):
    tracked = run("track", clip, *model, "-o", tmp_path / "new/a.csv", "--maps", tmp_path / "maps")
    assert (tracked.returncode, tracked.stdout) == (0, "")
    with (tmp_path / "new/a.csv").open() as file:
        assert {row["frame_number"] for row in csv.DictReader(file)} == {"0", "1", "2"}
    assert len(list(tmp_path.glob("maps/*/*.png"))) == 6


def test_every_output_that_is_named_is_written(clip, tmp_path, slab):
    outputs = [tmp_path / "a.jsonl", tmp_path / "b.jsonl", tmp_path / "a.csv"]
    words = [str(word) for path in outputs for word in ("-o", path)]
    assert CliRunner().invoke(app, ["track", str(clip), *words]).exit_code == 0
    assert outputs[0].read_text() == outputs[1].read_text()
    assert [len(path.read_text().splitlines()) for path in outputs] == [3, 3, 4]
    with pytest.raises(InputError, match="given twice"):
        track(str(clip), [outputs[0], clip / "../a.jsonl"], tracking=TrackerOptions())


@pytest.mark.parametrize(
    "words",
    ["track demo --maps a --maps b", "recover a.bvh.unfinished -o a --output b", "export body --onnx=a --onnx=b"],
)
def test_a_second_place_is_refused_where_only_one_can_be_written(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(app, words.split())
    assert done.exit_code == 2 and "may be given only once" in done.output


def test_a_bad_frame_gives_one_line_and_keeps_the_old_output(clip, model, tmp_path):
    image = clip / "depth/000002.png"
    image.write_bytes(image.read_bytes()[:200])
    (tmp_path / "a.mp4").write_text("old")
    tracked = run("track", clip, *model, "-o", tmp_path / "a.mp4")
    assert (tracked.returncode, tracked.stderr.count("\n")) == (1, 1)
    assert "000002.png: damaged" in tracked.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.mp4", "clip"]
    assert (tmp_path / "a.mp4").read_text() == "old"


def test_an_image_is_not_overwritten_by_its_own_picture(clip, model):
    image = clip / "depth/000000.png"
    assert "is the source" in run("track", image, "--camera", clip / "camera.json", *model, "-o", image).stderr
    assert cv2.imread(str(image), cv2.IMREAD_UNCHANGED).dtype == np.uint16


@pytest.mark.parametrize("name", ["timestamps.csv", "depth/000000.png", "depth/../timestamps.csv", "depth/new.png"])
def test_an_output_never_becomes_part_of_its_clip(tmp_path, name):
    write_clip(clip := tmp_path / "clip", [random_frame()])
    before = {path: path.read_bytes() for path in clip.rglob("*.*")}
    with pytest.raises(InputError, match="part of the source"):
        track(str(clip), [clip / name], tracking=TrackerOptions())
    assert {path: path.read_bytes() for path in clip.rglob("*.*")} == before


def test_the_output_may_lie_in_the_new_folder_of_the_maps_and_that_in_the_clip(clip, model):
    tracked = run("track", clip, *model, "-o", clip / "run/a.jsonl", "--maps", clip / "run")
    assert tracked.returncode == 0, tracked.stderr
    assert sorted(path.name for path in (clip / "run").iterdir()) == ["a.jsonl", "parts", "people"]
    assert not list(clip.glob(".*"))


def with_camera(*arguments, then):
    """Run until the camera has given ten frames, then send a signal or unplug it. Returns how many it gave."""
    pytest.importorskip("pyrealsense2", exc_type=ImportError)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*PROGRAM_WITH_CAMERA, *arguments], cwd=TESTS, text=True, **pipes) as live:
        taken = [live.stdout.readline() for _ in range(10)]
        if then == "unplug":
            live.stdin.close()
        elif then:
            live.send_signal(then)
        taken += live.stdout.readlines()
        errors = live.stderr.read()
    return live.returncode, errors, [float(line) for line in taken if line]


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("then", [signal.SIGINT, "unplug"])
def test_nothing_tracked_from_a_camera_is_lost(model, tmp_path, then):
    status, errors, times = with_camera("track", "realsense", *model, "-o", tmp_path / "a.jsonl", then=then)
    assert (status, "unplugged" in errors) == ((1, True) if then == "unplug" else (0, False)), errors
    assert [json.loads(line)["timestamp"] for line in (tmp_path / "a.jsonl").read_text().splitlines()] == times


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("then", [signal.SIGTERM, "unplug"])
def test_nothing_recorded_is_lost(tmp_path, then):
    status, errors, times = with_camera("record", tmp_path / "take", then=then)
    assert status == (then == "unplug"), errors
    assert [frame.timestamp for frame in open_source(tmp_path / "take")] == times


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("command", ["track", "record"])
def test_a_closed_terminal_finishes_the_take(model, tmp_path, command):
    pytest.importorskip("pyrealsense2", exc_type=ImportError)
    take = tmp_path / "take.jsonl"
    arguments = ["track", "realsense", *model, "-o", take] if command == "track" else ["record", take]
    window, terminal = os.openpty()
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*PROGRAM_WITH_CAMERA, *arguments], cwd=TESTS, env=environment, **streams) as live:
        taken = [live.stdout.readline() for _ in range(10)]
        os.close(terminal)
        os.close(window)
        live.send_signal(signal.SIGHUP)
        taken += live.stdout.readlines()
    assert len(taken) == (len(take.read_text().splitlines()) if command == "track" else open_source(take).frame_count)


def test_recording_stops_after_its_seconds(tmp_path):
    status, errors, times = with_camera("record", tmp_path / "take", "--seconds", "0.5", then=None)
    assert status == 0, errors
    assert [frame.timestamp for frame in open_source(tmp_path / "take")] == times[:-1]
    assert times[-2] - times[0] < 0.5 <= times[-1] - times[0]


def test_a_filling_disk_ends_the_recording_and_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setattr("bodyforest.sources.open_source", lambda *_, **__: PluggableCamera())
    monkeypatch.setattr("shutil.disk_usage", Mock(side_effect=[Mock(free=free) for free in (1e9, 1e9, 1e6)]))
    with pytest.raises(UnavailableError, match="nearly full"):
        record(tmp_path / "new/take")
    assert open_source(tmp_path / "new/take").frame_count == 3


def test_a_filling_disk_ends_tracking_a_camera_and_keeps_the_output(tmp_path, monkeypatch):
    monkeypatch.setattr("bodyforest.sources.open_source", lambda *_, **__: PluggableCamera())
    monkeypatch.setattr(TrackerOptions, "tracker", lambda _: Tracker("default", SlabBackend()))
    monkeypatch.setattr("shutil.disk_usage", Mock(side_effect=[Mock(free=free) for free in (1e9, 1e9, 1e6)]))
    with pytest.raises(UnavailableError, match="nearly full"):
        track("realsense", [tmp_path / "new/take.jsonl"], tracking=TrackerOptions())
    assert len((tmp_path / "new/take.jsonl").read_text().splitlines()) == 3


def test_a_back_end_that_dies_keeps_what_was_tracked_from_a_camera(tmp_path, monkeypatch):
    backend = SlabBackend()
    backend.detect = Mock(side_effect=[backend.detect(frame())] * 3 + [UnavailableError("the GPU is gone")])
    monkeypatch.setattr("bodyforest.sources.open_source", lambda *_, **__: PluggableCamera())
    monkeypatch.setattr(TrackerOptions, "tracker", lambda _: Tracker("default", backend))
    with pytest.raises(UnavailableError, match="GPU is gone"):
        track("realsense", [tmp_path / "take.jsonl"], tracking=TrackerOptions())
    assert len((tmp_path / "take.jsonl").read_text().splitlines()) == 3


def test_a_back_end_that_never_worked_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("bodyforest.sources.open_source", lambda *_, **__: PluggableCamera())
    monkeypatch.setattr(TrackerOptions, "tracker", Mock(side_effect=UnavailableError("no GPU")))
    with pytest.raises(UnavailableError, match=r"^no GPU$"):
        track("realsense", [tmp_path / "take.csv"], tmp_path / "maps", tracking=TrackerOptions())
    assert not any(tmp_path.iterdir())


@pytest.fixture
def slab(monkeypatch):
    """`track` uses a stand-in back end, warmed up so that no kernel is cached under a limit."""
    Tracker("default", SlabBackend()).track(frame())
    monkeypatch.setattr(TrackerOptions, "tracker", lambda _: Tracker("default", SlabBackend()))


@pytest.mark.parametrize("name", ["take.jsonl", "take.csv"])
def test_a_failed_write_ends_the_take_and_the_maps_with_it(tmp_path, monkeypatch, slab, name):
    monkeypatch.setattr("bodyforest.sources.open_source", lambda *_, **__: PluggableCamera())
    with pytest.raises(UnavailableError, match=f"{name}: File too large; the take is kept"), file_size_limit(20_480):
        track("realsense", [tmp_path / name], tmp_path / "maps", tracking=TrackerOptions())
    text = (tmp_path / name).read_text()
    count = text.count("\n") - ("csv" in name)
    assert count >= len(list((tmp_path / "maps/parts").iterdir())) - 1 > 0 and text.endswith("\n")


def test_a_take_from_a_camera_refuses_the_name_of_the_last(tmp_path, monkeypatch):
    monkeypatch.setattr("bodyforest.sources.open_source", lambda *_, **__: PluggableCamera())
    (path := tmp_path / "take.bvh").write_text("old")
    with pytest.raises(InputError, match="already exists"):
        track("realsense", [path], tmp_path / "maps", tracking=TrackerOptions())
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("name", ["joints.csv", "labels/000000.png", "new/../joints.csv", "linked/a.jsonl"])
def test_a_file_of_the_sources_folder_is_not_replaced(clip, monkeypatch, name):
    monkeypatch.chdir(clip)
    for folder in ("labels", "../elsewhere"):
        Path(folder).mkdir()
    Path("linked").symlink_to("../elsewhere")
    (labels := Path(os.path.normpath(name))).write_text("frame,person,joint,x,y,z\n")
    with pytest.raises(InputError, match="did not write it"):
        track(".", [Path(name)], tracking=TrackerOptions())
    assert labels.read_text() == "frame,person,joint,x,y,z\n"


def test_an_image_is_not_overwritten_by_its_neighbours_picture(clip):
    with pytest.raises(InputError, match="did not write it"):
        source, output = (clip / f"depth/00000{number}.png" for number in (0, 1))
        track(str(source), [output], camera=str(clip / "camera.json"), tracking=TrackerOptions())


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".bvh", ".mp4", ".mov", ".mkv", ".avi", ".png"])
def test_our_own_output_in_the_sources_folder_is_replaced(tmp_path, slab, suffix):
    write_clip(tmp_path, [frame(n) for n in range(1 if suffix == ".png" else 20)])
    files = []
    for _ in range(2):
        track(str(tmp_path), [tmp_path / f"a{suffix}"], tracking=TrackerOptions())
        files.append((tmp_path / f"a{suffix}").stat().st_ino)
    assert files[0] != files[1]


def test_a_failed_write_to_standard_output_says_so(clip, tmp_path, monkeypatch, slab):
    with (tmp_path / "redirected").open("w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        with pytest.raises(UnavailableError, match="standard output: File too large"), file_size_limit(100):
            track(str(clip), tracking=TrackerOptions())


@pytest.mark.parametrize("live", [True, False])
def test_a_failed_write_keeps_a_cameras_frames_and_names_the_file(tmp_path, monkeypatch, live):
    noise = np.random.default_rng(0).integers(0, 65536, frame().depth.shape, np.uint16)

    class Camera(PluggableCamera):
        def __iter__(self):
            return (replace(one, depth=noise) if n >= 3 else one for n, one in enumerate(super().__iter__()))

    Camera.live = live
    monkeypatch.setattr("bodyforest.sources.open_source", lambda *_, **__: Camera())
    with pytest.raises(UnavailableError, match=r"take.depth.000003\.png: File too large"), file_size_limit(20_000):
        record(tmp_path / "take")
    assert [(folder.name, len(list(open_source(folder)))) for folder in tmp_path.iterdir()] == [("take", 3)] * live


@pytest.mark.parametrize("names", [("a.csv", "a.bvh"), ("a.bvh", "a.csv")])
def test_an_output_that_cannot_be_finished_loses_no_other(tmp_path, model, names):
    write_clip(tmp_path / "clip", [replace(random_frame(), depth=np.zeros_like(random_frame().depth))] * 2)
    outputs = [word for name in names for word in ("-o", tmp_path / name)]
    ended = run("track", tmp_path / "clip", *model, *outputs, "--maps", tmp_path / "maps")
    assert ended.returncode and not (tmp_path / "a.bvh").exists()
    assert (tmp_path / "a.csv").exists() and len(list(tmp_path.glob("maps/parts/*"))) == 2
