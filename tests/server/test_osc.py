from dataclasses import replace

import numpy as np
import pytest
from support.osc import PARENT, STARTS_AT, avatar, caught, messages
from support.results import LEVEL_FLOOR, moved_floor, person, random_turns, result, rigid

from bodyforest import JOINTS, Event, InputError
from bodyforest_server.osc import OscSender, VmcSender


def test_osc_carries_the_frame_and_every_joint():
    one = person(7, turns=random_turns(np.random.default_rng(0)))
    with caught(OscSender) as (sender, arrived):
        sender.send(result(one, number=5, timestamp=1.8e9 + 0.25, floor=LEVEL_FLOOR))
        got = dict(messages(arrived()))
    assert got["/bodyforest/frame"] == ["stream", 5, 1_800_000_000, 0.25]
    assert got["/bodyforest/floor"] == pytest.approx([0, -1, 0, 0.85])
    assert (got["/bodyforest/people"], got["/bodyforest/person"]) == ([7], [7, 0.75])
    for name, joint in one.joints.items():
        expected = [7, *joint.position, *joint.orientation, joint.confidence, joint.state == "tracked"]
        assert got[f"/bodyforest/joint/{name}"] == expected


def test_osc_carries_velocities_postures_and_events_whose_names_stay_text():
    one = replace(person(7), posture="lying", velocities=np.arange(60, dtype=np.float32).reshape(20, 3))
    events = (Event("fall", 7, 0.5, 0.0, 1), Event("#/a *,ö", 8, 0.75, 0.0, 2))
    with caught(OscSender) as (sender, arrived):
        sender.send(replace(result(one), events=events, tracks_gestures=True))
        got = messages(arrived())
    assert got[-2:] == [("/bodyforest/event", [1, 7, "fall", 0.5]), ("/bodyforest/event", [2, 8, "#/a *,ö", 0.75])]
    assert (dict(got)["/bodyforest/posture"], dict(got)["/bodyforest/velocities"]) == ([7, "lying"], [7, *range(60)])


def test_osc_says_who_enters_and_leaves():
    def events():
        return [(address[12:], *ids) for address, ids in messages(arrived()) if address[12:] in ("enter", "leave")]

    with caught(OscSender) as (sender, arrived):
        for stream_id, ids, expected in [
            ("a", [1], [("enter", 1)]),
            ("a", [2, 1], [("enter", 2)]),
            ("a", [2], [("leave", 1)]),
            ("a", [2], []),
            ("b", [2], [("leave", 2), ("enter", 2)]),
        ]:
            sender.send(result(*map(person, ids), stream_id=stream_id))
            assert events() == expected
        sender.close()
        assert events() == [("leave", 2)]


@pytest.mark.parametrize("kind", [OscSender, VmcSender])
def test_a_receiver_that_has_gone_is_no_error_and_a_bad_address_is(kind):
    with caught(kind) as (sender, _):
        port = sender._link._target[1]
    sender = kind(f"127.0.0.1:{port}")
    for _ in range(3):
        sender.send(result(person()))
    sender.close()
    for address in ("9000", "127.0.0.1:0", "127.0.0.1:70000"):
        with pytest.raises(InputError, match=address):
            kind(address)


@pytest.mark.parametrize("kind", [OscSender, VmcSender])
def test_every_datagram_fits_one_ethernet_packet(kind):
    with caught(kind) as (sender, arrived):
        for stream_id in "ab":  # everyone leaves and enters
            sender.send(result(*map(person, range(32)), stream_id=stream_id * 32, floor=LEVEL_FLOOR))
            datagrams = arrived()
            assert max(map(len, datagrams)) + 48 <= 1500  # with the headers of IPv6 and UDP
    assert len(messages(datagrams)) == (3 + 32 * (2 + 2 + len(JOINTS)) if kind is OscSender else 3 + 1 + len(PARENT))


def avatar_of(*results, **options):
    with caught(VmcSender, **options) as (sender, arrived):
        return [sender.send(one) or avatar(arrived()) for one in results][-1]


def test_the_avatar_is_not_mirrored():
    """Unity's avatars face +z, with their left at -x. The person lifts the left arm and points the right at us."""
    bones = avatar_of(result(person(turns={"left_shoulder": (0, 0, -90), "right_shoulder": (0, -90, 0)})))
    assert set(bones) == {"Hips", *PARENT}
    assert bones["LeftUpperArm"][0] < 0 < bones["RightUpperArm"][0]
    np.testing.assert_allclose(bones["LeftHand"] - bones["LeftUpperArm"], (0, 0.52, 0), atol=1e-5)
    np.testing.assert_allclose(bones["RightHand"] - bones["RightUpperArm"], (0, 0, 0.52), atol=1e-5)


def test_fingers_and_toes_keep_their_length_and_follow_the_hand_and_foot():
    bones = avatar_of(result(person(turns={"left_wrist": (0, 0, -90)})))
    for side, along in (("Left", (0, 1, 0)), ("Right", (1, 0, 0))):
        assert 0.1 < (bones[f"{side}MiddleDistal"] - bones[f"{side}Hand"]) @ along < 0.2
        assert bones[f"{side}ThumbDistal"][2] > bones[f"{side}LittleDistal"][2] + 0.05
        assert bones[f"{side}Toes"][2] > bones[f"{side}Foot"][2] + 0.1


@pytest.mark.parametrize("is_world", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_limbs_point_where_the_persons_do_from_a_tilted_camera_or_a_world_frame(seed, is_world):
    turns = random_turns(np.random.default_rng(seed))
    pose = rigid((-90, 0, 70), (4, 5, 1)) if is_world else rigid((25, 0, 0))
    seen = result(person(turns=turns, pose=pose), floor=moved_floor(pose))
    bones = avatar_of(seen, camera_to_world=pose if is_world else None)
    level = dict(zip(JOINTS, person(turns=turns).positions, strict=True))
    for bone, joint in STARTS_AT.items():
        if PARENT[bone] in STARTS_AT:
            # Facing the camera, one's right is its -x, up its -y and forward its -z: Unity's x, y and z.
            expected = -(level[joint] - level[STARTS_AT[PARENT[bone]]])
            limb = bones[bone] - bones[PARENT[bone]]
            np.testing.assert_allclose(limb / np.linalg.norm(limb), expected / np.linalg.norm(expected), atol=1e-4)


def test_the_avatar_starts_at_the_origin_walks_and_keeps_a_childs_feet_down():
    steps = [result(person(1, (x, 0.425, z), size=0.5), floor=LEVEL_FLOOR) for x, z in ((1, 3), (1.1, 2.8))]
    np.testing.assert_allclose(avatar_of(steps[0])["Hips"], (0, 0.85, 0), atol=0.01)
    np.testing.assert_allclose(avatar_of(*steps)["Hips"], (-0.2, 0.85, 0.4), atol=0.01)


def test_the_avatar_takes_the_nearest_and_waits_two_seconds_for_them():
    near, far = person(1, (0, 0, 2), {"left_shoulder": (0, 0, -90)}), person(2, (0, 0, 4))
    nearer = person(3, (0, 0, 1))
    script = [(0, [far, near], "up"), (1, [nearer, near], "up"), (2, [far], None), (2.9, [far, near], "up")]
    script += [(4.8, [far], None), (5, [far], "level"), (6, [near, far], "level")]
    with caught(VmcSender) as (sender, arrived):
        for timestamp, people, arm in script:
            sender.send(result(*people, timestamp=timestamp))
            bones = avatar(datagrams := arrived())
            assert (None if not bones else "up" if bones["LeftHand"][1] > bones["Head"][1] else "level") == arm
            assert dict(messages(datagrams))["/VMC/Ext/OK"] == [1, 3, 0, arm is not None]
