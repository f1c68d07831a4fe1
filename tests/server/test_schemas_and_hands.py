"""Models of other labels and joints, and hands, through the program and a real server."""

import csv
import json
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import onnx
import pytest
from scipy.spatial.transform import Rotation
from support.hands import H, HandPuppetTracker, direction, hand_pair, hands_seen_by, seen, shown, wrists_and_one_more
from support.models import SCHEMAS, made_up_schema, random_frame, random_model, sure_of_itself
from support.osc import avatar, caught, messages
from support.puppets import J, PuppetTracker, posed
from support.serving import PluggableCamera, assert_same_result, frames, local_results, serving, stand_ins, stub_of
from typer.testing import CliRunner

from bodyforest import HAND_JOINTS, InputError, Tracker
from bodyforest.sources import write_clip
from bodyforest_client import Client
from bodyforest_models import save_model
from bodyforest_protocol.records import result_to_record
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_server.cli import app
from bodyforest_server.osc import OscSender, VmcSender
from bodyforest_server.server import ServedSource

T_POSE = posed()[0]


@pytest.fixture(scope="module", params=["no joints", "most"])
def own_model(request, tmp_path_factory):
    model = sure_of_itself(random_model("forest", schema=SCHEMAS[request.param]))
    save_model(model, path := tmp_path_factory.mktemp("own") / "own.safetensors")
    return model, path


def program(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_a_client_gets_what_a_local_tracker_gives_under_the_models_own_names(own_model):
    (model, path), frame = own_model, random_frame()
    with serving(model=str(path)) as server, Client(str(server.address)) as client, stub_of(server) as stub:
        got, info, raw = client.track_frame(frame), client.info(), stub.GetInfo(pb.GetInfoRequest())
        assert client.track_frame(frame, model="forest").schema.has_body_joints
    assert_same_result(got, Tracker(model, "cpu").track(frame))
    assert bool(got.people) == bool(model.schema.joints)
    assert got.schema == info.models[0].schema == model.schema
    assert (tuple(raw.parts), tuple(raw.joints)) == (model.schema.labels, model.schema.joints)


def test_track_writes_every_format_that_applies_and_export_keeps_the_names(own_model, tmp_path):
    model, path = own_model
    write_clip(tmp_path / "clip", [random_frame()])
    track = ("track", tmp_path / "clip", "--model", path, "--backend", "cpu")
    for name in ("a.jsonl", "a.csv", "a.mp4", "a.png"):
        assert program(*track, "-o", tmp_path / name, "--maps", tmp_path / f"{name}-maps").exit_code == 0
        assert (tmp_path / name).stat().st_size
    people = json.loads((tmp_path / "a.jsonl").read_text())["people"]
    assert {tuple(person["joints"]) for person in people} == {model.schema.joints} - {()}
    header = next(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert tuple(name.removesuffix("_state") for name in header if name.endswith("_state")) == model.schema.joints
    with pytest.raises(InputError, match="BVH needs a body's 20 joints"):
        program(*track, "-o", tmp_path / "a.bvh")
    with pytest.raises(InputError, match="--vmc needs a body's 20 joints"):
        program("serve", "--source", "demo", "--model", path, "--vmc", "127.0.0.1:39539")
    program("export", path, "--onnx", tmp_path / "a.onnx")
    facts = {one.key: json.loads(one.value) for one in onnx.load(tmp_path / "a.onnx").metadata_props}
    assert (tuple(facts["parts"]), tuple(facts["joints"])) == (model.schema.labels, model.schema.joints)


def test_own_joints_have_valid_osc_addresses_that_fit_a_packet():
    schema = replace(made_up_schema(3, 3), joints=("left paw/*", "#{a,b}[?]%", "\U0001f43e" * 100))
    result = PuppetTracker(model=random_model("forest", schema=schema)).show(T_POSE[:3])
    with caught(OscSender) as (sender, arrived):
        sender.send(result)
        got = dict(messages(datagrams := arrived()))
    names = [address.removeprefix("/bodyforest/joint/") for address in got if "/joint/" in address]
    assert tuple(map(unquote, names)) == schema.joints
    assert not set("".join(names)) & set(" #*,/?[]{}")
    assert got["/bodyforest/joint_count"] == [3]
    assert max(map(len, datagrams)) + 48 <= 1500


@pytest.mark.parametrize("by_default", [False, True])
def test_hands_are_a_setting_of_each_stream(by_default):
    config = {"defaults": {"hands": True} if by_default else {}, "sources": {"one": ServedSource(PluggableCamera())}}
    with (
        hands_seen_by(wrists_and_one_more),
        serving({"hand": hand_pair()}, **config) as server,
        Client(str(server.address)) as client,
    ):
        for got, local in zip(client.track(frames(3), hands=True), local_results(frames(3), hands=True), strict=True):
            assert [(hand.side, hand.person_id) for hand in got.hands] == [("left", 1), ("right", None)]
            assert result_to_record(got)["hands"] == result_to_record(local)["hands"]
        (frame,) = frames(1)
        assert client.track_frame(frame, hands=False).hands == ()
        assert bool(client.track_frame(frame).hands) == bool(next(client.watch()).hands) == by_default


def test_a_server_without_a_hand_model_says_so():
    with serving() as server, Client(str(server.address)) as client, pytest.raises(InputError, match="model 'hand'"):
        client.track_frame(*frames(1), hands=True)


def test_track_takes_hands(tmp_path):
    with stand_ins(hand=hand_pair()), hands_seen_by(wrists_and_one_more):
        program("track", "demo", "--hands", "--backend", "cpu", "-o", tmp_path / "a.jsonl")
    assert {json.loads(line)["hands"][-1]["state"] for line in (tmp_path / "a.jsonl").read_text().splitlines()} == {
        "closed"
    }


def test_osc_carries_every_hand_and_says_when_there_are_none():
    result = shown(*wrists_and_one_more(None, {1: T_POSE}, 0), body=T_POSE)
    with caught(OscSender) as (sender, arrived):
        sender.send(result)
        got = messages(datagrams := arrived())
        sender.close()
        assert ("/bodyforest/hands", [0]) in messages(arrived())
    assert max(map(len, datagrams)) + 48 <= 1500
    assert ("/bodyforest/hands", [2]) in got
    assert ("/bodyforest/hand", [0, 1, "left", "pointing", 0.875, 1]) in got
    assert ("/bodyforest/hand", [1, 0, "right", "closed", 0.875, 1]) in got
    for index, hand in enumerate(result.hands):
        for name, joint in hand.joints.items():
            values = [index, *joint.position, *joint.orientation, joint.confidence, joint.state == "tracked"]
            assert (f"/bodyforest/hand_joint/{name}", values) in got


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_avatars_fingers_point_where_the_persons_do_and_rest_once_they_are_long_unseen(side):
    puppets = HandPuppetTracker()
    hand = seen(side, T_POSE[J[f"{side}_wrist"]], Rotation.random(random_state=0), seed=0, person_id=1)
    with caught(VmcSender) as (sender, arrived):
        results = [puppets.show(T_POSE, hands=[hand]), *puppets.hold(3, T_POSE)]
        posed_bones, held, rested = (sender.send(results[n]) or avatar(arrived()) for n in (0, 30, -1))
    for digit in ("Thumb", "Index", "Middle", "Ring", "Little"):
        names = [f"{side.title()}{digit}{bone}" for bone in ("Proximal", "Intermediate", "Distal")]
        first = H[next(name for name in HAND_JOINTS if name.startswith(digit.lower()))]
        bones, held_bones, rested_bones = (
            direction(np.diff([places[name] for name in names], axis=0)) for places in (posed_bones, held, rested)
        )
        # Facing the camera, one's right is its -x, up its -y and forward its -z: Unity's x, y and z.
        np.testing.assert_allclose(bones, -direction(np.diff(hand.positions_m[first : first + 3], axis=0)), atol=1e-3)
        assert held_bones[0] @ held_bones[1] == pytest.approx(bones[0] @ bones[1], abs=1e-4)
        assert rested_bones[0] @ rested_bones[1] == pytest.approx(1)
