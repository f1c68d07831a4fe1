"""Several cameras as one rig, and finding their poses."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.hands import hand_pair, hands_seen_by, wrists_and_one_more
from support.puppets import CAMERA, J, ids
from support.worlds import Puppeteer, body_at, ids_at, pose_at

from bodyforest import CameraError, Floor, InputError, Rig, Tracker
from bodyforest.calibration import Walk, calibrate
from bodyforest_protocol.messages import read_result, write_result
from bodyforest_protocol.poses import inverse, moved
from bodyforest_protocol.records import result_to_record
from bodyforest_protocol.v1 import bodyforest_pb2 as pb

POSES = {"front": pose_at(), "side": pose_at(-3, 3, 90, 2.0, 15), "back": pose_at(0, 6, 180)}
PAIR = body_at(-0.4, 3), body_at(0.4, 3.4)


def frames_of(puppets, time_s, *bodies, **options):
    return {name: puppets.frame(pose, time_s, *bodies, **options) for name, pose in POSES.items()}


def test_three_cameras_give_one_list_and_each_its_own_maps():
    rig = Rig(backend=(puppets := Puppeteer()))
    for n in range(10):
        result = rig.track(
            {name: puppets.frame(pose, n / 30, *PAIR[:: -1 if name == "side" else 1]) for name, pose in POSES.items()}
        )
        assert ids_at(result, *PAIR) == ids(result) == [1, 2]
    for name, view in result.views.items():
        for number, body in enumerate(PAIR):
            pixels = CAMERA.project(moved(body, inverse(POSES[name])))
            np.testing.assert_allclose(view.pixels[number], pixels, atol=1.5)
            assert view.person_map[int(pixels[1, 1]), int(pixels[1, 0])] == number + 1
            assert view.tracked[number, J["spine"]]
    assert result.person_map is result.views["front"].person_map
    assert np.ptp(result.people[0].surface[:, 2]) > 0.19  # the front and the back


@pytest.mark.parametrize(
    ("beyond_mm", "expected"), [(5000, []), (1000, [1]), (0, [1])], ids=["clear", "hidden", "blind"]
)
def test_a_doubtful_candidate_is_dropped_if_other_cameras_see_the_place_and_nobody_there(beyond_mm, expected):
    puppets = Puppeteer()
    frames = frames_of(puppets, 0) | {"front": puppets.frame(POSES["front"], 0, PAIR[0])}
    puppets.detect(frames["front"]).confidences[:] = 0.7
    frames["side"].depth[:] = frames["back"].depth[:] = beyond_mm
    assert ids(Rig(backend=puppets).track(frames)) == expected


def test_each_joint_comes_from_the_camera_that_sees_it_even_if_one_swaps_the_sides():
    rig, body, arm = Rig(backend=(puppets := Puppeteer(0.003))), body_at(0, 3), [J["left_wrist"], J["left_hand"]]
    guessed, doubts = body.copy(), np.full(20, 0.9)
    guessed[arm], doubts[arm] = body[arm] + (0, 0, 0.4), 0.3
    for n in range(15):
        frames = {
            "front": puppets.frame(POSES["front"], n / 30, guessed, confidences=doubts),
            "side": puppets.frame(POSES["side"], n / 30, body, confidences=0.85),
            "back": puppets.frame(POSES["back"], n / 30, body, confidences=0.8, swapped=True),
        }
        (person,) = rig.track(frames).people
    np.testing.assert_allclose(person.positions, body, atol=0.02)


def test_a_walker_keeps_one_id_between_cameras_of_different_rates_that_drop_out():
    rig, poses = Rig(backend=(puppets := Puppeteer())), {"a": pose_at(-2), "b": pose_at(1.5), "c": pose_at(0, 6, 180)}
    times_s = {"a": np.arange(0, 6, 1 / 30), "b": np.arange(0.013, 6, 1 / 9), "c": np.arange(2.02, 3, 1 / 15)}
    delays_s = {"a": 0.0, "b": 0.05, "c": 0.01}
    for _, time_s, name in sorted((t + delays_s[name], t, name) for name, own in times_s.items() for t in own):
        result = rig.track({name: puppets.frame(poses[name], time_s, body_at(time_s - 3, 3))})
        assert (ids(result), list(result.views)) == ([1], [name])
        np.testing.assert_allclose(result.people[0].positions[0], body_at(result.timestamp - 3, 3)[0], atol=0.08)
    np.testing.assert_allclose(result.people[0].velocities[0], (1, 0, 0), atol=0.25)


def test_someone_whom_only_a_lost_camera_saw_leaves_and_comes_back_with_it():
    rig, seen = Rig(backend=(puppets := Puppeteer())), []
    for n in range(60):
        frames = {
            "blind": puppets.frame(pose_at(yaw_deg=180), n / 30),
            "front": puppets.frame(pose_at(), n / 30, PAIR[0]),
        }
        seen.append(ids(rig.track({"blind": frames["blind"]} if 15 <= n < 45 else frames)))
    assert (seen[15], seen[25], seen[45]) == ([1], [], [1])


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("side", {"camera_to_world": None}, "needs its pose"),
        ("side", {"camera_to_world": np.diag([1, 2, 1, 1])}, "no scale"),
        ("side", {"camera_to_world": np.full((4, 4), np.inf)}, "finite"),
        ("back", {"timestamp": 1.0}, "one clock"),
        ("attic", {}, "no such camera"),
    ],
)
def test_a_bad_frame_is_refused_by_its_cameras_name_and_the_others_carry_on(name, changes, cause):
    rig = Rig(backend=(puppets := Puppeteer()), cameras={name: {} for name in POSES})
    rig.track({"front": puppets.frame(pose_at(), 100, *PAIR)})
    frames = frames_of(puppets, 100.03, *PAIR)
    frames[name] = replace(frames["side"], **changes)
    with pytest.raises(CameraError, match=f"camera '{name}': .*{cause}") as refusal:
        rig.track(frames)
    del frames[refusal.value.camera]
    result = rig.track(frames)
    assert (ids(result), result.frame_number) == ([1, 2], 1)


def test_poses_may_be_settings_and_each_camera_gets_its_own_back_end():
    puppets, made = Puppeteer(), []
    cameras = {name: {"camera_to_world": pose} for name, pose in POSES.items()}
    rig = Rig(backend=lambda: made.append(1) or puppets, cameras=cameras, zone=((0, -9, 0), (9, 9, 9)))
    assert ids_at(rig.track(frames_of(puppets, 0, *PAIR, posed=False)), *PAIR) == [None, 1]
    assert len(made) == 3
    with pytest.raises(InputError, match="camera 'side': zone is not a setting"):
        Rig(backend=puppets, cameras={"side": {"zone": None}})


def test_a_recording_that_starts_over_goes_on_being_tracked():
    rig = Rig(backend=(puppets := Puppeteer()))
    for time_s in (50.0, 50.03, 0.0, 0.03, 0.03):
        for name, frame in frames_of(puppets, time_s, *PAIR).items():
            result = rig.track({name: frame})
            assert (sorted(ids(result)), result.timestamp) == ([1, 2], time_s)


def test_a_hand_that_several_cameras_see_is_reported_once():
    with hands_seen_by(wrists_and_one_more):
        rig = Rig(backend=(puppets := Puppeteer()), hands=hand_pair())
        hands = rig.track(frames_of(puppets, 0, PAIR[0])).hands
    assert [hand.person_id for hand in hands].count(1) == 1


def test_a_rigs_result_crosses_the_wire():
    result = Rig(backend=(puppets := Puppeteer())).track(frames_of(puppets, 0, *PAIR))
    write_result(result, message := pb.Result(), maps=True)
    read = read_result(pb.Result.FromString(message.SerializeToString()))
    assert result_to_record(read) == result_to_record(result)
    for name, view in result.views.items():
        np.testing.assert_array_equal(read.views[name].person_map, view.person_map)
    assert read.people[0].nearest((0, -1, 2)) == pytest.approx(result.people[0].nearest((0, -1, 2)))


def walks_of(place_at, late_s=0.0, has_floor=True):
    walks, puppets = {name: Walk() for name in POSES}, Puppeteer(0.02)
    for number, (name, pose) in enumerate(POSES.items()):
        tracker, floor = Tracker(backend=puppets, smoothing=0), Floor(tuple(-pose[1, :3]), -pose[1, 3], 0, 0, 0)
        for time_s in np.arange(0.03 * number, 12, 0.1):
            frame = puppets.frame(pose, time_s, body_at(*place_at(time_s)), posed=False, swapped=name == "back")
            result = tracker.track(replace(frame, timestamp=time_s + late_s * (name == "back")))
            walks[name].add(replace(result, floor=floor if has_floor and name != "back" else None))
    return walks


def round_the_room(time_s):
    return 1.2 * np.cos(0.8 * time_s), 3 + 1.2 * np.sin(1.1 * time_s)


def test_a_walk_follows_the_walker_past_someone_who_stays_put():
    walk, tracker = Walk(), Tracker(backend=(puppets := Puppeteer()), smoothing=0)
    for n in range(30):
        walk.add(tracker.track(puppets.frame(pose_at(), n / 10, body_at(1.5, 3), body_at(-1, 2 + n / 10), posed=False)))
    assert len(walk.times_s) > 20
    np.testing.assert_allclose(np.array(walk.points_m)[:, 0, 0], -1, atol=0.05)


def test_a_walk_gives_every_pose_with_z_up_from_the_floor():
    z_up = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    for name, placement in calibrate(walks_of(round_the_room)).items():
        error = inverse(z_up @ POSES[name]) @ placement.camera_to_world
        assert np.linalg.norm(error[:3, 3]) < 0.03
        assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 1
        assert 0.02 < placement.error_m < 0.05


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"place_at": lambda _: (0, 3)}, "'side' shares too little with 'front'"),
        ({"late_s": 100}, "'back' shares too little"),
        ({"late_s": 1.5}, "'back' and the others disagree"),
        ({"has_floor": False}, "no camera sees the floor"),
    ],
)
def test_a_poor_walk_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        calibrate(walks_of(**{"place_at": round_the_room} | options))
