import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.puppets import Stage, box_room, standing

TABLE = ((-1.2, -0.75, 0.6), (1.2, -0.7, 2.6))


def assert_floor(floor, height_m, tilt_deg, roll_deg=0):
    assert floor.camera_height_m == pytest.approx(height_m, abs=0.02)
    assert (floor.camera_tilt_deg, floor.camera_roll_deg) == pytest.approx((tilt_deg, roll_deg), abs=1)


@pytest.mark.parametrize("mounting", [(0.3, -10, 0), (1.0, 0, 5), (1.5, 20, -15), (2.6, 45, 3)])
def test_the_floor_is_found_in_the_first_frame(mounting):
    floor = Stage().show(depth=box_room(*mounting)).floor
    assert_floor(floor, *mounting)
    assert floor.height_m == floor.camera_height_m
    assert np.linalg.norm(floor.normal) == pytest.approx(1)


def test_a_table_that_fills_most_of_the_view_is_not_the_floor():
    assert_floor(Stage().show(depth=box_room(1.6, 30, boxes=[TABLE])).floor, 1.6, 30)


@pytest.mark.parametrize(
    "depth",
    [
        box_room(1.2, 5, boxes=[((-3, -0.75, 0), (3, 0, 3.0))], ahead_m=1.0),
        box_room(1.2, 20, ahead_m=5.2),
        box_room(1.2, -20, ahead_m=4),
        box_room(1.2, 35, boxes=[((-3, -0.75, 4), (3, 0, 6))], ahead_m=5.0),
        np.random.default_rng(0).uniform(0.5, 6, (120, 160)),
        np.zeros((120, 160)),
    ],
    ids=["counter", "wall", "wall and ceiling", "desk against a wall", "noise", "nothing"],
)
def test_there_is_no_floor_where_none_is_in_view(depth):
    assert all(result.floor is None for result in Stage().hold(1, depth=depth))


def test_a_plane_with_someones_legs_beneath_it_is_not_the_floor():
    depth = box_room(0.5)
    assert Stage().show(depth=depth).floor is not None
    assert Stage().show(standing(), depth=depth).floor is None


def test_the_floor_follows_a_robot_that_drives_nods_and_rises():
    stage = Stage()
    for i in range(60):
        mounting = (0.8 + i / 150, 10 + 8 * np.sin(i / 6), 3 * np.sin(i / 4))
        assert_floor(stage.show(depth=box_room(*mounting, ahead_m=i / 40, seed=i)).floor, *mounting)


def test_a_still_camera_keeps_a_hidden_floor_for_a_while_and_a_moving_one_does_not():
    hidden = box_room(1.0)
    hidden[70:] = 0
    still, moving = Stage(), Stage()
    for stage in (still, moving):
        stage.hold(2, depth=box_room(1.0))
    assert_floor(still.hold(2, depth=hidden)[-1].floor, 1.0, 0)
    assert still.hold(10, depth=hidden)[-1].floor is None
    assert [moving.show(depth=box_room(1.0, ahead_m=5 + i / 60)) for i in range(20)][-1].floor is None


def test_the_floor_is_given_in_the_world_and_the_cameras_own_figures_stay():
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("x", -90 - 20, degrees=True).as_matrix(), (4, 5, 1.0)
    floor = Stage(camera_to_world=pose).show(depth=box_room(1.5, 20)).floor
    assert_floor(floor, 1.5, 20)
    np.testing.assert_allclose(floor.normal, (0, 0, 1), atol=0.005)
    assert floor.height_m == pytest.approx(0.5, abs=0.03)
