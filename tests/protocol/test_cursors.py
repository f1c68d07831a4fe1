"""Cursors and silhouettes."""

from dataclasses import replace

import numpy as np
import pytest
from support.hands import seen, shown
from support.models import SCHEMAS
from support.puppets import ARMS_DOWN, J, standing
from support.results import person, result, rigid

from bodyforest import InputError
from bodyforest_protocol.cursors import Cursors

ARM_M = 0.507


def pointing(right_m=0.0, down_m=0.0, forward_m=0.4, size=1.0, pose=None):
    """Someone who faces the camera, with their right hand this far from its shoulder and their left arm down."""
    one = person(turns=ARMS_DOWN, size=size)
    positions = one.positions.astype(float)
    up = positions[J["neck"]] - positions[J["pelvis"]]
    up /= np.linalg.norm(up)
    to_hand = size * (right_m * np.array([-1, 0, 0]) - down_m * up + forward_m * np.cross((1, 0, 0), up))
    aside = np.cross(to_hand, (0.3, 0.5, 0.8))
    bent = aside / np.linalg.norm(aside) * np.sqrt(max((size * ARM_M) ** 2 - to_hand @ to_hand, 0)) / 2
    positions[J["right_elbow"]] = positions[J["right_shoulder"]] + to_hand / 2 + bent
    positions[[J["right_wrist"], J["right_hand"]]] = positions[J["right_shoulder"]] + to_hand
    pose = np.eye(4) if pose is None else pose
    return replace(one, positions=(positions @ pose[:3, :3].T + pose[:3, 3]).astype(np.float32))


def right_cursors(people, fps=30):
    cursors = Cursors()
    return [cursors.update(result(one, timestamp=n / fps))[1] for n, one in enumerate(people)]


@pytest.mark.parametrize("size", [0.6, 1.1])
@pytest.mark.parametrize("pose", [None, rigid((20, 170, 0), (1, 2, 3)), rigid((0, 0, 90))])
def test_the_box_is_the_persons_own_whatever_their_size_and_place(size, pose):
    for offsets, expected in (((0, 0, 0.5), (0.5, 0.5, 0.99)), ((0.2, -0.114, 0.25), (0.89, 0.25, 0.49))):
        left, right = Cursors().update(result(pointing(*offsets, size=size, pose=pose)))
        assert (right.x, right.y, right.reach) == pytest.approx(expected, abs=0.01)
        assert (right.side, right.active, left.side, left.active, left.y) == ("right", True, "left", False, 1)


def test_a_cursor_stays_while_its_owner_walks():
    cursors = right_cursors([pointing(pose=rigid((0, 0, 0), (n / 20, 0, -n / 30))) for n in range(30)])
    assert np.ptp([(one.x, one.y, one.reach) for one in cursors], axis=0).max() < 1e-3


@pytest.mark.parametrize("fps", [15, 30, 90])
def test_a_cursor_is_steady_at_rest_and_keeps_up_with_a_sweep(fps):
    rng, still = np.random.default_rng(0), pointing()
    noisy = [replace(still, positions=still.positions + rng.normal(0, 0.005, (20, 3))) for _ in range(2 * fps)]
    unsmoothed = [right_cursors([one])[0].x for one in noisy]
    assert np.diff([one.x for one in right_cursors(noisy, fps)]).std() < np.diff(unsmoothed).std() / 5

    sweep = [pointing(across_m) for across_m in np.linspace(-0.25, 0.25, fps // 2 + 1)]  # the box in half a second
    lag_s = (right_cursors(sweep[-1:])[0].x - right_cursors(sweep, fps)[-1].x) / 2
    assert 0 <= lag_s < 0.06


def test_a_hand_at_the_lower_edge_does_not_flicker():
    def active(*downs_m):
        people = [pointing(0, down_m, 0.2) for down_m in downs_m for _ in range(60)]
        return [one.active for one in right_cursors(people)[59::60]]

    assert active(0.45, 0.29, 0.2, 0.29, 0.45) == [False, False, True, True, False]


@pytest.mark.parametrize("change", [{"stream_id": "other", "timestamp": 1.03}, {"timestamp": 3.0}, {"timestamp": 0.0}])
def test_a_new_stream_or_a_jump_in_time_starts_afresh(change):
    cursors = Cursors()
    cursors.update(result(pointing(-0.2), timestamp=1.0))
    assert cursors.update(result(pointing(0.2), **change)) == Cursors().update(result(pointing(0.2)))


def test_cursors_have_their_hands_states_and_need_a_body():
    body = standing()
    given = shown(seen("left", body[J["left_wrist"]], person_id=1, state="closed"), body=body)
    assert [one.state for one in Cursors().update(given)] == ["closed", "unknown"]
    assert Cursors().update(replace(given, schema=SCHEMAS["most"])) == ()
    collapsed = result(replace(person(), positions=np.zeros((20, 3), np.float32)))
    assert [one.x for one in Cursors().update(collapsed)] == [0.5, 0.5]


def test_a_silhouette_stays_with_its_id_when_the_maps_numbers_swap():
    first = replace(result(person(7), person(300)), person_map=np.array([[1, 0, 2]], np.uint8))
    second = replace(result(person(300), person(7)), person_map=np.array([[2, 0, 1]], np.uint8))
    for one in (first, second):
        assert [one.silhouette(person_id).tolist() for person_id in (7, 300, 1)] == [
            [[1, 0, 0]],
            [[0, 0, 1]],
            [[0] * 3],
        ]
    with pytest.raises(InputError, match="maps"):
        replace(first, person_map=np.zeros((0, 0), np.uint8)).silhouette(7)
