import importlib
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import serving
from support.hands import IS_PALM, hand_pair, hands_seen_by, seen, shown, wrists_and_one_more
from support.models import SCHEMAS
from support.results import CAMERA, FRAME, person, random_turns, result

from bodyforest import Camera, Event, Frame, InputError
from bodyforest_protocol import ros

pytest.importorskip("rosbags")

from support.ros import Node, over_the_wire, stand_in_for_ros, transform

bodies = importlib.import_module("bodyforest_ros.bodies")

HEADER = {"frame_id": "optical", "stamp": {"sec": 1_800_000_000, "nanosec": 250_000_001}}
INFO = {"width": 160, "height": 120, "k": [100.0, 0.0, 79.5, 0.0, 100.0, 59.5, 0.0, 0.0, 1.0]}
DEPTH = np.random.default_rng(0).integers(1, 9000, (120, 160)).astype(np.uint16)


def image(pixels, encoding="16UC1", padding=0):
    rows = np.pad(pixels.view(np.uint8), ((0, 0), (0, padding)))
    shape = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1], "encoding": encoding}
    return {"header": HEADER, **shape, "is_bigendian": int(pixels.dtype.byteorder == ">"), "data": rows.tobytes()}


def read(picture, info=INFO):
    picture = over_the_wire("sensor_msgs/msg/Image", picture)
    camera = ros.read_camera_info(over_the_wire("sensor_msgs/msg/CameraInfo", info), rectified=False)
    return Frame(ros.read_image(picture), camera, ros.read_stamp(picture))


def published(seen, frame=FRAME):
    return {one.topic: over_the_wire(one.type, one.fields) for one in bodies.messages(frame, seen, HEADER)}


def poses(topics):
    """Each TF frame's position and rotation in the camera's frame."""
    found = {"optical": (np.zeros(3), Rotation.identity())}
    for link in topics["/tf"].transforms:
        (place, turn), t, q = found[link.header.frame_id], link.transform.translation, link.transform.rotation
        found[link.child_frame_id] = (
            place + turn.apply((t.x, t.y, t.z)),
            turn * Rotation.from_quat((q.x, q.y, q.z, q.w)),
        )
    return {name.rpartition("_")[0]: pose for name, pose in found.items()}


@pytest.mark.parametrize(
    "picture",
    [image(DEPTH), image(DEPTH.astype(">u2"), "mono16", 3), image((DEPTH / 1000).astype(np.float32), "32FC1", 8)],
    ids=["millimetres", "big-endian and padded", "metres"],
)
def test_depth_images_are_read_exactly(picture):
    frame = read(picture)
    np.testing.assert_array_equal(frame.depth, DEPTH)
    assert (frame.camera, frame.timestamp) == (CAMERA, 1_800_000_000.25)


def test_the_camera_is_the_rectified_cropped_and_binned_one():
    projection = [400.0, 0.0, 320.0, 0.0, 0.0, 410.0, 240.0, 0.0, 0.0, 0.0, 1.0, 0.0]
    roi = {"x_offset": 100, "y_offset": 120, "width": 320, "height": 240}
    info = INFO | {"width": 640, "height": 480, "p": projection, "roi": roi, "binning_x": 2, "binning_y": 2}
    assert read(image(DEPTH), info).camera == Camera(160, 120, 200, 205, 110, 60)


@pytest.mark.parametrize(
    ("model", "terms", "lens", "count"),
    [
        ("plumb_bob", [0.0] * 5, "pinhole", 0),
        ("plumb_bob", [0.1, 0.02, 0.001, 0.002, 0.0], "brown_conrady", 5),
        ("rational_polynomial", [0.5, 0.0, 0.0, 0.0, 0.0, 0.8, 0.1, 0.0], "brown_conrady", 8),
        ("equidistant", [0.0] * 5, "fisheye", 4),
    ],
)
def test_a_raw_image_has_its_lens(model, terms, lens, count):
    camera = read(image(DEPTH), INFO | {"distortion_model": model, "d": terms}).camera
    assert camera == replace(CAMERA, lens=lens, distortion=terms[:count])


@pytest.mark.parametrize(
    ("parameters", "fx", "lens"),
    [
        ({"image": "/direct/depth/image_raw"}, 100, "fisheye"),
        ({"image": "/depth/image_rect_raw"}, 90, "pinhole"),
        ({"image": "/depth/image_raw", "rectified": True}, 90, "pinhole"),
    ],
)
def test_the_node_knows_a_rectified_image_by_its_topic_or_a_parameter(monkeypatch, parameters, fx, lens):
    stand_in_for_ros(monkeypatch)
    module, sent = importlib.import_module("bodyforest_ros.node"), []
    monkeypatch.setattr(module.Client, "track", lambda _, frames, model: (sent.append(f) or result() for f in frames))
    tracking = module.BodiesNode(node := Node(**parameters))
    projection = [90.0, 0.0, 80.0, 0.0, 0.0, 90.0, 60.0, 0.0, 0.0, 0.0, 1.0, 0.0]
    node.callbacks["camera_info"](INFO | {"distortion_model": "equidistant", "d": [0.0] * 4, "p": projection})
    node.callbacks["image"](image(DEPTH))
    tracking.close()
    assert [(frame.camera.fx, frame.camera.lens) for frame in sent] == [(fx, lens)]


@pytest.mark.parametrize(
    ("picture", "info", "cause"),
    [
        ({"encoding": "rgb8"}, {}, "rgb8"),
        ({"step": 100}, {}, "bytes"),
        ({}, {"k": None}, "fx must be positive"),
        ({}, {"distortion_model": "fov", "d": [0.9]}, "model is 'fov'"),
    ],
)
def test_bad_images_are_named(picture, info, cause):
    with pytest.raises(InputError, match=cause):
        read(image(DEPTH) | picture, INFO | info)


def test_every_link_of_someone_at_ease_has_x_forward_and_z_up():
    links = poses(published(result(person(turns={"left_shoulder": (0, 0, 90), "right_shoulder": (0, 0, -90)}))))
    del links[""]
    assert len(links) == 16
    for _, turn in links.values():  # they face the camera, whose z is forward and y down
        np.testing.assert_allclose(turn.apply([(1, 0, 0), (0, 0, 1)]), [(0, 0, -1), (0, -1, 0)], atol=1e-6)


def test_links_lie_on_the_joints_and_limbs_hang_along_their_negative_z():
    one = person(turns=random_turns(np.random.default_rng(0)))
    links, at = poses(published(result(one))), {name: np.array(joint.position) for name, joint in one.joints.items()}
    np.testing.assert_allclose(links["body"][0], (at["left_hip"] + at["right_hip"]) / 2, atol=1e-5)
    for side in ("left", "right"):
        for start, end in [("shoulder", "elbow"), ("elbow", "wrist"), ("hip", "knee"), ("knee", "ankle")]:
            (place, turn), bone = links[f"{side[0]}_{start}"], at[f"{side}_{end}"] - at[f"{side}_{start}"]
            np.testing.assert_allclose(place, at[f"{side}_{start}"], atol=1e-5)
            np.testing.assert_allclose(turn.apply((0, 0, -np.linalg.norm(bone))), bone, atol=1e-5)


def test_a_body_has_its_topics():
    person_map = np.zeros((120, 160), np.uint8)
    person_map[30:90, 40:80] = 2
    seen = result(person(3), one := person(8, (2, 0, 3)), stream_id="0123456789")
    topics = published(replace(seen, person_map=person_map), Frame(DEPTH, CAMERA))
    assert all(re.fullmatch(r"~?(/[a-z]\w*)+", topic) for topic in topics)
    name = topics["/humans/bodies/tracked"].ids[1]
    roi, cropped, skeleton = (topics[f"/humans/bodies/{name}/{leaf}"] for leaf in ("roi", "cropped", "skeleton2d"))
    assert (roi.xmin, roi.ymin, roi.xmax, roi.ymax, roi.header.stamp.nanosec) == (0.25, 0.25, 0.5, 0.75, 250_000_001)
    np.testing.assert_array_equal(cropped.data.view("<u2").reshape(cropped.height, -1), DEPTH[30:90, 40:80])
    for index, joint in [(1, "neck"), (4, "right_wrist"), (9, "right_knee"), (13, "left_ankle")]:
        point = skeleton.skeleton[index]
        assert (point.x * 160 - 0.5, point.y * 120 - 0.5) == pytest.approx(one.joints[joint].pixel, abs=1e-3)
    assert (skeleton.skeleton[7].x, skeleton.skeleton[7].c) == (1, 0)  # the left wrist is out of the image
    clear, _, marker = topics["~/markers"].markers
    assert (clear.action, marker.type, marker.id, len(marker.points)) == (clear.DELETEALL, marker.LINE_LIST, 8, 38)


def test_the_node_tracks_through_a_real_server_and_tidies_up(monkeypatch):
    stand_in_for_ros(monkeypatch)
    module = importlib.import_module("bodyforest_ros.node")
    with serving.serving() as server:
        tracking = module.BodiesNode(node := Node(server=str(server.address)))
        node.callbacks["camera_info"](INFO)
        node.callbacks["image"](image(serving.frame().depth))
        ids = node.topics["/humans/bodies/tracked"].ids
        node.callbacks["image"](image(DEPTH, "8UC1"))
        node.callbacks["image"](image(serving.frame().depth))
        assert node.topics["/humans/bodies/tracked"].ids == ids  # a bad image does not end the stream
        assert poses(node.topics)["body"][0][2] == pytest.approx(2, abs=0.1)
    node.callbacks["image"](image(DEPTH))
    assert ["8UC1" in call.args[0] for call in node.logger.error.call_args_list] == [True, False]
    monkeypatch.setattr(module, "TIMEOUT_S", -1)
    node.callbacks["timer"]()
    assert set(node.topics) == {"/tf", "~/markers", "/humans/bodies/tracked"}
    assert node.topics["/humans/bodies/tracked"].ids == []
    tracking.close()


def test_a_hands_frames_lie_on_its_resolved_joints_and_its_bones_along_their_negative_z():
    body = person().positions
    own = seen("left", body[6], Rotation.random(random_state=0), seed=0, person_id=1)
    sent = shown(own, seen("right", resolved=IS_PALM, state="closed"), body=body)
    topics = published(sent)
    links, left, facts = poses(topics), sent.hands[0].joints, json.loads(topics["~/hands"].data)["hands"]
    for name, joint in left.items():
        np.testing.assert_allclose(links[f"l_hand_{name}"][0], joint.position, atol=1e-5)
    for start, end in [("wrist", "middle_mcp"), ("index_pip", "index_dip")]:
        bone = np.subtract(left[end].position, left[start].position)
        np.testing.assert_allclose(links[f"l_hand_{start}"][1].apply((0, 0, -np.linalg.norm(bone))), bone, atol=1e-5)
    assert sum(name.startswith("r_hand_") for name in links) == IS_PALM.sum()
    assert [(one["body"], one["state"]) for one in facts] == [
        (*topics["/humans/bodies/tracked"].ids, "open"),
        (None, "closed"),
    ]
    assert f"r_hand_wrist_{facts[1]['id']}" in [link.child_frame_id for link in topics["/tf"].transforms]
    assert [len(marker.points) for marker in topics["~/markers"].markers] == [0, 38, 40, 10]


def test_the_node_asks_for_hands_and_withdraws_them(monkeypatch):
    stand_in_for_ros(monkeypatch)
    module = importlib.import_module("bodyforest_ros.node")
    with hands_seen_by(wrists_and_one_more), serving.serving({"hand": hand_pair()}) as server:
        tracking = module.BodiesNode(node := Node(server=str(server.address), hands=True))
        node.callbacks["camera_info"](INFO)
        node.callbacks["image"](image(serving.frame().depth))
        tracking.close()
    assert len(json.loads(node.topics["~/hands"].data)["hands"]) == 2
    monkeypatch.setattr(module, "TIMEOUT_S", -1)
    node.callbacks["timer"]()
    assert json.loads(node.topics["~/hands"].data)["hands"] == []


def test_postures_are_rep_155s_and_each_event_is_a_message():
    events = (Event("fall", 3, 0.75, 0.0, 1), Event('"hé"', 4, 0.5, 0.0, 2))
    seen = replace(result(replace(person(3), posture="lying")), events=events, tracks_gestures=True)
    assert published(seen)["/humans/bodies/bstrea3/posture"].posture == 4  # LAYING
    assert [
        json.loads(one.fields["data"]) for one in bodies.messages(FRAME, seen, HEADER) if "events" in one.topic
    ] == [
        {"stamp": HEADER["stamp"], "number": 1, "body": "bstrea3", "name": "fall", "confidence": 0.75},
        {"stamp": HEADER["stamp"], "number": 2, "body": "bstrea4", "name": '"hé"', "confidence": 0.5},
    ]


def test_a_model_without_a_bodys_joints_is_refused():
    with pytest.raises(InputError, match="needs a body's joints"):
        published(replace(result(), schema=SCHEMAS["no joints"]))


def test_the_node_joins_cameras_in_the_world_and_waits_for_their_poses(monkeypatch):
    stand_in_for_ros(monkeypatch)
    module, still = importlib.import_module("bodyforest_ros.node"), Rotation.identity()

    def show(name, n):
        header = transform(name, "", 100 + n / 10, (0, 0, 0), still)["header"]
        node.callbacks[f"{name}/image"](image(serving.frame().depth) | {"header": header})

    with serving.serving() as server:
        node = Node(server=str(server.address), cameras=["a", "b", "c"], world_frame="odom", smoothing=0.0)
        tracking = module.BodiesNode(node)
        node.callbacks["/tf_static"]({"transforms": [transform("base", name, 0, (0, 0, 1), still) for name in "ab"]})
        node.callbacks["/tf"]({"transforms": [transform("odom", "base", 99.95, (0, 0, 0), still)]})
        for name in "abc":
            node.callbacks[f"{name}/camera_info"](INFO)
        for n in range(8):  # the base drives along x at 1 m/s, and the slab with it
            for name in "abc":
                show(name, n)
            assert n or not node.topics
            node.callbacks["/tf"](
                {"transforms": [transform("odom", "base", 100.05 + n / 10, (0.1 + n / 10, 0, 0), still)]}
            )
        tracking.close()
    (body,) = node.topics["/humans/bodies/tracked"].ids
    root, velocity = node.topics["/tf"].transforms[0], node.topics[f"/humans/bodies/{body}/l_hand_velocity"]
    assert (root.header.frame_id, root.transform.translation.z) == ("odom", pytest.approx(3, abs=0.1))
    assert (velocity.header.frame_id, velocity.twist.linear.x) == ("odom", pytest.approx(1, abs=0.2))
    assert [call.args[0] for call in node.logger.error.call_args_list] == [
        "camera c: TF does not lead from 'c' to 'odom', only to 'c'"
    ]


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"cameras": ["a"]}, "need world_frame"),
        ({"image_reliability": "sure"}, "reliable or"),
        ({"zone": [1.0]}, "zone"),
    ],
)
def test_bad_parameters_are_named(monkeypatch, parameters, cause):
    stand_in_for_ros(monkeypatch)
    with pytest.raises(InputError, match=cause):
        importlib.import_module("bodyforest_ros.node").BodiesNode(Node(**parameters))
