"""Where and how often a tracker has a pair look, with a stand-in for the two models."""

import math
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from support.puppets import CAMERA, standing, with_boards
from support.worlds import pose_at

from bodyforest import Frame, Rig, Tracker, open_source
from bodyforest.tracking.aiming import Outlook, aimer_for
from bodyforest.tracking.state import TRACK
from bodyforest_kernels.window import Window
from bodyforest_models import Detections, load_model, open_backend
from bodyforest_models.backends.pair import PairBackend, Proposal
from bodyforest_protocol import BODY
from bodyforest_protocol.poses import inverse, moved

BLANK = np.zeros((CAMERA.height, CAMERA.width), np.uint16)


class World(PairBackend):
    """The finder proposes all people and coats, and a look sees whichever person is within 0.3 m of its anchor."""

    def __init__(self, fps=30):
        super().__init__(None, SimpleNamespace(name="stand-in", model=SimpleNamespace(schema=BODY)))
        self.tracker, self.fps, self.frames = Tracker(backend=self), fps, 0
        self.finds, self.looks, self.room, self.confidence = 0, [], BLANK + 9000, 0.95

    def find(self, frame):
        self.finds += 1
        bodies = (*self.people, *self.coats)
        return [Proposal(Window.on(body, BODY), np.flatnonzero(with_boards(BLANK, [body]))) for body in bodies]

    def look(self, frame, followed, proposals):
        windows = [*followed, *(proposal.window for proposal in proposals)]
        self.looks += windows
        seen = [body for body in self.people if any(math.dist(body[1], one.anchor_m) < 0.3 for one in windows)]
        ratings, maps = np.full((len(seen), 21), self.confidence, np.float32), np.zeros((2, *BLANK.shape), np.uint8)
        return Detections.of(np.float32(seen).reshape(-1, 20, 3), ratings, *maps)

    def show(self, *people, coats=(), timestamp=None):
        self.people, self.coats, self.frames = people, coats, self.frames + 1
        frame = Frame(
            with_boards(self.room, [*people, *coats]),
            CAMERA,
            self.frames / self.fps if timestamp is None else timestamp,
        )
        return [person.id for person in self.tracker.track(frame).people]


@pytest.mark.parametrize("fps", [5, 15, 25, 30, 60, 90])
@pytest.mark.parametrize("arrival", range(1, 13))
def test_the_first_frame_has_everyone_and_a_newcomer_waits_under_a_sixth_of_a_second(fps, arrival):
    world = World(fps)
    assert all(world.show(standing(-1), standing(0.5, 4)) == [1, 2] for _ in range(arrival))
    waited = next(n for n in range(99) if len(world.show(standing(-1), standing(0.5, 4), standing(1.5))) == 3)
    assert waited / fps < 0.15


def test_a_runner_is_followed_in_every_frame_with_a_finder_in_at_most_every_fourth():
    world = World()
    assert all(world.show(standing(-4 + 4 * n / 30)) == [1] for n in range(60))
    assert world.finds <= 15


@pytest.mark.parametrize("timestamps", [[0] * 6, range(6), range(6, 0, -1)], ids=["equal", "far apart", "falling"])
def test_frames_that_do_not_follow_one_another_are_each_searched(timestamps):
    world = World()
    assert [len(world.show(standing(2 * (n % 2), 2 + n), timestamp=t)) for n, t in enumerate(timestamps)] == [1] * 6


def test_a_coat_is_looked_at_ever_less_often_and_someone_who_takes_its_place_is_still_found():
    world = World()
    assert not any(world.show(coats=[standing()]) for _ in range(300))
    assert 6 <= len(world.looks) <= 12
    assert any(world.show(standing(0.2, 2.7)) for _ in range(4))


def test_a_noisy_room_in_which_only_a_followed_person_moves_is_searched_less_than_once_a_second():
    world, rng = World(), np.random.default_rng(0)
    for n in range(330):
        world.room = np.uint16(5000 + rng.normal(0, 40, BLANK.shape)) * (rng.random(BLANK.shape) > 0.02)
        assert world.show(*[standing(math.sin(n / 20))] * (n >= 30)) == [1] or n < 34
        world.finds *= n != 89
    assert 4 <= world.finds < 8


@pytest.mark.parametrize("arrival", [40, 51, 52, 53, 54])
@pytest.mark.parametrize(("z_m", "size"), [(1, 1), (4.7, 1), (8, 1), (6, 0.6)])
def test_a_newcomer_to_a_still_room_waits_no_longer(arrival, z_m, size):
    world = World()
    world.room = BLANK + (5000 if z_m < 5 else 9000)
    assert not any(world.show() for _ in range(arrival))
    assert any(world.show(standing(0.3, z_m, size=size)) for _ in range(4))


def test_someone_whom_the_finder_missed_at_first_is_found_without_moving():
    world = World()
    world.room = with_boards(world.room, [standing()])
    assert not any(world.show() for _ in range(60))
    assert any(world.show(standing()) for _ in range(53))


def test_someone_who_was_hidden_is_found_again_though_the_depth_shows_no_change():
    world = World()
    world.room = with_boards(world.room, [standing()])
    assert all(world.show(standing()) == [1] for _ in range(30))
    assert not any(world.show() for _ in range(20))
    assert any(world.show(standing()) for _ in range(4))


def test_a_doubtful_candidate_rests_while_the_scene_does():
    world = World()
    world.confidence = 0.45
    assert not any(world.show(standing()) for _ in range(300))
    assert len(world.looks) < 60
    world.confidence = 0.95
    assert any(world.show(standing(0.5)) for _ in range(4))


def test_a_still_persons_window_stays_as_it_is_through_noise():
    world, rng = World(), np.random.default_rng(0)
    for _ in range(40):
        world.show(standing() + rng.normal(0, 0.003, (20, 3)))
    assert len(set(world.looks)) <= world.finds + 2


def test_a_turning_cameras_windows_stay_on_someone_who_stands_still():
    world, body = World(), standing()
    world.coats = ()
    for n in range(40):
        pose = pose_at(yaw_deg=25 * math.sin(n / 2), height_m=0)
        world.people = (moved(body, inverse(pose)),)
        assert [person.id for person in world.tracker.track(Frame(BLANK, CAMERA, n / 30, pose)).people] == [1]
    assert world.finds <= 10


def test_each_camera_of_a_rig_looks_at_those_in_its_view_and_searches_no_oftener():
    poses, worlds = {"front": pose_at(height_m=0), "away": pose_at(yaw_deg=180, height_m=0)}, (World(), World())
    rig = Rig(backend=iter(worlds).__next__, cameras={name: {"camera_to_world": pose} for name, pose in poses.items()})
    for n in range(40):
        for world, name, people in zip(worlds, poses, ([standing(n / 30 - 1)], []), strict=True):
            world.people, world.coats = people, ()
            result = rig.track({name: Frame(BLANK, CAMERA, n / 30 + 0.01 * (name == "away"))})
            assert [person.id for person in result.people] == [1]
    assert max(world.finds for world in worlds) <= 10 and not worlds[1].looks


def test_a_whole_frame_model_kept_to_boxes_finds_newcomers_and_follows_them_as_one_that_reads_everything():
    backend, frames = open_backend(load_model("forest"), "cpu"), list(islice(open_source("demo"), 40))
    empty = np.maximum.reduce([frame.depth for frame in open_source("demo")])
    depths, aimer, errors_m = [empty] * 21 + [frame.depth for frame in frames], aimer_for(backend), []
    for n, depth_mm in enumerate(depths):
        frame = Frame(depth_mm, frames[0].camera)
        got, want = aimer.detect(frame, np.zeros(1, TRACK), 1 / 30, Outlook()), backend.detect(frame)
        if n > 24:
            sure_m = want.positions_m[want.confidences > 0.8]
            errors_m += [np.linalg.norm(got.positions_m - one_m, axis=2).min(axis=0) for one_m in sure_m]
    assert len(errors_m) > 50 and np.mean(np.less(errors_m, 0.01)) > 0.99


def test_a_still_rooms_furniture_is_looked_at_one_piece_a_frame_and_ever_more_seldom():
    world, coats, looks = World(), [standing(x_m) for x_m in (-1, 0, 1)], []
    for _ in range(900):
        world.show(coats=coats)
        looks.append(len(world.looks))
    assert max(np.diff(looks[60:])) == 1 and 3 <= looks[-1] - looks[-390] <= 6


def test_someone_who_is_followed_gets_one_look_a_frame_through_every_search():
    world = World()
    assert all(world.show(standing()) == [1] for _ in range(200))
    assert world.finds > 3 and len(world.looks) == 200
