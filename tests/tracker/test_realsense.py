"""Through the real SDK, with its software device in place of a camera."""

import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bodyforest import Camera, InputError, UnavailableError, open_source
from bodyforest.sources import list_cameras, realsense, realsense_devices
from bodyforest.sources.realsense_sdk import camera_of

rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)

from support.realsense import USB2_MODES, USB3_MODES, SoftwareCamera, once_started, plug_in  # noqa: E402

BAG = Path(__file__).parents[3] / "shared/data/d435_no_person.bag"
DEPTHS = np.random.default_rng(0).integers(0, 65536, (60, 48, 64)).astype(np.uint16)
TIMES = 1.7e9 + np.arange(60) / 30


@pytest.fixture
def attached(monkeypatch):
    monkeypatch.setattr(realsense, "FRAME_TIMEOUT_S", 0.2)
    return plug_in(monkeypatch)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "take.db3"
    SoftwareCamera().record(path, DEPTHS, TIMES)
    return path


def start(source, camera, **exposure):
    with once_started(lambda: camera.expose(DEPTHS[0], **exposure)):
        frames = iter(source)
        return frames, next(frames)


def test_the_real_sdk_with_no_camera_lists_none_and_opens_none(monkeypatch, tmp_path):
    if len(rs.context().query_devices()):
        pytest.skip("a camera is attached")
    monkeypatch.setattr(realsense_devices, "USB_DEVICES", tmp_path)
    assert list_cameras() == []
    with pytest.raises(UnavailableError, match="no RealSense camera is attached"):
        next(iter(open_source("realsense")))


def test_a_real_camera_gives_depth():
    if not (cameras := list_cameras()):
        pytest.skip("needs a RealSense camera")
    with open_source(f"realsense:{cameras[0].serial}") as source:
        assert any(frame.depth.any() for frame in islice(source, 30))


def test_each_link_gets_a_mode_that_it_carries(attached):
    attached += [SoftwareCamera("2", USB2_MODES, usb="2.1"), SoftwareCamera("1", USB3_MODES)]
    assert [str(camera) for camera in list_cameras()] == [
        "realsense:1 (Software D435 on USB 3.2, 848x480 at 30 fps)",
        "realsense:2 (Software D435 on USB 2.1, 640x480 at 15 fps)",
    ]


def test_an_absent_camera_is_unavailable(attached):
    with pytest.raises(UnavailableError, match="no RealSense camera is attached"):
        next(iter(open_source("realsense")))
    attached.append(SoftwareCamera("7"))
    with pytest.raises(UnavailableError, match="serial number 8; attached: 7"):
        next(iter(open_source("realsense:8")))


@pytest.mark.parametrize(
    ("name", "product_id", "cause"),
    [
        ("Intel(R) RealSense(TM) Depth Camera 435", "0b07", "Camera 435 is attached, .* udev rules"),
        ("Intel(R) RealSense(TM) 515", "0b64", "L515 is attached, .* only the D400 and D500"),
        ("Keyboard", "0b64", "no RealSense camera is attached.* D555"),
    ],
)
def test_a_camera_that_the_sdk_leaves_out_is_named(attached, monkeypatch, tmp_path, name, product_id, cause):
    for folder in ("1-0:1.0", "2-1"):
        (tmp_path / folder).mkdir()
    (tmp_path / "2-1/product").write_text(f"{name}\n")
    (tmp_path / "2-1/idProduct").write_text(f"{product_id}\n")
    monkeypatch.setattr(realsense_devices, "USB_DEVICES", tmp_path)
    with pytest.raises(UnavailableError, match=cause):
        next(iter(open_source("realsense")))


def test_looking_again_builds_no_device_until_the_list_changes(monkeypatch, recording, tmp_path):
    """The SDK lists a recording that is loaded as it does a camera."""
    context, devices = rs.context('{"inherit": false, "device-mask": 510}'), realsense_devices.Devices()  # no USB
    monkeypatch.setattr(realsense_devices, "sdk", lambda: SimpleNamespace(context=lambda: context))
    monkeypatch.setattr(realsense_devices, "REBUILD_S", float("inf"))
    assert devices.attached() == []
    loaded = [context.load_device(str(recording))]
    (first,) = devices.attached()
    devices.doubt()
    assert devices.attached()[0] is first
    monkeypatch.setattr(realsense_devices, "REBUILD_S", 0)
    (second,) = devices.attached()
    assert second is not first and devices.attached()[0] is second
    context.unload_device(str(recording))
    (other := tmp_path / "other.db3").write_bytes(recording.read_bytes())
    loaded.append(context.load_device(str(other)))
    assert [device.as_playback().file_name() for device in devices.attached()] == [str(other)]


def test_two_cameras_at_once_each_with_its_lens_and_unit(attached):
    attached += [SoftwareCamera("1"), SoftwareCamera("2", ((64, 48, 15),), depth_unit_m=0.0001)]
    with open_source("realsense:1") as one, open_source("realsense:2") as two:
        (_, coarse), (_, fine) = start(one, attached[0]), start(two, attached[1])
    assert coarse.camera == Camera(64, 48, 32, 33, 31, 24)
    assert (one.live, one.fps, two.fps) == (True, 30, 15)
    np.testing.assert_array_equal(coarse.depth, DEPTHS[0])
    np.testing.assert_allclose(fine.depth, DEPTHS[0] / 10, atol=0.501)


def intrinsics_with(model, terms):
    lens = rs.intrinsics()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 640, 480, 385, 386, 322, 241
    lens.model, lens.coeffs = getattr(rs.distortion, model), terms
    return lens


@pytest.mark.parametrize("model", [name for name in rs.distortion.__members__ if name != "ftheta"])
def test_a_lens_projects_as_the_sdk_does(model):
    lens = intrinsics_with(model, [-0.056, 0.065, -0.0007, 0.0006, -0.021])  # of the size of a D455's
    points = np.column_stack([np.random.default_rng(0).uniform(-1, 1, (50, 2)) * (1.6, 1.2), np.full(50, 2)])
    pixels = [rs.rs2_project_point_to_pixel(lens, point) for point in points.tolist()]
    np.testing.assert_allclose(camera_of(lens).project(points), pixels, atol=0.05)
    if model in ("brown_conrady", "inverse_brown_conrady"):
        rays = np.array([rs.rs2_deproject_pixel_to_point(lens, pixel, 1) for pixel in pixels])
        np.testing.assert_allclose(camera_of(lens).slopes(pixels), rays[:, :2], atol=2e-4)


def test_a_lens_that_has_no_equal_is_refused():
    with pytest.raises(InputError, match="ftheta"):
        camera_of(intrinsics_with("ftheta", [0.9, 0, 0, 0, 0]))


def test_a_late_reader_gets_the_newest_frame_and_the_count_of_skips(attached):
    attached.append(camera := SoftwareCamera())
    with open_source("realsense") as source:
        frames, _ = start(source, camera)
        for depth in DEPTHS[1:41]:
            camera.expose(depth)
        np.testing.assert_array_equal(next(frames).depth, DEPTHS[40])
        assert source.skipped_frames == 39
        camera.expose(DEPTHS[41])
        next(frames)
        assert source.skipped_frames == 0


def test_timestamps_are_on_the_hosts_clock(attached):
    attached.append(camera := SoftwareCamera())
    with open_source("realsense") as source:
        before = time.time()
        frames, first = start(source, camera, timestamp=12.0, domain=rs.timestamp_domain.hardware_clock)
        assert before <= first.timestamp <= time.time()
        camera.expose(DEPTHS[1], captured := time.time() - 0.03)
        assert next(frames).timestamp == pytest.approx(captured, abs=1e-5, rel=0)


def test_a_lost_camera_is_picked_up_again_and_no_other_in_its_place(attached):
    attached.append(SoftwareCamera("5"))
    with open_source("realsense") as source:
        frames, _ = start(source, attached[0])
        attached[0] = SoftwareCamera("4")
        with pytest.raises(UnavailableError, match="unplugged"):
            next(frames)
        with pytest.raises(UnavailableError, match="serial number 5"):
            next(iter(source))
        attached.append(SoftwareCamera("5"))
        np.testing.assert_array_equal(start(source, attached[1])[1].depth, DEPTHS[0])


def test_a_busy_camera_is_unavailable_until_its_reader_closes(attached):
    attached.append(camera := SoftwareCamera())
    with open_source("realsense") as first:
        frames, _ = start(first, camera)
        with pytest.raises(UnavailableError, match="cannot be used"):
            next(iter(open_source("realsense")))
    assert list(frames) == []
    with open_source("realsense") as second:
        assert start(second, camera)[1].depth.any()


def test_a_recording_plays_bit_for_bit_to_a_slow_reader_and_again(recording):
    source = open_source(recording)
    next(iter(source))  # a pass that is abandoned
    for pause_s in (0.005, 0):
        frames = [frame for frame in source if not time.sleep(pause_s)]
        np.testing.assert_array_equal([frame.depth for frame in frames], DEPTHS)
        np.testing.assert_allclose([frame.timestamp for frame in frames], TIMES, rtol=0, atol=1e-5)
    assert (source.live, source.fps) == (False, 30)


def test_a_program_may_exit_in_the_middle_of_a_recording(recording):
    program = "import sys, bodyforest; frames = iter(bodyforest.open_source(sys.argv[1])); next(frames)"
    run = subprocess.run([sys.executable, "-c", program, recording], capture_output=True, timeout=60)
    assert (run.returncode, run.stderr) == (0, b"")


@pytest.mark.parametrize("suffix", [".db3", ".bag"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_recording_gets_one_line(recording, tmp_path, capfd, suffix, share):
    whole = (BAG if suffix == ".bag" and BAG.exists() else recording).read_bytes()
    (path := tmp_path / f"cut{suffix}").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=r"^[^\n]*cut\.[^\n]*$"):
        list(open_source(path))
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(not BAG.exists(), reason="needs the D435 recording from librealsense's tests")
def test_a_real_bag_matches_the_sdks_own_pipeline():
    config = rs.config()
    config.enable_device_from_file(str(BAG), repeat_playback=False)
    config.enable_stream(rs.stream.depth)
    pipeline = rs.pipeline()
    config.resolve(rs.pipeline_wrapper(pipeline)).get_device().as_playback().set_real_time(False)
    pipeline.start(config)
    expected = np.array(pipeline.wait_for_frames().get_depth_frame().get_data())
    pipeline.stop()
    frames = list(open_source(BAG))
    assert len(frames) == 2
    np.testing.assert_array_equal(frames[0].depth, expected)
