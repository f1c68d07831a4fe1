"""A finder with a look: how its back end joins their steps, and the shipped pair on every back end."""

from dataclasses import replace

import numpy as np
import pytest
from support.backends import BACKENDS
from support.models import random_frame, random_look, random_model, random_pair, sure_of_itself

from bodyforest import Tracker, open_source
from bodyforest_kernels.window import Window
from bodyforest_models import Pair, load_model, open_backend
from bodyforest_models.backends import open_with
from bodyforest_models.backends.pair import FIRST_LOOKS, MAX_SAY, PROPOSAL_ODDS
from bodyforest_models.backends.reference import ReferenceBackend
from bodyforest_models.backends.runtime import model_session
from bodyforest_protocol import BODY, Frame, InputError
from bodyforest_protocol.schema import TRUNK


@pytest.fixture(scope="module")
def frame():
    return next(iter(open_source("demo")))


@pytest.fixture
def backend():
    return open_backend(load_model("body"), "cpu")


@pytest.mark.parametrize("name", BACKENDS)
def test_every_back_end_proposes_and_sights_as_the_reference(name):
    pair, frame = random_pair(), random_frame(seed=4)
    ours, reference = BACKENDS[name](pair), open_with(ReferenceBackend, pair)
    got, want = ours.find(frame), reference.find(frame)
    assert len(got) == len(want) > 2
    np.testing.assert_allclose([one.window for one in got], [one.window for one in want], atol=0.002)
    window = want[0].window
    surveys = [one.looker.survey(frame) for one in (ours, reference)]
    for survey in surveys:
        survey.paint(survey.sight([window]))
    got, want = (survey.detections() for survey in surveys)
    assert np.median(np.linalg.norm(got.positions_m - want.positions_m, axis=2)) < 0.002
    assert np.sum(got.parts != want.parts) < 0.02 * np.count_nonzero(want.parts)


@pytest.mark.parametrize("lens", [{}, {"lens": "fisheye", "distortion": (0.05, 0, 0, 0)}], ids=["pinhole", "fisheye"])
@pytest.mark.parametrize("name", BACKENDS)
def test_every_back_end_surveys_as_the_reference(name, lens):
    """More windows than a GPU takes at once: rolled, of several sizes, over the edge, on nothing, and on one place."""
    look, frame = sure_of_itself(random_look()), random_frame(203, 151, seed=7)
    frame, nothing = replace(frame, camera=replace(frame.camera, **lens)), Window((9.0, 0.0, -1.0), (0, 0, 0))
    places = [(30, 20), (100, 75), (101, 75), (200, 145), (150, 40), (60, 120), (120, 110), (30, 20)]
    windows = [nothing]
    for n, (x, y) in enumerate(places):
        anchor_m = np.append(frame.camera.slopes(np.float64([x, y])), 1) * np.median(frame.depth[y - 3 : y, x - 3 : x])
        windows.append(Window.of(anchor_m / 1000, np.array([0.1 * (n % 7) - 0.3, -0.3, 0.1])))
    ours, reference = BACKENDS[name](look).survey(frame), ReferenceBackend(look).survey(frame)
    got, want = ours.sight(windows), reference.sight(windows)
    assert [one is None for one in got] == [one is None for one in want] and want[0] is None
    for survey, sightings in (ours, got), (reference, want):
        survey.paint([one for one in sightings[:3] if one])
        survey.paint([one for one in sightings[3:] if one])
    assert 4 <= len(ours.painted) == len(reference.painted) < sum(one is not None for one in want)
    assert (
        np.median(abs(np.array([one.traits for one in ours.painted]) - [one.traits for one in reference.painted]))
        < 1e-3
    )
    got, want = ours.detections(), reference.detections()
    assert np.median(np.linalg.norm(got.positions_m - want.positions_m, axis=2), axis=1).max() < 0.002
    assert np.sum((got.parts != want.parts) | (got.person_map != want.person_map)) < 0.02 * np.count_nonzero(want.parts)


@pytest.mark.parametrize("name", BACKENDS)
def test_a_frame_with_no_window_has_blank_maps(name):
    found = BACKENDS[name](random_pair()).look(frame := random_frame(), (), ())
    np.testing.assert_equal([found.parts, found.person_map], np.zeros((2, *frame.depth.shape)))
    assert found.positions_m.shape == (0, 20, 3)


def test_proposals_that_are_looked_at_together_give_what_they_give_in_turn(backend, frame, monkeypatch):
    proposals = backend.find(frame) * 2
    want = backend.look(frame, (), proposals)
    monkeypatch.setattr(type(backend.looker.survey(frame)), "breadth", 3)
    np.testing.assert_equal(vars(backend.look(frame, (), proposals)), vars(want))


@pytest.mark.parametrize("name", ["cpu-threads", "cuda", "onnx", "reference"])
def test_the_shipped_pair_sees_the_same_people_on_every_back_end(backend, frame, name):
    body = load_model("body")
    got = (open_with(ReferenceBackend, body) if name == "reference" else BACKENDS[name](body)).detect(frame)
    want = backend.detect(frame)
    assert np.count_nonzero(want.confidences > 0.9) == 2
    assert np.median(np.linalg.norm(got.positions_m - want.positions_m, axis=2)) < 0.005
    assert np.mean(got.person_map != want.person_map) < 0.001


def test_the_exported_graph_ends_at_the_same_people(backend, frame):
    session, camera, want = model_session(load_model("body"), 1), frame.camera, backend.detect(frame)
    inputs = {"depth_mm": frame.depth, "intrinsics": np.float32([camera.fx, camera.fy, camera.cx, camera.cy])}
    confidences, joints_m, joint_confidences = session.run(None, inputs)
    sure = want.confidences >= 0.5
    np.testing.assert_allclose(confidences, want.confidences[sure], atol=0.03)
    assert np.median(np.linalg.norm(joints_m - want.positions_m[sure], axis=2)) < 0.01
    assert np.median(abs(joint_confidences - want.joint_confidences[sure])) < 0.02
    for depth_mm in (np.zeros_like(frame.depth), np.full((1, 1), 2000, np.uint16)):
        assert [array.shape for array in session.run(None, inputs | {"depth_mm": depth_mm})] == [
            (0,),
            (0, 20, 3),
            (0, 20),
        ]


def test_two_windows_on_one_person_give_one_person_and_a_window_on_the_wall_none(backend, frame):
    everyone = backend.detect(frame)
    window = Window.on(everyone.positions_m[0], BODY)
    beside = window._replace(anchor_m=tuple(np.add(window.anchor_m, (0.1, -0.05, 0))))
    found = backend.look(frame, [window, beside, window._replace(anchor_m=(0, -1.5, 9))], ())
    assert len(found.confidences) == 1
    assert np.median(np.linalg.norm(found.positions_m[0] - everyone.positions_m[0], axis=1)) < 0.02
    assert np.mean((found.person_map == 1) != (everyone.person_map == 1)) < 0.003


def test_the_finder_has_a_say_in_the_confidence_of_someone_at_a_proposal_and_in_nothing_else(backend, frame):
    proposal, chance = (
        backend.find(frame)[0],
        backend.finder.detect(backend.finder.straightened(frame)[0]).confidences.max(),
    )
    assert proposal.say == pytest.approx(min(np.sqrt(chance / (1 - chance)), MAX_SAY), rel=0.01)
    alone, found = backend.settle(frame, proposal.window, FIRST_LOOKS)[-1], []
    for say in 1 / PROPOSAL_ODDS, 0.01 / PROPOSAL_ODDS:
        found.append(backend.look(frame, (), [proposal._replace(say=say)]))
        np.testing.assert_array_equal(found[-1].joint_confidences[0], alone.confidences[1:])
    even, doubted = (one.confidences[0] for one in found)
    assert even == pytest.approx(alone.confidences[0])
    assert doubted / (1 - doubted) == pytest.approx(0.01 * even / (1 - even), rel=0.01)


@pytest.mark.parametrize(("logit", "say"), [(-200, 1 / MAX_SAY), (0, 1), (np.log(4), 2), (200, MAX_SAY)])
def test_the_finders_say_is_the_root_of_its_odds_within_limits(frame, logit, say):
    pair = load_model("body")
    decoder, judge = pair.finder.decoder, pair.finder.decoder.judge
    judge = replace(judge, output=0 * judge.output, output_bias=np.full_like(judge.output_bias, logit))
    finder = replace(pair.finder, decoder=replace(decoder, judge=judge, min_confidence=0.0))
    says = [one.say for one in open_backend(replace(pair, finder=finder), "cpu").find(frame)]
    assert says and says == pytest.approx([say] * len(says), rel=1e-4)


def test_no_step_depends_on_the_one_before(backend, frame):
    first, proposals = backend.detect(frame), backend.find(frame)
    backend.detect(Frame(frame.depth[::-1, ::2], replace(frame.camera, width=frame.camera.width // 2, cx=100)))
    np.testing.assert_equal(vars(backend.look(frame, (), proposals)), vars(first))


def test_halves_are_refused_where_a_whole_is_needed():
    finder = random_model("cnn", schema=TRUNK)
    with pytest.raises(InputError, match="runs only paired with a finder"):
        Tracker(random_look(), "cpu")
    with pytest.raises(InputError, match="pair it with a finder"):
        open_backend(random_look(), "cpu").detect(random_frame())
    with pytest.raises(InputError, match="a pair is a finder"):
        Pair(random_look(), finder)
