"""What the tracker makes of the hands that are seen: frames of reference, orientations, wrists, and files."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.hands import IS_PALM, H, HandPuppetTracker, hand_pair, posed_hand, seen, shown
from support.models import random_frame, random_model, random_pair, sure_of_itself
from support.puppets import CAMERA, J, PuppetTracker, posed, standing
from support.results import FRAME, LEVEL_FLOOR, rigid

from bodyforest import HAND_JOINTS, Frame, InputError, Tracker
from bodyforest.outputs import open_output
from bodyforest.outputs.bvh import recover_bvh
from bodyforest.outputs.bvh_journal import JournalEncoder
from bodyforest.outputs.drawing import draw
from bodyforest_models import Pair
from bodyforest_protocol.messages import read_result, write_result
from bodyforest_protocol.records import result_to_record
from bodyforest_protocol.v1 import bodyforest_pb2 as pb

T_POSE = posed()[0]
SIDES = pytest.mark.parametrize("side", ["left", "right"])


def degrees_between(quaternions, rotations):
    return np.degrees((Rotation.from_quat(quaternions).inv() * rotations).magnitude())


def own(side, **options):
    return seen(side, T_POSE[J[f"{side}_wrist"]], person_id=1, **options)


def save(path, results):
    with open_output(path) as write:
        for one in results:
            write(FRAME, one)
    return path


def test_hands_are_off_by_default_and_change_nothing_else():
    plain, with_hands = PuppetTracker().show(T_POSE), shown(seen("left"), body=T_POSE)
    assert (plain.hands, plain.tracks_hands, with_hands.tracks_hands) == ((), False, True)
    assert plain.people[0].joints == with_hands.people[0].joints
    assert "hands" not in result_to_record(plain)


@pytest.mark.parametrize("wrong", [1, None, random_model("forest")])
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(InputError, match="hands must be"):
        Tracker(backend=PuppetTracker(), hands=wrong)


@SIDES
@pytest.mark.parametrize("seed", range(5))
def test_positions_and_orientations_are_in_the_world(side, seed):
    pose, turn = rigid((-90, 10, 70), (4, 5, 1)), Rotation.random(random_state=seed)
    (hand,) = shown(seen(side, (0.1, 0, 1), turn, seed), camera_to_world=pose).hands
    positions_m, rotations = posed_hand(side, (0.1, 0, 1), turn, seed)
    assert (hand.side, hand.person_id, hand.state, tuple(hand.joints)) == (side, None, "open", HAND_JOINTS)
    np.testing.assert_allclose(hand.positions, positions_m @ pose[:3, :3].T + pose[:3, 3], atol=1e-5)
    np.testing.assert_allclose(hand.pixels, CAMERA.project(positions_m), atol=1e-3)
    assert degrees_between(hand.orientations, Rotation.from_matrix(pose[:3, :3]) * rotations).max() < 0.05


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("lens", [{}, {"lens": "fisheye", "distortion": (0, 0, 0, 0)}])
def test_a_hand_is_found_upright_and_its_pixels_are_in_the_image_as_given(rotation, mirror, lens):
    puppets, camera = HandPuppetTracker(rotation=rotation, mirror=mirror), replace(CAMERA, **lens)
    depth = np.zeros((120, 160), np.uint16)
    depth[20, 130] = 990
    puppets.show(depth=depth, camera=camera)
    upright = puppets.given_hands[0]
    wrist_m = (*upright.camera.slopes(np.argwhere(upright.depth)[0, ::-1]), 1)
    (hand,) = puppets.show(hands=[seen("left", wrist_m)], depth=depth, camera=camera).hands
    np.testing.assert_allclose(hand.pixels[0], (130, 20), atol=0.01)
    assert hand.tracked[H["wrist"]]
    assert not hand.tracked[H["index_mcp"] :].any()


def test_the_zone_takes_a_persons_hands_with_them_and_any_other_by_its_own_place():
    puppets = HandPuppetTracker(zone=((-0.4, -2, 0), (0.4, 2, 4)))
    hands = [own("left"), seen("right", (0.45, 0, 1)), seen("left", (0.35, 0, 1))]
    result = puppets.show(T_POSE, standing(x=2), hands=hands)
    assert [(hand.side, hand.person_id) for hand in result.hands] == [("left", 1), ("right", None)]
    ((person_id, body_m),) = puppets.given_hands[1].items()
    assert person_id == 1
    np.testing.assert_array_equal(body_m, result.people[0].positions)
    assert [result.hand_of(result.people[0], side) for side in ("left", "right")] == [result.hands[0], None]


@SIDES
def test_a_palm_turns_its_persons_wrist_which_returns_gently_when_the_palm_is_lost(side):
    puppets, palm_up = HandPuppetTracker(), Rotation.from_rotvec((170, 0, 0), degrees=True)
    results = [puppets.show(T_POSE, hands=[own(side, turn=palm_up)]), *puppets.hold(2, T_POSE)]
    turns = np.array([result.people[0].joints[f"{side}_wrist"].orientation for result in results])
    assert degrees_between(turns[0], palm_up) < 0.05
    assert degrees_between(turns[-1], Rotation.identity()) < 0.5
    assert (turns[1:] * turns[:-1]).sum(axis=1).min() > np.cos(np.radians(25) / 2)


def test_an_unresolved_palm_takes_its_twist_from_the_arm():
    body, resolved = posed(turns={"left_shoulder": (0, 0, 80), "left_elbow": (0, 70, 0)})[0], np.zeros(21)
    resolved[[H["wrist"], H["middle_mcp"]]] = 1
    (plain,) = PuppetTracker().show(body).people
    arm = Rotation.from_quat(plain.orientations[J["left_wrist"]])
    twisted = arm * Rotation.from_rotvec((2, 0, 0))
    result = shown(seen("left", body[J["left_wrist"]], twisted, person_id=1, resolved=resolved), body=body)
    assert result.people[0].joints == plain.joints
    assert degrees_between(result.hands[0].orientations[0], arm) < 0.05


@SIDES
def test_unresolved_fingers_show_the_state(side):
    def reach(state):
        """How far along the arm, and how far toward the palm's side, the middle bone of two fingers points."""
        (hand,) = shown(seen(side, seed=0, state=state, resolved=IS_PALM)).hands
        assert not hand.has_fingers
        outward = (1 if side == "left" else -1, 0, 0)
        bones = Rotation.from_quat(hand.orientations[[H["index_mcp"], H["ring_mcp"]]]).apply(outward)
        return np.rint([bones @ outward, bones[:, 1]]).T.tolist()

    assert reach("open") == [[1, 0], [1, 0]]
    assert reach("closed") == [[0, 1], [0, 1]]
    assert reach("pointing") == [[1, 0], [0, 1]]


def test_hands_survive_grpc_and_json(tmp_path):
    result = shown(own("left", seed=0, state="pointing"), seen("right", resolved=IS_PALM), body=T_POSE)
    write_result(result, message := pb.Result(), maps=False)
    assert result_to_record(read_result(message)) == result_to_record(result)
    records = json.loads(save(tmp_path / "a.jsonl", [result]).read_text())["hands"]
    for record, hand in zip(records, result.hands, strict=True):
        assert all(record[name] == getattr(hand, name) for name in record.keys() - {"joints"})
        np.testing.assert_allclose(
            [record["joints"][name]["position"] for name in HAND_JOINTS], hand.positions, atol=1e-4
        )


def test_csv_has_a_persons_hands_in_their_row_and_a_row_for_each_other_hand(tmp_path):
    results = [shown(), shown(own("right", state="closed"), seen("left"), seen("left", (0, 0, 2)), body=T_POSE)]
    with save(tmp_path / "a.csv", results).open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert all(None not in row and None not in row.values() for row in rows)
    cells = [(row["person_id"], row["hand_right_state"], row["hand_left_index_tip_z"]) for row in rows]
    assert cells == [("", "", ""), ("1", "closed", ""), ("", "", "0.976"), ("", "", "1.976")]
    with pytest.raises(InputError, match="has its columns"):
        save(tmp_path / "b.csv", [PuppetTracker().show(), shown()])


@pytest.mark.parametrize("resolved", [True, IS_PALM])
def test_a_picture_shows_the_joints_that_are_resolved(resolved):
    result = shown(seen("left", (-0.1, 0, 0.3), Rotation.from_rotvec((90, 0, 0), degrees=True), resolved=resolved))
    frame = Frame(np.zeros((120, 160), np.uint16), CAMERA)
    columns, rows = np.rint(result.hands[0].pixels).astype(int).T
    is_drawn = draw(frame, result)[rows, columns].any(axis=1)
    assert is_drawn[IS_PALM].all()
    assert is_drawn[[H["middle_tip"], H["little_tip"]]].tolist() == [resolved is True] * 2


def bvh_fingers_m(path, side):
    """By pybvh: from the wrist to each joint but the tips, in the camera's axes."""
    motion = pytest.importorskip("pybvh").read_bvh_file(path, world_up="+y")
    digits = (f"{digit}{bone}" for digit in ("Thumb", "Index", "Middle", "Ring", "Pinky") for bone in (1, 2, 3))
    places = motion.joint_positions()[
        :, [motion.joint_names.index(f"{side.title()}Hand{one}") for one in ("", *digits)]
    ]
    return (places - places[:, :1]) * (0.01, -0.01, -0.01)


@SIDES
def test_bvh_gives_back_the_fingers_and_holds_them_while_unseen(tmp_path, side):
    puppets = HandPuppetTracker()
    hands = [own(side, turn=Rotation.random(random_state=n), seed=n) for n in range(20)]
    for hand in hands:
        hand.positions_m[:] *= 0.8  # a child's, and not quite at the body's wrist
    results = [puppets.show(T_POSE, hands=[hand]) for hand in hands] + puppets.hold(0.1, T_POSE)
    results = [replace(result, floor=LEVEL_FLOOR) for result in results]
    got = bvh_fingers_m(save(tmp_path / "a.bvh", results), side)
    not_tips = [joint for joint, name in enumerate(HAND_JOINTS) if not name.endswith("tip")]
    np.testing.assert_allclose(got[:20], [(one.positions_m - one.positions_m[0])[not_tips] for one in hands], atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(got[-1], axis=1), np.linalg.norm(got[19], axis=1), atol=1e-4)

    encoder = JournalEncoder(30, None)
    (tmp_path / "b.bvh.unfinished").write_bytes(b"".join(map(encoder.encode, results)) + b"cut off")
    assert recover_bvh(tmp_path / "b.bvh.unfinished").read_text() == (tmp_path / "a.bvh").read_text()


def test_a_hand_model_runs_beside_any_back_end_and_another_model_is_refused():
    pair = hand_pair()
    puppets = PuppetTracker(hands=Pair(pair.finder, sure_of_itself(pair.look)))
    frame = random_frame()
    hands = puppets.hold(0.1, T_POSE, depth=frame.depth, camera=frame.camera)[-1].hands
    assert hands
    for hand in hands:
        assert np.allclose(hand.pixels, frame.camera.project(hand.positions), rtol=1e-3, atol=0.05)
        assert np.allclose(np.linalg.norm(hand.orientations, axis=1), 1, atol=1e-5)
    with pytest.raises(InputError, match="a hand's joints"):
        PuppetTracker(hands=random_pair())
