import numpy as np
import pytest
from support.puppets import PuppetTracker, box_room, ids, standing

from bodyforest import Camera
from bodyforest.tracking.candidates import survey
from bodyforest.tracking.figure import figure_of
from bodyforest_protocol import BODY


def test_a_clear_person_is_reported_at_first_sight_exactly_as_detected():
    body = standing() + np.random.default_rng(0).normal(0, 0.05, (20, 3))
    confidences = np.linspace(0.05, 1, 20)
    (person,) = PuppetTracker().show(body, confidences=confidences).people
    np.testing.assert_allclose(person.positions, body, atol=1e-6)
    np.testing.assert_allclose(person.confidences, confidences, atol=1e-6)


def test_a_steady_weak_candidate_is_not_confirmed_by_lasting():
    puppets, random = PuppetTracker(), np.random.default_rng(0)
    for _ in range(600):
        assert not puppets.show(standing() + random.normal(0, 0.05, 3), chances=random.uniform(0.2, 0.45)).people


def test_one_lucky_frame_does_not_confirm_a_weak_candidate():
    puppets = PuppetTracker()
    puppets.hold(1, standing(), chances=0.3)
    assert not puppets.show(standing(), chances=0.65).people
    puppets.show(standing(), chances=0.8)
    assert not puppets.hold(0.3, standing(), chances=0.3)[-1].people


def test_a_doubtful_newcomer_in_a_watched_room_must_last_and_be_clear_or_walk():
    puppets = PuppetTracker()
    for _ in range(5):
        puppets.hold(1)
        assert not any(result.people for result in puppets.hold(0.1, standing(), chances=0.8))
    puppets.hold(1)
    assert not any(result.people for result in puppets.hold(1, standing(), chances=0.6))
    assert ids([puppets.show(standing(z=2 + n / 30), chances=0.6) for n in range(30)][-1]) == [1]
    assert ids(puppets.show(standing(), standing(1.5), chances=0.95)) == [1, 2]
    assert ids(puppets.hold(0.3, standing(), standing(1.5), standing(-1.5), chances=0.8)[-1]) == [1, 2, 3]


@pytest.mark.parametrize("camera_moves", [False, True])
def test_a_weak_candidate_is_confirmed_by_walking_but_not_by_the_cameras_motion(camera_moves):
    puppets = PuppetTracker()
    results = [
        puppets.show(
            standing(z=4 - i / 30), chances=0.4, depth=box_room(1.0, ahead_m=2 + camera_moves * i / 30, seed=i)
        )
        for i in range(45)
    ]
    assert not results[0].people
    assert any(result.people for result in results) == (not camera_moves)


def test_a_known_person_stays_through_a_weak_spell_but_not_for_ever():
    puppets = PuppetTracker()
    puppets.hold(1, standing())
    assert all(ids(result) == [1] for result in puppets.hold(3, standing(), chances=0.3))
    assert not puppets.hold(20, standing(), chances=0.3)[-1].people


@pytest.mark.parametrize("fps", [6, 15, 30, 90])
@pytest.mark.parametrize("seed", range(5))
def test_ids_last_through_a_crossing(fps, seed):
    puppets, random, seen = PuppetTracker(fps), np.random.default_rng(seed), set()
    for x in np.linspace(-1.5, 1.5, 3 * fps):
        bodies = [standing(x, 3.0, -90), standing(-x, 3.4, 90)][: 1 if abs(x) < 0.3 else 2]
        order = random.permutation(len(bodies))
        result = puppets.show(*(bodies[i] + random.normal(0, 0.02, (20, 3)) for i in order))
        seen |= set(zip(order, ids(result), strict=True))
    assert len(seen) == len({person_id for _, person_id in seen}) == 2


@pytest.mark.parametrize("speed_while_hidden", [0.0, 1.0])
def test_an_id_lasts_through_two_seconds_of_hiding(speed_while_hidden):
    puppets = PuppetTracker()
    for x in np.linspace(-2, -1, 30):
        puppets.show(standing(x))
    assert not any(result.people for result in puppets.hold(2))
    assert ids(puppets.show(standing(-1 + 2 * speed_while_hidden))) == [1]


def test_a_child_and_an_adult_who_change_places_unseen_are_told_apart_by_size():
    puppets = PuppetTracker()
    before = puppets.hold(1, standing(-0.4), standing(0.4, size=0.7))[-1]
    puppets.hold(1.5)
    assert ids(puppets.show(standing(0.4), standing(-0.4, size=0.7))) == ids(before)


def test_ids_are_never_reused_within_a_stream():
    puppets, seen = PuppetTracker(), []
    for _ in range(80):
        seen += ids(puppets.show(standing(), timestamp=puppets.timestamp + 5))
    assert seen == list(range(1, 81))


def test_someone_who_appears_far_away_is_someone_else():
    puppets = PuppetTracker()
    puppets.hold(1, standing(-2))
    assert ids(puppets.show(standing(2))) == [2]


def test_reset_begins_a_new_stream():
    puppets = PuppetTracker()
    before = puppets.hold(1, standing(-1), standing(1))[-1]
    puppets.tracker.reset()
    after = puppets.show(standing(1))
    assert (before.frame_number, after.frame_number, ids(after)) == (29, 0, [1])
    assert before.stream_id != after.stream_id


def test_ten_of_twelve_are_reported_and_keep_their_ids():
    crowd = [standing(x, z) for x in (-1.5, -0.5, 0.5, 1.5) for z in (2, 3, 4)]
    assert all(sorted(ids(result)) == list(range(1, 11)) for result in PuppetTracker(max_people=10).hold(1, *crowd))


def test_max_people_keeps_whoever_came_first():
    puppets = PuppetTracker(max_people=1)
    puppets.hold(1, standing(1, 4), chances=0.8)
    assert ids(puppets.hold(0.5, standing(-1, 2), standing(1, 4), chances=[0.99, 0.8])[-1]) == [1]
    assert ids(puppets.show(standing(-1, 2))) == [2]


def test_a_second_candidate_on_one_body_is_not_a_second_person():
    puppets = PuppetTracker()
    puppets.hold(1, standing())
    assert all(ids(result) == [1] for result in puppets.hold(1, standing() + 0.05, standing(), chances=[0.9, 0.95]))


def test_a_limb_taken_for_a_person_for_a_moment_is_not_reported_but_someone_who_steps_out_is():
    puppets = PuppetTracker()
    puppets.hold(1, standing())
    assert all(ids(result) == [1] for result in puppets.hold(0.15, standing(), standing(0.6), chances=[0.99, 0.85]))
    assert ids(puppets.hold(0.15, standing(), standing(0.6), chances=[0.99, 0.85])[-1]) == [1, 2]
    assert ids(puppets.show(standing(), standing(0.6), standing(-0.6), chances=0.99)) == [1, 2, 3]


def test_two_people_shoulder_to_shoulder_are_two():
    assert len(PuppetTracker().show(standing(-0.2), standing(0.2)).people) == 2


def test_people_outside_the_zone_are_ignored_and_come_back_as_themselves():
    puppets = PuppetTracker(zone=((-1, -2, 0), (1, 2, 5)))
    path = [*np.linspace(0, 2, 60), *np.linspace(2, 0, 60)]
    for x in path:
        found = ids(puppets.show(standing(x)))
        assert found == ([1] if x < 1 else []) or abs(x - 1) < 0.1


@pytest.mark.parametrize(
    "timestamps", [[0.0] * 30, np.linspace(5, 0, 30), [1.7e9, 0, 1e-12, 1e-12, -3, -2.9] + [0.0] * 24]
)
def test_repeated_and_backward_timestamps_keep_the_id_and_follow_the_person(timestamps):
    puppets = PuppetTracker()
    results = [puppets.show(standing(i / 100), timestamp=t) for i, t in enumerate(timestamps)]
    assert all(ids(result) == [1] for result in results)
    np.testing.assert_allclose(results[-1].people[0].positions, standing(0.29), atol=0.02)


def test_a_change_of_resolution_keeps_the_id_and_moves_the_pixels():
    puppets, large = PuppetTracker(), Camera(320, 240, 200.0, 200.0, 159.5, 119.5)
    puppets.hold(0.5, standing())
    result = puppets.show(standing(), camera=large)
    assert (ids(result), result.parts.shape) == ([1], (240, 320))
    np.testing.assert_allclose(result.people[0].pixels, large.project(standing()), atol=0.5)


def test_a_copy_of_a_copy_belongs_to_the_surest_candidate():
    joints_m = np.zeros((3, 20, 3), np.float32) + np.float32([0, 0.15, 0.3])[:, None, None] * np.float32([1, 0, 0])
    originals = np.empty(3, np.int64)
    chances = np.float32([0.5, 0.7, 0.9])
    survey(figure_of(BODY), chances, joints_m, np.ones((3, 20), np.float32), np.empty((3, 4)), originals)
    assert originals.tolist() == [2, 2, 2]
