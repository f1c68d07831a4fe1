import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.puppets import ARMS_DOWN, J, PuppetTracker, posed, standing

from bodyforest import PARENTS
from bodyforest.tracking.tpose import REST_DIRECTIONS
from bodyforest_protocol import MIRRORED_JOINTS

SWAPPED = list(MIRRORED_JOINTS)


def bones(positions):
    return np.linalg.norm(positions - positions[..., PARENTS, :], axis=-1)[..., 1:]


def without(*names):
    return np.array([0.0 if name.endswith(names) else 0.9 for name in J])


def with_placeholders(body, confidences):
    return np.where(confidences[:, None] > 0, body, body[J["neck"]])


@pytest.mark.parametrize("size", [0.55, 1.0, 1.15])
def test_bone_lengths_settle_and_then_hold(size):
    puppets, random, body = PuppetTracker(), np.random.default_rng(0), standing(size=size)
    lengths = bones(
        np.array([puppets.show(body + random.normal(0, 0.01, (20, 3))).people[0].positions for _ in range(300)])
    )
    assert np.abs(lengths[90:] - bones(body)).max() < 0.01
    assert np.ptp(lengths[150:], axis=0).max() < 0.003


@pytest.mark.parametrize("size", [0.6, 1.0])
@pytest.mark.parametrize("hidden", [("knee", "ankle", "foot"), ("pelvis", "hip", "knee", "ankle", "foot"), ("elbow",)])
def test_joints_without_evidence_go_to_plausible_places(hidden, size):
    body, confidences = standing(heading_deg=140, size=size), without(*hidden)
    for result in PuppetTracker().hold(0.5, with_placeholders(body, confidences), confidences=confidences):
        (person,) = result.people
        assert np.linalg.norm(person.positions - body, axis=1).max() < 0.1
        assert not person.confidences[confidences == 0].any()


def test_a_lost_arm_goes_along_with_its_body_and_sinks_slowly():
    puppets, confidences = PuppetTracker(), without("left_elbow", "left_wrist", "left_hand")
    puppets.hold(1, posed()[0])
    reaches = []
    for i in range(240):
        (person,) = puppets.show(
            with_placeholders(posed((i / 200, 0, 3))[0], confidences), confidences=confidences
        ).people
        reaches.append(person.positions[J["left_hand"]] - person.positions[J["left_shoulder"]])
    assert reaches[10][0] > 0.55
    assert reaches[-1][1] > 0.55
    assert np.linalg.norm(np.diff(reaches, axis=0), axis=1).max() < 0.03
    assert person.joints["left_hand"].confidence < 0.05


@pytest.mark.parametrize("seconds", [1.5, 4])
@pytest.mark.parametrize("seed", range(5))
def test_a_full_turn_has_no_flip_though_the_back_end_flips(seconds, seed):
    puppets, random = PuppetTracker(), np.random.default_rng(seed)
    puppets.hold(1, standing())
    for heading in np.linspace(0, 360, round(30 * seconds)):
        body = standing(heading_deg=heading)
        seen = body[SWAPPED] if 60 < heading < 300 and random.random() < 0.4 else body
        found = puppets.show(seen + random.normal(0, 0.01, (20, 3))).people[0].positions
        assert np.linalg.norm(found - body, axis=1).max() < 0.12


def test_a_track_that_began_the_wrong_way_round_is_put_right():
    puppets, body = PuppetTracker(), standing(heading_deg=180)
    puppets.hold(0.2, body[SWAPPED])
    np.testing.assert_allclose(puppets.hold(0.5, body)[-1].people[0].positions, body, atol=0.01)


def test_legs_that_swap_for_a_frame_are_swapped_back():
    puppets, body = PuppetTracker(smoothing=0), standing()
    puppets.hold(1, body)
    seen = np.where(without("knee", "ankle", "foot")[:, None] > 0, body, body[SWAPPED])
    np.testing.assert_allclose(puppets.show(seen).people[0].positions, body, atol=1e-4)


def test_a_t_pose_facing_the_camera_is_the_identity():
    np.testing.assert_allclose(PuppetTracker().show(posed()[0]).people[0].orientations, [[0, 0, 0, 1]] * 20, atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_orientations_recover_the_rotations_that_posed_the_body(seed):
    random = np.random.default_rng(seed)
    turns = {
        "pelvis": Rotation.random(random_state=seed).as_rotvec(degrees=True),
        "spine": (0, random.uniform(-40, 40), 0),
    }
    for side, sign in (("left", 1), ("right", -1)):
        turns[f"{side}_shoulder"], turns[f"{side}_hip"] = random.uniform(-50, 50, (2, 3))
        turns[f"{side}_elbow"] = (0, sign * random.uniform(35, 140), 0)
        turns[f"{side}_knee"] = (random.uniform(35, 140), 0, 0)
    body, expected = posed(turns=turns)
    found = Rotation.from_quat(PuppetTracker().show(body).people[0].orientations)
    assert np.degrees((found * expected.inv()).magnitude()).max() < 0.1


def test_every_bone_points_where_its_joints_orientation_says_whatever_the_input():
    random = np.random.default_rng(0)
    for _ in range(50):
        (person,) = PuppetTracker().show(random.normal((0, 0, 3), 0.4, (20, 3))).people
        for joint in set(range(1, 20)) - {
            J[f"{side}_{kind}"] for side in ("left", "right") for kind in ("hip", "shoulder")
        }:
            bone = person.positions[joint] - person.positions[PARENTS[joint]]
            turned = Rotation.from_quat(person.orientations[PARENTS[joint]]).apply(REST_DIRECTIONS[joint])
            np.testing.assert_allclose(turned, bone / np.linalg.norm(bone), atol=1e-4)


def test_quaternions_never_jump_while_someone_turns_twice_and_straightens_an_arm():
    puppets = PuppetTracker()
    bodies = [
        posed(turns=ARMS_DOWN | {"pelvis": (0, 4 * i, 0), "left_elbow": (0, 0, -45 - 45 * np.cos(i / 10))})[0]
        for i in range(180)
    ]
    turns = np.array([puppets.show(body).people[0].orientations for body in bodies])
    assert np.einsum("fjq,fjq->fj", turns[1:], turns[:-1]).min() > 0.97
