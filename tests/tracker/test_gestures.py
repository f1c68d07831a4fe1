"""Postures and events, through the real tracker with a back end that reports known joints."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.gestures import FPS, acted, events_of, puppet_swipe
from support.models import made_up_schema, random_model
from support.puppets import CAMERA, PuppetTracker, standing
from support.results import rigid

from bodyforest import Frame, InputError, Rig, Tracker, load_model
from bodyforest.gestures.ticks import Ticker
from bodyforest_models import save_model
from bodyforest_models.file import load_gesture_model
from bodyforest_training.gestures import arm_moves, body_moves, stories
from bodyforest_training.gestures.skeletons import draw_skeleton
from bodyforest_training.synthesis.dice import Dice


def script_of(move, seed, place="feet"):
    dice = Dice(f"test {move.__name__} {seed}")
    script = stories.begin(draw_skeleton(dice), dice, place)
    if move in arm_moves.GESTURES | arm_moves.ORDINARY:
        stories.use_arms(script, {move: 1})
    else:
        move(script)
    script.hold(1.0)
    return script


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("towards", ["left", "right"])
@pytest.mark.parametrize(("fps", "size", "heading_deg"), [(30, 1.0, 0), (12, 0.6, 70), (60, 1.1, 180)])
def test_a_swipe_is_named_by_the_persons_own_side_for_any_hand_build_heading_and_rate(
    side, towards, fps, size, heading_deg
):
    bodies, end_s = puppet_swipe(side, towards, fps, size, heading_deg)
    (event,) = events_of(PuppetTracker(fps, gestures=True), bodies)
    assert (event.name, event.person_id, event.number) == (f"swipe_{towards}", 1, 1)
    assert abs(event.timestamp - end_s) <= 0.3


@pytest.mark.parametrize(
    "move",
    [*arm_moves.GESTURES, *(getattr(body_moves, name) for name in ("squat", "jump", "kick", "sit_down", "fall"))],
)
def test_one_gesture_gives_one_event(move):
    scripts = [script_of(move, seed) for seed in range(5)]
    told = [[event.name for event in events_of(PuppetTracker(FPS, gestures=True), acted(script))] for script in scripts]
    assert sum(names == [cue.name for cue in script.cues] for names, script in zip(told, scripts, strict=True)) >= 4


@pytest.mark.parametrize(
    ("move", "posture"),
    [
        (body_moves.go_to_bed, "lying"),
        (body_moves.lie_down, "lying"),
        (body_moves.sit_on_floor, "sitting"),
        (body_moves.kneel, "crouching"),
        (body_moves.bend, "standing"),
    ],
)
def test_going_down_on_purpose_is_no_fall_and_ends_in_its_posture(move, posture):
    for seed in range(3):
        puppets = PuppetTracker(FPS, gestures=True)
        results = [puppets.show(body) for body in acted(script_of(move, seed))]
        assert "fall" not in [event.name for result in results for event in result.events]
        assert (results[3].people[0].posture, results[-1].people[0].posture) == ("standing", posture)


def test_walking_and_talking_give_no_events():
    dice = Dice("test talk")
    assert (
        events_of(PuppetTracker(FPS, gestures=True), acted(stories.draw_small_talk(draw_skeleton(dice), dice, 40)))
        == []
    )


def test_up_is_the_cameras_in_a_world_with_other_axes():
    puppets = PuppetTracker(gestures=True, camera_to_world=rigid((-90, 0, 40), (1, 2, 1)))
    assert puppets.hold(0.3, standing())[-1].people[0].posture == "standing"
    lying = Rotation.from_rotvec((0, 0, 90), degrees=True).apply(standing(z=0)) + np.array([0, 0.7, 3])
    assert puppets.hold(2, lying)[-1].people[0].posture == "lying"


def test_a_trunk_with_neither_legs_nor_floor_has_no_posture():
    confidences = [0.0 if joint % 8 < 4 and joint > 7 else 0.9 for joint in range(20)]
    assert PuppetTracker(gestures=True).hold(1, standing(), confidences=confidences)[-1].people[0].posture == "unknown"


def test_events_are_numbered_across_people_and_afresh_in_a_new_stream():
    puppets, first, second = (
        PuppetTracker(gestures=True),
        puppet_swipe("left", "left")[0],
        puppet_swipe("right", "right")[0],
    )
    second = np.roll(second, 6, axis=0) + np.array([1.6, 0, 0])
    for _ in range(2):
        results = [puppets.show(one, other) for one, other in zip([*first, *first], [*second, *second], strict=True)]
        ids = [person.id for person in sorted(results[-1].people, key=lambda person: person.positions[0, 0])]
        expected = [(1, "swipe_left", ids[0]), (2, "swipe_right", ids[1])]
        expected += [(number + 2, *rest) for number, *rest in expected]
        assert [(e.number, e.name, e.person_id) for result in results for e in result.events] == expected
        puppets.tracker.reset()


@pytest.mark.parametrize("offsets_s", [(0,), (0, 0, 0), (0, 0.01, 0.02), (0.02, 0, 0.01)])
def test_a_rig_gives_the_same_event_however_its_cameras_frames_are_ordered(offsets_s):
    puppets, told, (bodies, end_s) = PuppetTracker(), [], puppet_swipe("right", "left")
    rig = Rig(backend=puppets, gestures=True)
    for number, body in enumerate(bodies):
        puppets.show(body)
        for name, offset_s in zip("abc", offsets_s, strict=False):
            told += rig.track({name: Frame(puppets.given.depth, CAMERA, number / 30 + offset_s, np.eye(4))}).events
    assert [(event.name, abs(event.timestamp - end_s) <= 0.3) for event in told] == [("swipe_left", True)]


def test_a_taught_gesture_replaces_the_built_in_one_of_its_name_in_any_letter_case():
    shipped = load_gesture_model("gestures")
    events, leaves = tuple(map(str.title, shipped.events)), shipped.leaves[..., : 1 + len(shipped.events)].copy()
    puppets = PuppetTracker(gestures=replace(shipped, events=events, has_postures=False, leaves=leaves))
    assert [event.name for event in events_of(puppets, puppet_swipe("right", "left")[0])] == ["Swipe_Left"]


def test_gestures_are_off_unless_asked_for():
    result = PuppetTracker().hold(0.3, standing())[-1]
    assert (result.tracks_gestures, result.events, result.people[0].posture) == (False, (), "unknown")


def test_ticks_follow_a_straight_line_whatever_the_frames_times():
    times_s = np.random.default_rng(0).uniform(0.005, 0.3, 100).cumsum()
    ticker = Ticker(times_s[0], times_s[:1])
    ticks = np.concatenate([tick for time_s in times_s for tick in ticker.ticks(time_s, np.array([time_s]))])
    np.testing.assert_allclose(np.diff(ticks), 1 / 15, atol=0.0041)
    assert (ticks[0], times_s[-1] - ticks[-1] < 1 / 15) == (times_s[0], True)


def test_a_model_of_another_job_is_refused_in_a_line(tmp_path):
    save_model(random_model("forest"), path := tmp_path / "depth.safetensors")
    paws = random_model("forest", schema=made_up_schema(3, 2))
    for arguments, cause in [
        ({"gestures": path}, "a model of depth, not of gestures"),
        ({"gestures": tmp_path / "none"}, "no gesture model"),
        ({"gestures": 3}, "gestures must be true, false or"),
        ({"gestures": True, "model": paws}, "a body's 20 joints"),
    ]:
        with pytest.raises(InputError, match=cause):
            Tracker(backend=PuppetTracker(), **arguments)
    with pytest.raises(InputError, match="a model of gestures"):
        load_model("gestures")


@pytest.mark.parametrize("name", ["pauses_s", "spans", "first_layer", "second_layer", "splits", "leaves", "events"])
def test_a_model_whose_pieces_do_not_fit_is_refused(name):
    model = load_gesture_model("gestures")
    with pytest.raises(InputError):
        replace(model, **{name: getattr(model, name)[1:]})
