"""Bags that rosbags writes, with images that OpenCV compresses."""

import struct
from dataclasses import replace
from itertools import groupby
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation
from support.ros import over_the_wire, transform

from bodyforest import Camera, InputError, open_source
from bodyforest.sources.compressed_depth import read_compressed_image

PINHOLE = Camera(32, 24, 28.0, 28.0, 15.0, 11.0)
CAMERA = Camera(32, 24, 30.0, 31.0, 15.5, 11.5, "brown_conrady", (0.1, 0.01, 0.001, 0.002, 0.0))
DEPTHS = np.random.default_rng(0).integers(-3000, 9000, (3, 24, 32)).clip(0).astype(np.uint16)
DEPTHS[(DEPTHS > 0) & (DEPTHS < 300)] = 300
INFO = {"K": [30, 0, 15.5, 0, 31, 11.5, 0, 0, 1], "P": [28, 0, 15, 0, 0, 28, 11, 0, 0, 0, 1, 0], "R": np.eye(3).ravel()}


def raw(depth, encoding="16UC1"):
    size = {"height": 24, "width": 32, "step": depth[0].nbytes, "is_bigendian": 0}
    return "Image", {**size, "encoding": encoding, "data": np.frombuffer(depth.tobytes(), np.uint8)}


def compressed(form, data):
    return "CompressedImage", {"format": form, "data": np.frombuffer(data, np.uint8)}


def png(depth):
    return cv2.imencode(".png", depth)[1].tobytes()


def rvl(depth):
    """A pixel at a time, as Wilson's paper has it."""
    numbers, previous = [] if depth.flat[0] == 0 else [0], 0
    for has_readings, run in groupby(depth.ravel().tolist(), bool):
        numbers.append(len(run := list(run)))
        for value in run if has_readings else ():
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    digits = ""
    for number in numbers + [0] * (not has_readings):
        *first, last = (int(octal) for octal in reversed(f"{number:o}"))
        digits += "".join(f"{octal + 8:x}" for octal in first) + str(last)
    words = [int(digits[start : start + 8].ljust(8, "0"), 16) for start in range(0, len(digits), 8)]
    return struct.pack(f"<II{len(words)}I", 32, 24, *words)


def inverse_depth(depth):
    scale, offset = 100.0 * 101, 1 - 100.0 * 101 / 10  # the transport's defaults
    stored = np.where(depth > 0, scale / (depth.clip(1) / 1000) + offset, 0).round().astype(np.uint16)
    return compressed("32FC1; compressedDepth png", struct.pack("<iff", 0, scale, offset) + png(stored))


def write_bag(path, topics, infos=("/depth/camera_info",), start_s=100, transforms=None):
    """`topics` gives the function that encodes each one's frames, which are 0.1 s apart and recorded from 500 s."""
    is_ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    serialize, types = store.serialize_ros1 if is_ros1 else store.serialize_cdr, store.types
    arrays = {k if is_ros1 else k.lower(): np.array(v, float) for k, v in (INFO | {"D": CAMERA.distortion}).items()}
    info = {"height": 24, "width": 32, "distortion_model": "plumb_bob", "binning_x": 0, "binning_y": 0, **arrays}
    info["roi"] = types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
    plugin = rosbag2.StoragePlugin.MCAP if path.name == "mcap" else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        for topic, encode in (topics | dict.fromkeys(infos, lambda _: ("CameraInfo", info))).items():
            kind = f"sensor_msgs/msg/{encode(DEPTHS[0])[0]}"
            connection = writer.add_connection(topic, kind, typestore=store)
            for index, depth in enumerate(DEPTHS):
                stamp = types["builtin_interfaces/msg/Time"](start_s, index * 10**8 if start_s else 0)
                header = types["std_msgs/msg/Header"](*[index] * is_ros1, stamp, "optical")
                data = serialize(types[kind](header=header, **encode(depth)[1]), kind)
                writer.write(connection, 500 * 10**9 + index * 10**8, data)
        for topic, links in (transforms or {}).items():
            kind = "tf2_msgs/msg/TFMessage"
            data = serialize(over_the_wire(kind, {"transforms": links}), kind)
            writer.write(writer.add_connection(topic, kind, typestore=store), 500 * 10**9, data)
    return path


@pytest.mark.parametrize("name", ["a.bag", "db3", "db3/db3.db3", "mcap", "mcap/mcap.mcap"])
def test_each_kind_of_bag_plays_exactly_and_again(tmp_path, name):
    colour = lambda depth: raw(np.zeros((24, 32, 3), np.uint8), "rgb8")  # noqa: E731
    (tmp_path / "new").mkdir()
    write_bag(tmp_path / "new" / name.partition("/")[0], {"/color/image": colour, "/ir": raw, "/depth/image_raw": raw})
    source = open_source((tmp_path / "new").rename(tmp_path / "take #1 of 100%25") / name)
    for frames in (list(source), list(source)):
        np.testing.assert_array_equal([frame.depth for frame in frames], DEPTHS)
        assert [(frame.camera, frame.timestamp) for frame in frames] == [(CAMERA, time) for time in (100, 100.1, 100.2)]
    assert (source.fps, source.frame_count, source.live) == (10, 3, False)


@pytest.mark.parametrize(
    ("transport", "encode", "error_mm"),
    [
        ("", lambda depth: raw((depth / 1000).astype(np.float32), "32FC1"), 0),
        ("/compressedDepth", lambda depth: compressed("16UC1; compressedDepth", bytes(12) + png(depth)), 0),
        ("/compressedDepth", lambda depth: compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(depth)), 0),
        ("/compressedDepth", inverse_depth, 5),
        ("/compressed", lambda depth: compressed("16UC1; png compressed ", png(depth)), 0),
    ],
)
def test_each_transport_of_rectified_depth(tmp_path, transport, encode, error_mm):
    frames = list(open_source(write_bag(tmp_path / "a.bag", {f"/depth/image_rect{transport}": encode})))
    np.testing.assert_allclose(np.array([frame.depth for frame in frames], int), DEPTHS, atol=error_mm, rtol=0)
    assert frames[0].camera == PINHOLE


def test_rvl_carries_any_readings_and_damage_never_gets_past_the_image():
    def read(data):
        return read_compressed_image(SimpleNamespace(format="16UC1; compressedDepth rvl", data=bytes(12) + data))

    random = np.random.default_rng(0)
    for share in (0, 0.5, 1):
        depth = random.integers(1, 65536, (24, 32), np.uint16) * (random.random((24, 32)) < share)
        np.testing.assert_array_equal(read(whole := rvl(depth)), depth)
        for damaged in (
            whole[:-4],
            whole[:8] + b"\xff" * 99,
            whole[:8] + bytes(99),
            struct.pack("<II", 1, 1) + whole[8:],
        ):
            with pytest.raises(InputError, match="runs do not fill it"):
                read(damaged)


def test_a_topic_is_chosen_after_a_colon(tmp_path):
    topics = {"/depth/image_raw": raw, "/rear/depth/image_raw": lambda depth: raw(depth // 2)}
    path = write_bag(tmp_path / "a.bag", topics, start_s=0)
    for spec, cause in [
        (path, "choose one as FILE:TOPIC, from /depth/image_raw, /rear/depth/image_raw"),
        (f"{path}:/nowhere", "they are on: /depth/image_raw"),
        (f"{path}:/rear/depth/image_raw", "no /rear/depth/camera_info .* --camera"),
    ]:
        with pytest.raises(InputError, match=cause):
            open_source(spec)
    frame = next(iter(open_source(f"{path}:rear/depth/image_raw", PINHOLE)))
    np.testing.assert_array_equal(frame.depth, DEPTHS[0] // 2)
    assert (frame.camera, frame.timestamp) == (PINHOLE, 500)  # a header without a time
    with pytest.raises(InputError, match="the camera is 33x24"):
        open_source(f"{path}:/depth/image_raw", replace(PINHOLE, width=33))


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(DEPTHS[0], "mono16"), "no topic holds depth; images are on: /ir/image"),
        (compressed("16UC1; jpeg compressed mono8", b""), "no topic holds depth"),
        (compressed("16UC1; compressedDepth png", bytes(12) + png(DEPTHS[0])[:99]), "damaged"),
        (compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(DEPTHS[0])[:99]), "damaged"),
        (compressed("16UC1; compressedDepth rvl", bytes(12) + struct.pack("<II", 10**5, 10**5)), "the limit"),
    ],
)
def test_what_is_not_depth_is_refused(tmp_path, message, cause):
    with pytest.raises(InputError, match=cause):
        open_source(write_bag(tmp_path / "a.bag", {"/ir/image": lambda _: message}), PINHOLE)


@pytest.mark.parametrize("name", ["a.bag", "db3/db3.db3", "mcap/mcap.mcap"])
def test_a_cut_bag_gets_one_line(tmp_path, name):
    write_bag(tmp_path / name.partition("/")[0], {"/depth/image_raw": raw})
    whole = (path := tmp_path / name).read_bytes()
    for share in (0, 0.1, 0.5):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match=rf"^[^\n]*{path.name}: damaged[^\n]*$"):
            list(open_source(path))


@pytest.mark.parametrize("name", ["db3", "mcap"])
def test_frames_take_their_poses_from_tf(tmp_path, name, caplog):
    """A base that drives along x and turns about z, from 100.05 s; and a camera 1 m above it."""
    moving = [transform("odom", "base", 100.05 + n / 5, (n, 0, 0), Rotation.from_euler("z", 0.2 * n)) for n in (0, 1)]
    fixed = [transform("base", "optical", 0, (0, 0, 1), Rotation.identity())]
    path = write_bag(tmp_path / name, {"/depth/image_raw": raw}, transforms={"/tf": moving, "/tf_static": fixed})
    frames = list(open_source(path, world_frame="odom"))
    assert [frame.timestamp for frame in frames] == [100.1, 100.2]
    assert "passed over 1 images" in caplog.text
    for frame, share in zip(frames, (0.25, 0.75), strict=True):
        turn = Rotation.from_euler("z", 0.2 * share).as_matrix()
        np.testing.assert_allclose(frame.camera_to_world[:3], np.column_stack([turn, (share, 0, 1)]), atol=1e-4)
    assert next(iter(open_source(path))).camera_to_world is None
    with pytest.raises(InputError, match="TF does not lead from 'optical' to 'map', only to 'odom'"):
        open_source(path, world_frame="map")
