"""Where a HandTracker looks and what it reports, with a stand-in for the two models."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from support.puppets import standing, with_boards

from bodyforest import Camera, Frame
from bodyforest.hands import HandTracker
from bodyforest_kernels.window import Window
from bodyforest_models.backends.pair import MAX_SAY, PairBackend, Proposal
from bodyforest_models.backends.survey import Sighting
from bodyforest_protocol import BODY, JOINTS, InputError
from bodyforest_protocol.hand import HAND, HAND_JOINTS

CAMERA = Camera(640, 480, 500, 500, 319.5, 239.5)
BLANK = np.zeros((CAMERA.height, CAMERA.width), np.uint16)
STEP_S = 1 / 30
#: An upright hand with its middle knuckle at the origin.
SHAPE_M = np.array([(0, 0.095, 0), *((0.02 * (digit - 2), -0.03 * n, 0) for digit in range(5) for n in range(4))])


def hand(at_m, label="left_open", confidence=0.98, joints=0.8, proposed=1.0):
    """`label` may also be several, which then share its area. `proposed` is the finder's say, or 0."""
    traits = np.zeros(3 * len(HAND_JOINTS) + len(HAND.labels), np.float32)
    traits[[3 * len(HAND_JOINTS) + HAND.labels.index(one) for one in label.split()]] = 0.4
    confidences = np.float32([confidence, *[joints] * len(HAND_JOINTS)])
    return SimpleNamespace(sighting=Sighting(np.float32(SHAPE_M + at_m), confidences, None, traits), proposed=proposed)


def at_resolution(px_a_metre):
    return 0, 0, CAMERA.fx / px_a_metre


class World(PairBackend):
    """A look sees the nearest hand within 10 cm of its anchor."""

    def __init__(self, schema=HAND, **settings):
        super().__init__(
            None, SimpleNamespace(name="stand-in", model=SimpleNamespace(schema=schema), survey=self.survey)
        )
        self.tracker, self.finds, self.looks = HandTracker(self, **settings), 0, 0

    def find(self, frame):
        self.finds += 1
        shapes = [(one.sighting.positions_m, one.proposed) for one in self.hands if one.proposed]
        return [
            Proposal(Window.on(one, HAND), np.flatnonzero(with_boards(BLANK, [one], CAMERA)), say)
            for one, say in shapes
        ]

    def survey(self, frame):
        return SimpleNamespace(sight=lambda windows: [self.sight(frame, window) for window in windows])

    def sight(self, frame, window):
        self.looks += 1
        near = {math.dist(one.sighting.positions_m[HAND.anchor], window.anchor_m): one for one in self.hands}
        return near[min(near)].sighting if near and min(near) < 0.1 else None

    def show(self, *hands, people=None, elapsed_s=STEP_S):
        self.hands = hands
        depth_mm = with_boards(BLANK, [one.sighting.positions_m for one in hands], CAMERA)
        return self.tracker.track(Frame(depth_mm, CAMERA), people or {}, elapsed_s)


def hands_of(body, **traits):
    return [hand(body[JOINTS.index(f"{side}_hand")], proposed=0, **traits) for side in ("left", "right")]


def test_a_hand_with_no_body_is_found_at_first_sight():
    (seen,) = World().show(shown := hand((0.1, 0, 0.5), "right_pointing"))
    assert (seen.side, seen.state, seen.person_id, seen.has_fingers) == ("right", "pointing", None, True)
    assert np.array_equal(seen.positions_m, shown.sighting.positions_m)


def test_a_hand_that_the_finder_has_upside_down_is_found():
    class Muddled(World):
        def find(self, frame):
            return [one._replace(window=Window(one.window.anchor_m, (0, 0.03, 0))) for one in super().find(frame)]

        def sight(self, frame, window):
            return super().sight(frame, window) if window.axis_m[1] < -0.08 else None

    assert len(Muddled().show(hand((0, 0, 0.6)))) == 1


def test_hands_that_the_finder_misses_come_from_wrists_and_take_their_sides():
    bodies = {4: np.float32(standing(-0.8, 2)), 9: np.float32(standing(0.8, 2))}
    seen = World().show(*hands_of(bodies[4]), *hands_of(bodies[9]), people=bodies)
    assert sorted((one.person_id, one.side) for one in seen) == [(4, "left"), (4, "right"), (9, "left"), (9, "right")]
    for one in seen:
        assert math.dist(one.positions_m[HAND.anchor], bodies[one.person_id][JOINTS.index(f"{one.side}_hand")]) < 1e-3


def test_a_doubtful_hand_is_reported_only_beside_a_wrist():
    body = np.float32(standing(0, 2))
    doubtful = hand(body[JOINTS.index("left_hand")], confidence=0.2)
    assert not World().show(doubtful)
    assert [one.person_id for one in World().show(doubtful, people={1: body})] == [1]


@pytest.mark.parametrize(("confidence", "say", "count"), [(0.85, 1, 0), (0.85, 2, 1), (0.92, 1, 1), (0.92, 0.5, 0)])
def test_the_finder_has_a_say_at_first_sight(confidence, say, count):
    assert len(World().show(hand((0, 0, 0.5), confidence=confidence, proposed=say))) == count


@pytest.mark.parametrize("confidence", [0.5, 0.55, 0.6, 0.65, 0.7])
def test_a_hand_that_only_the_finder_is_sure_of_does_not_flicker(confidence):
    world, shown = World(), hand((0, 0, 0.5), confidence=confidence, proposed=MAX_SAY)
    assert len({len(world.show(shown)) for _ in range(20)}) == 1


def test_a_state_is_preferred_to_as_many_votes_for_none():
    assert World().show(hand((0, 0, 0.5), "left_pointing left_unknown"))[0].state == "pointing"
    assert World().show(hand((0, 0, 0.5), "left_unknown"))[0].state == "unknown"


def test_a_hand_that_two_wrists_and_the_finder_point_at_is_reported_once():
    body = np.float32(standing(0, 2))
    body[JOINTS.index("right_hand")] = body[JOINTS.index("left_hand")]
    (seen,) = World().show(hand(body[JOINTS.index("left_hand")], "right_closed"), people={1: body})
    assert (seen.person_id, seen.side) == (1, "right")


def test_a_followed_hand_costs_one_look_a_frame_and_the_finder_runs_now_and_then():
    world = World()
    assert all(len(world.show(hand((0.01 * frame, 0, 0.6)))) == 1 for frame in range(60))
    assert world.looks == 61 and 6 <= world.finds <= 9


def test_clutter_and_hidden_hands_are_not_looked_at_in_every_frame():
    world, people = World(), {1: np.float32(standing(0, 2))}
    assert not any(world.show(hand((1, 0, 1), confidence=0.01), people=people) for _ in range(60))
    assert world.looks < 45


def test_a_hand_that_leaves_is_dropped_and_one_that_jumps_is_found_at_once():
    world = World()
    world.show(hand((0, 0, 0.6)))
    (seen,) = world.show(hand((0.4, 0, 0.6)))
    assert seen.positions_m[HAND.anchor, 0] == pytest.approx(0.4) and not world.show()


@pytest.mark.parametrize("elapsed_s", [0, -math.inf, 1.0])
def test_frames_far_apart_have_nothing_in_common(elapsed_s):
    world = World()
    world.show(hand((0, 0, 0.6)))
    assert [one.state for one in world.show(hand((0.004, 0, 0.6), "left_closed"), elapsed_s=elapsed_s)] == ["closed"]


def test_less_is_told_of_a_hand_the_fewer_pixels_it_has():
    seen = [World().show(hand(at_resolution(px_a_metre)))[0] for px_a_metre in (500, 160, 115, 70)]
    assert [np.count_nonzero(one.joint_confidences) for one in seen] == [21, 6, 2, 2]
    assert [one.has_fingers for one in seen] == [True, False, False, False]
    assert [one.state for one in seen] == ["open", "open", "open", "unknown"]


def test_doubtful_fingers_and_a_split_vote_are_not_reported_however_near():
    (seen,) = World().show(hand(at_resolution(800), "left_open left_closed left_pointing", joints=0.1))
    assert (seen.has_fingers, seen.state) == (False, "unknown")


def test_smoothing_steadies_a_still_hand_and_does_not_hold_back_a_quick_one():
    def errors_m(path_m, noise_m, smoothing):
        world, rng = World(smoothing=smoothing), np.random.default_rng(0)
        seen = [world.show(hand(at_m + rng.normal(0, noise_m, 3)))[0].positions_m[HAND.anchor] for at_m in path_m]
        return np.linalg.norm(seen - path_m, axis=1).mean()

    still_m, quick_m = np.tile([0, 0, 0.6], (90, 1)), np.linspace((-0.5, 0, 1), (0.5, 0, 1), 30)
    assert errors_m(still_m, 0.002, 0.5) < 0.6 * errors_m(still_m, 0.002, 0)
    assert errors_m(quick_m, 0, 0.5) < 0.001


def test_a_pair_for_bodies_is_refused():
    with pytest.raises(InputError, match="a hand's joints"):
        World(BODY)
