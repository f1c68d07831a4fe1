import numpy as np
import pytest
from support.puppets import ARMS_DOWN, J, PuppetTracker, posed, standing


def follow(bodies, noise_m=0.0, **settings):
    puppets, random = PuppetTracker(**settings), np.random.default_rng(0)
    return np.array([puppets.show(body + random.normal(0, noise_m, (20, 3))).people[0].positions for body in bodies])


def jitter_mm(positions):
    return 1e3 * np.median(np.linalg.norm(np.diff(positions, 2, axis=0), axis=2))


def test_still_joints_are_still_and_more_smoothing_is_stiller():
    jitters = [jitter_mm(follow([standing()] * 150, 0.0055, smoothing=s)[30:]) for s in (0, 0.25, 0.5, 1)]
    assert jitters[0] > 15
    assert jitters[2] < 4
    assert jitters == sorted(jitters, reverse=True)


def test_a_noisier_camera_is_smoothed_as_well():
    assert jitter_mm(follow([standing()] * 150, 0.02)[45:]) < 8


def test_no_smoothing_follows_every_move_at_once():
    bodies = [standing(x) for x in np.random.default_rng(0).uniform(-0.1, 0.1, 40)]
    np.testing.assert_allclose(follow(bodies, smoothing=0), bodies, atol=1e-5)


@pytest.mark.parametrize("fps", [15, 30, 60])
def test_a_punch_from_rest_lags_by_under_a_frame_at_thirty_a_second(fps):
    progress = np.clip((np.arange(2 * fps) / fps - 1) / 0.5, 0, 1)
    angles = 75 - 90 * (1 - np.cos(np.pi * progress)) * 0.6
    bodies = np.array([posed(turns=ARMS_DOWN | {"left_shoulder": (0, 0, angle)})[0] for angle in angles])
    hand, found = bodies[:, J["left_hand"]], follow(bodies, 0.0055, fps=fps)[:, J["left_hand"]]
    speeds = np.linalg.norm(np.gradient(hand, 1 / fps, axis=0), axis=1)
    fast = speeds > 2.7
    assert fast.any()
    assert (np.linalg.norm(found - hand, axis=1)[fast] / speeds[fast]).max() < 1 / 30
    assert np.linalg.norm(found - hand, axis=1).max() < 0.1


def test_smoothing_goes_by_timestamps_so_dropped_frames_leave_no_mark():
    puppets, times = PuppetTracker(), np.cumsum(np.random.default_rng(0).choice([1, 1, 2, 4], 40)) / 30
    errors = [np.abs(puppets.show(standing(t), timestamp=t).people[0].positions - standing(t)).max() for t in times]
    assert max(errors[8:]) < 0.02


def test_a_single_stray_measurement_barely_shows_and_a_lasting_one_is_followed():
    bodies = np.array([standing()] * 90)
    raised = posed(turns=ARMS_DOWN | {"left_elbow": (0, 90, 0)})[0]
    bodies[30] = bodies[60:] = raised
    hand = follow(bodies, 0.004)[:, J["left_hand"]]
    assert np.linalg.norm(hand[30:45] - standing()[J["left_hand"]], axis=1).max() < 0.1
    assert np.linalg.norm(hand[66:] - raised[J["left_hand"]], axis=1).max() < 0.1


def test_confidence_falls_where_the_result_has_left_the_measurement():
    puppets, stray = PuppetTracker(), standing()
    stray[J["left_hand"]] += 0.4
    assert puppets.hold(1, standing())[-1].people[0].confidences == pytest.approx(0.9, abs=0.03)
    assert puppets.show(stray).people[0].joints["left_hand"].confidence < 0.7
