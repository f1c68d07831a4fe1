"""The Unity scripts under Mono, fed by the real OSC sender."""

import json
import os
import re
import shutil
import socket
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.hands import shown, wrists_and_one_more
from support.models import made_up_schema, random_model
from support.osc import caught
from support.puppets import PuppetTracker
from support.results import moved_floor, person, random_turns, result, rigid

from bodyforest import HAND_JOINTS, JOINTS, Event
from bodyforest_server.osc import OscSender

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not shutil.which("mcs"), reason="needs Mono's C# compiler (mono-mcs)")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """With the manual's example, which must compile too."""
    folder = tmp_path_factory.mktemp("unity")
    (example,) = re.findall(r"```csharp\n(.*?)```", (ROOT / "docs/games.md").read_text("utf-8"), re.DOTALL)
    (folder / "Example.cs").write_text(example)
    sources = [*ROOT.glob("clients/unity/*.cs"), ROOT / "tests/support/unity_harness.cs", folder / "Example.cs"]
    subprocess.run(["mcs", "-warnaserror", "-r:System.Numerics", f"-out:{folder}/game.exe", *sources], check=True)
    return folder / "game.exe"


@pytest.fixture
def game(program):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": os.environ | {"LC_ALL": "C"}}
    with subprocess.Popen(["mono", program], **pipes) as game:

        def update(seconds=0):
            print(seconds, file=game.stdin, flush=True)
            return json.loads(game.stdout.readline())

        game.port, game.update = int(game.stdout.readline()), update
        with closing(OscSender(f"127.0.0.1:{game.port}")) as game.sender:
            yield game


def test_a_person_stands_on_the_floor_unmirrored_and_bones_turn_as_theirs_do(game):
    turns, tilt = random_turns(np.random.default_rng(0)), rigid((20, 0, 0))
    game.sender.send(result(person(4, (0.5, 0, 3), turns, pose=tilt), floor=moved_floor(tilt)))
    events, joints = game.update()
    assert events == [["entered", 4, 20]]
    rows, level = np.array([joints[f"4 {name}"] for name in JOINTS]), person(4, (0.5, 0, 3), turns)
    np.testing.assert_allclose(rows[:, :3], level.positions * (1, -1, 1) + (0, 0.85, 0), atol=1e-4)
    np.testing.assert_allclose(rows[:, 7:], np.column_stack([level.confidences, level.tracked]), atol=1e-6)
    # An avatar that faces +z has its left arm along -x and its legs along -y.
    for start, end, rest in [("elbow", "wrist", (-1, 0, 0)), ("hip", "knee", (0, -1, 0))]:
        start, end = (np.array(joints[f"4 left_{name}"]) for name in (start, end))
        bone = end[:3] - start[:3]
        np.testing.assert_allclose(Rotation.from_quat(start[3:7]).apply(rest), bone / np.linalg.norm(bone), atol=1e-3)


def test_people_leave_when_they_go_the_stream_changes_or_the_server_falls_silent(game):
    for sent, seconds, expected in [
        (result(person(1), person(2)), 0, [["entered", 1, 20], ["entered", 2, 20]]),
        (result(person(2)), 0, [["left", 1]]),
        (result(person(2), stream_id="new"), 0, [["left", 2], ["entered", 2, 20]]),
        (None, 0.9, []),
        (None, 1.1, [["left", 2]]),
    ]:
        if sent:
            game.sender.send(sent)
        assert game.update(seconds)[0] == expected


def test_nobody_enters_until_all_their_joints_have_come(game):
    with caught(OscSender) as (sender, arrived):
        sender.send(result(person(9)))
        about_frame, first, second = arrived()
    with socket.socket(type=socket.SOCK_DGRAM) as lossy:
        for datagram in (about_frame, second, about_frame, first):
            lossy.sendto(datagram, ("127.0.0.1", game.port))
            assert game.update() == [[], {}]
        lossy.sendto(second, ("127.0.0.1", game.port))
        assert game.update()[0] == [["entered", 9, 20]]


def test_damaged_datagrams_change_nothing(game):
    with caught(OscSender) as (sender, arrived):
        sender.send(result(person(9)))
        whole = arrived()[1]
    rng = np.random.default_rng(0)
    damaged = [whole[:size] for size in range(1, len(whole), 14)]  # an odd size never ends between messages
    damaged += [whole[:16] + rng.bytes(size) for size in range(1, 100)] + [b""]
    game.sender.send(result(person(1)))
    _, before = game.update()
    with socket.socket(type=socket.SOCK_DGRAM) as stray:
        for datagram in damaged:
            stray.sendto(datagram, ("127.0.0.1", game.port))
            assert game.update() == [[], before]
    game.sender.send(result())
    assert game.update()[0] == [["left", 1]]


def test_hands_come_whole_and_go(game):
    body = person().positions
    sent = shown(*wrists_and_one_more(None, {1: body}, 0), body=body)
    game.sender.send(sent)
    joints = game.update()[1]
    for name, hand in zip(("1 left pointing True", " right closed True"), sent.hands, strict=True):
        places = np.array([joints[f"{name} {joint}"][:3] for joint in HAND_JOINTS])
        np.testing.assert_allclose(places, hand.positions * (1, -1, 1), atol=1e-4)
    with caught(OscSender) as (sender, arrived), socket.socket(type=socket.SOCK_DGRAM) as lossy:
        sender.send(replace(sent, hands=sent.hands[1:]))
        for datagram in arrived()[:-1]:
            lossy.sendto(datagram, ("127.0.0.1", game.port))
    assert game.update()[1] == joints
    game.sender.send(replace(sent, hands=()))
    assert len(game.update()[1]) == 20


def test_a_models_own_joints_come_under_their_names(game):
    schema = replace(made_up_schema(3, 2), joints=("left paw/*", "100%"))
    game.sender.send(PuppetTracker(model=random_model("forest", schema=schema)).show(person().positions[:2]))
    events, joints = game.update()
    assert (events, list(joints)) == ([["entered", 1, 2]], ["1 left paw/*", "1 100%"])


def test_an_event_comes_once_with_its_persons_posture_and_velocities_in_place(game):
    one = replace(person(4), posture="sitting", velocities=np.arange(60, dtype=np.float32).reshape(20, 3))
    sent = replace(result(one), events=(Event("Grüß */dich", 4, 0.75, 0.0, 3),), tracks_gestures=True)
    game.sender.send(sent)
    assert game.update()[0] == [["entered", 4, 20], [3, [*map(ord, "Grüß */dich")], 0.75, "sitting", [45, -46, 47]]]
    game.sender.send(replace(sent, events=()))
    assert game.update()[0] == []
