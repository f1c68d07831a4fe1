import dataclasses
import struct

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.serving import CAMERA, assert_same_result, frame

from bodyforest_protocol import JOINTS, Camera, Event, Floor, Frame, InputError, Person, Result
from bodyforest_protocol.addresses import Address
from bodyforest_protocol.messages import (
    encode_watch_response,
    read_frame,
    read_result,
    read_rig_frames,
    write_frame,
    write_result,
)
from bodyforest_protocol.settings import settings_from_message, settings_to_message
from bodyforest_protocol.v1 import bodyforest_pb2 as pb


def sent(message):
    return type(message).FromString(message.SerializeToString())


def random_result():
    rng = np.random.default_rng(0)
    shapes = ((20, 3), (20, 2), (20, 4), (20,))
    people = tuple(
        Person(id, 0.75, *(rng.normal(size=shape).astype(np.float32) for shape in shapes), rng.random(20) < 0.5)
        for id in (7, 2**40)
    )
    maps = rng.integers(0, 32, (2, CAMERA.height, CAMERA.width), np.uint8)
    return Result(
        people, *maps, CAMERA, 1798888888.123456, 5, "abc", Floor((0.0, -1.0, 0.25), 1.5, 1.25, 10.0, -2.0), 3
    )


def test_a_result_crosses_the_wire_unchanged():
    result, message = random_result(), pb.Result()
    write_result(result, message, maps=True)
    got = read_result(sent(message))
    assert_same_result(got, result)
    assert (got.stream_id, got.floor, got.skipped_frames) == ("abc", result.floor, 3)
    assert [joint.name for joint in message.people[0].joints] == list(JOINTS)
    assert message.people[1].joints[6].position.y == result.people[1].joints["left_wrist"].position[1]
    assert message.people[1].joints[6].orientation.w == result.people[1].orientations[6, 3]
    assert got.parts.flags.writeable


def test_every_field_of_a_result_is_in_the_proto():
    for plain, message in ((Result, pb.Result), (Floor, pb.Floor), (Camera, pb.Camera), (Event, pb.Event)):
        names = set(message.DESCRIPTOR.fields_by_name) - {"part_runs", "person_runs"}  # the maps in another form
        assert {field.name for field in dataclasses.fields(plain)} == names


def test_postures_and_events_cross_the_wire():
    result, message = random_result(), pb.Result()
    people = (dataclasses.replace(result.people[0], posture="lying"), result.people[1])
    events = (Event("fall", 7, 0.75, 1798888888.1, 1), Event("«=hé, ho»", 2**40, 0.5, 1798888888.125, 2))
    write_result(dataclasses.replace(result, people=people, events=events, tracks_gestures=True), message, maps=False)
    got = read_result(sent(message))
    assert [person.posture for person in got.people] == ["lying", "unknown"]
    assert (got.events, got.tracks_gestures, message.people[0].posture) == (events, True, pb.POSTURE_LYING)


def test_a_refused_camera_is_left_out_and_its_reason_crosses_the_wire():
    request, refused, message = pb.TrackRequest(), {}, pb.Result()
    write_frame(frame(), request.frames.add(name="good").frame)
    request.frames.add(name="bad")
    assert list(read_rig_frames(request, refused)) == ["good"]
    write_result(dataclasses.replace(random_result(), camera_errors=refused), message, maps=False)
    assert read_result(sent(message)).camera_errors == {"bad": "camera 'bad': frame.camera is missing"}


def test_a_silhouette_goes_by_id_and_not_by_place():
    result = random_result()
    np.testing.assert_array_equal(result.silhouette(2**40), result.person_map == 2)
    assert not result.silhouette(2).any()


def test_joints_only():
    message = pb.Result()
    write_result(dataclasses.replace(random_result(), floor=None), message, maps=False)
    got = read_result(sent(message))
    assert (got.parts.shape, got.person_map.shape, got.floor, len(got.people)) == ((0, 0), (0, 0), None, 2)


def test_a_frame_crosses_the_wire_unchanged():
    message = pb.Frame()
    write_frame(frame(3), message)
    got = read_frame(sent(message))
    assert message.depth[:2] == struct.pack("<H", 4000)
    assert (got.camera, got.timestamp) == (CAMERA, 0.1)
    np.testing.assert_array_equal(got.depth, frame(3).depth)


@pytest.mark.parametrize(("lens", "distortion"), [("fisheye", (0, 0, 0, 0)), ("brown_conrady", (0.1, 0, 0, 0, 0.01))])
def test_a_lens_crosses_the_wire_both_ways(lens, distortion):
    camera = dataclasses.replace(CAMERA, lens=lens, distortion=distortion)
    write_frame(Frame(frame().depth, camera), request := pb.Frame())
    write_result(dataclasses.replace(random_result(), camera=camera), response := pb.Result(), maps=False)
    assert read_frame(sent(request)).camera == read_result(sent(response)).camera == camera
    for value, cause in [(9, "camera.lens must be"), (pb.LENS_UNSPECIFIED, "give its lens")]:
        request.camera.lens = value
        with pytest.raises(InputError, match=cause):
            read_frame(request)


def test_floats_are_metres():
    camera = pb.Camera(width=2, height=2, fx=2, fy=2, cx=1, cy=1)
    depth = struct.pack("<4f", 1.5, float("nan"), float("inf"), 0.25)
    got = read_frame(pb.Frame(camera=camera, encoding=pb.DEPTH_ENCODING_FLOAT32_METRES, depth=depth))
    assert got.depth.tolist() == [[1500, 0], [0, 250]]


def test_settings_cross_the_wire():
    given = {"smoothing": 0, "rotation": 90, "mirror": np.True_, "max_people": 2}
    given |= {"zone": ((-1, -2, 0), (1, np.inf, 3)), "camera_to_world": np.arange(16).reshape(4, 4)}
    message = sent(settings_to_message("cnn", given))
    assert (message.model, message.zone.y_min, message.camera_to_world[3]) == ("cnn", -2, 3)
    np.testing.assert_equal(settings_from_message(message), given)
    assert settings_from_message(settings_to_message("", {"zone": None})) == {"rotation": 0, "mirror": False}


def test_a_pose_may_be_a_position_and_a_quaternion():
    for turn in Rotation.from_quat(np.random.default_rng(0).normal(size=(5, 4))):
        message = settings_to_message("", {"camera_to_world": [1, 2, 3, *turn.as_quat() * 1.01]})
        expected = np.vstack([np.column_stack([turn.as_matrix(), (1, 2, 3)]), (0, 0, 0, 1)])
        np.testing.assert_allclose(settings_from_message(message)["camera_to_world"], expected, atol=1e-12)


@pytest.mark.parametrize(
    "wrong",
    [{"smoothing": "a"}, {"rotation": -90}, {"rotation": 9.5}, {"mirror": "no"}, {"zone": [1, 2]}, {"smooth": 1}],
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        settings_to_message("", wrong)


@pytest.mark.parametrize(
    ("text", "loopback"),
    [
        ("127.0.0.1:1", True),
        ("[::1]:0", True),
        ("LocalHost:80", True),
        ("0.0.0.0:1", False),
        ("[::]:1", False),
        ("localhost.example:1", False),
    ],
)
def test_addresses(text, loopback):
    assert (str(Address.parse(text)), Address.parse(text).loopback) == (text, loopback)


@pytest.mark.parametrize("text", ["", "50051", ":50051", "host", "host:", "host:65536", "::1:80", "http://a:1", "a:-1"])
def test_wrong_addresses(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        Address.parse(text)


@pytest.mark.parametrize("skipped_frames", [0, 3, 70_000])
def test_a_watch_response_holds_one_result_so_that_no_library_must_merge_two(skipped_frames):
    result = pb.Result(frame_number=9, stream_id="x" * 200)
    encoded = encode_watch_response(result.SerializeToString(), skipped_frames)
    result.skipped_frames = skipped_frames
    assert pb.WatchResponse.FromString(encoded).result == result
    assert len(encoded) == pb.WatchResponse(result=result).ByteSize()
