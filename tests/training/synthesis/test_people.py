from dataclasses import replace

import numpy as np
import pytest

from bodyforest_protocol import JOINTS, PARTS, Camera
from bodyforest_training.synthesis import SceneSettings, Synthesiser, beds, clutter
from bodyforest_training.synthesis.blankets import drape
from bodyforest_training.synthesis.bodies import body, draw_body
from bodyforest_training.synthesis.capture import Noise, capture
from bodyforest_training.synthesis.cast import draw_cast
from bodyforest_training.synthesis.clothing import SKIN, dress, topology
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.floor_poses import draw_floor_pose
from bodyforest_training.synthesis.pairs import draw_pair
from bodyforest_training.synthesis.people import posed
from bodyforest_training.synthesis.photograph import render
from bodyforest_training.synthesis.poses import standing
from bodyforest_training.synthesis.sensors import draw_sensor
from bodyforest_training.synthesis.things import Builder, draw_design
from bodyforest_training.synthesis.view import View

CAMERA = Camera(120, 160, 160.0, 160.0, 59.5, 79.5)
FROM_ABOVE = View(CAMERA, (120, 160), (0.0, 2.8, 0.0), np.pi / 2, 0.0)
FROM_AHEAD = View(CAMERA, (120, 160), (0.0, 1.0, 2.5), 0.0, 0.0)


def floor():
    builder = Builder(Dice(0))
    builder.box((0, -0.05, 0), (9, 0.1, 9))
    return builder.thing()


def on_floor(posture, count):
    dice = Dice(posture)
    for number in range(count):
        figure = dress(body(number % 8), dice)
        pose, rest = draw_floor_pose(posture, figure.body, None, dice)
        yield posed(figure, pose, posture, rest)


@pytest.mark.parametrize("posture", ["lying", "falling", "rising"])
def test_bodies_touch_the_floor_and_no_joint_is_under_it(posture):
    actors, bare = list(on_floor(posture, 150)), topology().bare_vertices
    skin_m = np.array([actor.vertices_m[:bare, 1].min() + actor.pelvis_height_m for actor in actors])
    joints_m = np.array([actor.world_joints_m[:, 1].min() for actor in actors])
    assert np.mean(skin_m < 0.03) > 0.95 and joints_m.min() > -0.03


def test_people_lie_on_every_side_with_feet_down_and_arms_anywhere():
    actors = list(on_floor("lying", 200))
    chest_up = np.array([actor.joint_rotations[2, 1, 2] for actor in actors])
    assert np.histogram(chest_up, (-1, -0.7, 0.7, 1))[0].min() > 20
    heights_m = np.array([actor.world_joints_m[:, 1] for actor in actors])[chest_up > 0.9]
    assert np.mean(heights_m[:, JOINTS.index("left_ankle")] < 0.1) > 0.85
    hands_m = heights_m[:, JOINTS.index("left_hand")]
    assert np.mean(hands_m < 0.1) > 0.2 and np.mean(hands_m > 0.35) > 0.08


def test_a_blanket_lies_over_the_legs_and_has_their_labels():
    legs = [PARTS.index(f"{side}_{part}_leg") for side in ("left", "right") for part in ("upper", "lower")]
    covered, kept = [], []
    for number, actor in enumerate(on_floor("lying", 20)):
        blanket = drape(actor.vertices_m, -actor.pelvis_height_m, -0.2, 0.5, Dice(number))
        bare, _, labels = render(floor(), [actor], FROM_ABOVE)
        draped, _, draped_labels = render(floor(), [replace(actor, blanket=blanket)], FROM_ABOVE)
        on_legs = np.isin(labels % 256, legs)
        covered.append(np.mean(draped[on_legs] > bare[on_legs]))
        kept.append(np.mean(draped_labels[on_legs] == labels[on_legs]))
        assert ((draped > bare) & (draped_labels == 0)).any()
    assert np.median(covered) > 0.95 and np.median(kept) > 0.7


def test_pairs_touch_and_do_not_merge():
    dice = Dice(0)
    for _ in range(120):
        pair = draw_pair(0.12, dice)
        first, second = (actor.world_joints_m for actor in pair)
        half_depths_m = sum(actor.figure.body.volumes[2, 6] for actor in pair)
        assert np.linalg.norm(first[1] - second[1]) > 0.8 * half_depths_m  # flesh gives a little
        assert np.linalg.norm(first[:, None] - second, axis=2).min() < 0.45


@pytest.mark.parametrize(("people", "share", "expected"), [((1, 6), 0.15, 0.15), ((1, 6), 0, 0), ((1, 1), 1, 0)])
def test_contact_share_is_the_share_of_scenes_with_a_pair(people, share, expected):
    settings, dice = SceneSettings(people=people, contact_share=share), Dice(1)
    casts = [draw_cast(settings, None, dice, background_removed=True, ceiling=False) for _ in range(200)]
    assert np.mean([len(groups[0]) == 2 for groups in casts]) == pytest.approx(expected, rel=0.4)
    assert all(people[0] <= sum(map(len, groups)) <= people[1] for groups in casts)


@pytest.mark.parametrize(
    ("postures", "expected"), [(("upright", "seated", "lying"), 0.6), (("lying",), 1), (("upright",), 0)]
)
def test_lying_share_is_the_share_who_lie_if_they_may(postures, expected):
    settings, dice = SceneSettings(people=(1, 1), postures=postures, lying_share=0.6), Dice(1)
    casts = [draw_cast(settings, None, dice, background_removed=True, ceiling=False) for _ in range(100)]
    assert np.mean([groups[0][0].posture == "lying" for groups in casts]) == pytest.approx(expected, rel=0.2)


def test_a_quarter_of_children_are_toddlers():
    dice = Dice(0)
    statures_m = np.array([np.ptp(draw_body(True, dice).vertices_m[:, 1]) for _ in range(300)])
    assert 0.68 <= statures_m.min() < 0.72 and statures_m.max() <= 1.55 + 1e-6
    assert np.mean(statures_m < 0.95) == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("kind", ["stereo", "structured_light", "time_of_flight"])
def test_black_clothes_give_no_depth(kind):
    dice = Dice(0)
    figures = [dress(body(0), dice) for _ in range(300)]
    black = [(figure.reflectance > 0) & (figure.reflectance < 1e-6) for figure in figures]
    assert np.mean([faces.any() for faces in black]) == pytest.approx(0.07, abs=0.035)
    assert not any(faces[topology().materials == SKIN].any() for faces in black)
    blackest = figures[np.argmax([faces.sum() for faces in black])]
    exact = render(floor(), [posed(blackest, standing(dice))], FROM_AHEAD)
    sensor = replace(draw_sensor((kind,), False, dice), fills_holes=False)
    depth_mm = capture(exact, sensor, FROM_AHEAD, Noise(FROM_AHEAD, dice))[0]
    assert np.mean(depth_mm[exact[2] > 0] == 0) > 0.4


@pytest.mark.parametrize("make", [clutter.dummy, clutter.bedding, beds.heaped_bed])
def test_things_that_resemble_people_show_as_background(make):
    dice = Dice(0)
    for _ in range(5):
        inverse, _, labels = render(draw_design(make, dice).thing, [], FROM_ABOVE)
        assert (inverse > 0).sum() > 100 and not labels.any()


def test_some_people_show_only_a_head_or_an_arm():
    settings = SceneSettings(80, 60, people=(1, 2), postures=("upright",), sensors=("ideal",), contact_share=0)
    synthesiser = Synthesiser(settings)
    visible = np.concatenate([synthesiser.scene(index).visible for index in range(250)])
    little = visible[~visible[:, :2].any(axis=1) & (visible.sum(axis=1) <= 5)]
    assert little[:, JOINTS.index("head")].sum() >= 3
    assert (little[:, JOINTS.index("left_hand")] | little[:, JOINTS.index("right_hand")]).sum() >= 3
