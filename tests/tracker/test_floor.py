import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.puppets import ARMS_DOWN, PuppetTracker, box_room, posed, standing

from bodyforest import Camera

TABLE = ((-1.2, -0.75, 0.6), (1.2, -0.7, 2.6))
ANY_WAY_UP = [(1.2, 10, 90), (1.2, 0, -90), (1.6, 20, 180), (2.0, 35, 135), (2.8, 70, 0), (2.8, 80, -60), (2.9, 90, 0)]


def turn(tilt_deg, roll_deg):
    """From the camera's axes to those of `box_room`."""
    return Rotation.from_euler("zx", (roll_deg, -tilt_deg), degrees=True)


def seen_from(joints_m, height_m, tilt_deg=0, roll_deg=0, ahead_m=0):
    """Joints in `box_room`, as its camera has them."""
    return turn(tilt_deg, roll_deg).inv().apply(joints_m - (0, -height_m, ahead_m))


def on_floor(joints_m):
    return joints_m - (0, joints_m[:, 1].max() + 0.03, 0)


def lying(z_m, height_m=0.0):
    """On their back, with the feet at `z_m` and the head towards the camera."""
    joints_m = Rotation.from_euler("x", 90, degrees=True).apply(standing(z=0, heading_deg=180))
    return joints_m + np.array([0, -height_m - 0.12, z_m - joints_m[:, 2].max()])


def assert_plane(floor, height_m, tilt_deg, roll_deg):
    assert floor.camera_height_m == pytest.approx(height_m, abs=0.02)
    np.testing.assert_allclose(floor.normal, turn(tilt_deg, roll_deg).inv().apply((0, -1, 0)), atol=0.017)


def assert_floor(floor, height_m, tilt_deg, roll_deg=0):
    assert floor.camera_height_m == pytest.approx(height_m, abs=0.02)
    assert (floor.camera_tilt_deg, floor.camera_roll_deg) == pytest.approx((tilt_deg, roll_deg), abs=1)


@pytest.mark.parametrize("mounting", [(0.3, -10, 0), (1.0, 0, 5), (1.5, 20, -15), (2.6, 45, 3)])
def test_the_floor_is_found_in_the_first_frame(mounting):
    floor = PuppetTracker().show(depth=box_room(*mounting)).floor
    assert_floor(floor, *mounting)
    assert floor.height_m == floor.camera_height_m
    assert np.linalg.norm(floor.normal) == pytest.approx(1)


def test_a_table_that_fills_most_of_the_view_is_not_the_floor():
    assert_floor(PuppetTracker().show(depth=box_room(1.6, 30, boxes=[TABLE])).floor, 1.6, 30)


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
    assert all(result.floor is None for result in PuppetTracker().hold(1, depth=depth))


def test_a_plane_with_someones_legs_beneath_it_is_not_the_floor():
    depth = box_room(0.5)
    assert PuppetTracker().show(depth=depth).floor is not None
    assert PuppetTracker().show(standing(), depth=depth).floor is None


def test_the_floor_follows_a_robot_that_drives_nods_and_rises():
    puppets = PuppetTracker()
    for i in range(60):
        mounting = (0.8 + i / 150, 10 + 8 * np.sin(i / 6), 3 * np.sin(i / 4))
        assert_floor(puppets.show(depth=box_room(*mounting, ahead_m=i / 40, seed=i)).floor, *mounting)


def test_a_still_camera_keeps_a_hidden_floor_for_a_while_and_a_moving_one_does_not():
    hidden = box_room(1.0)
    hidden[70:] = 0
    still, moving = PuppetTracker(), PuppetTracker()
    for puppets in (still, moving):
        puppets.hold(2, depth=box_room(1.0))
    assert_floor(still.hold(2, depth=hidden)[-1].floor, 1.0, 0)
    assert still.hold(10, depth=hidden)[-1].floor is None
    assert [moving.show(depth=box_room(1.0, ahead_m=5 + i / 60)) for i in range(20)][-1].floor is None


def test_the_floor_is_given_in_the_world_and_the_cameras_own_figures_stay():
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("x", -90 - 20, degrees=True).as_matrix(), (4, 5, 1.0)
    floor = PuppetTracker(camera_to_world=pose).show(depth=box_room(1.5, 20)).floor
    assert_floor(floor, 1.5, 20)
    np.testing.assert_allclose(floor.normal, (0, 0, 1), atol=0.005)
    assert floor.height_m == pytest.approx(0.5, abs=0.03)


def test_the_floor_is_flat_through_a_fisheye_lens():
    camera = Camera(128, 128, 55.0, 55.0, 63.5, 63.5, lens="fisheye", distortion=(0, 0, 0, 0))
    y, x = (np.indices((128, 128)) - 63.5) / 55
    off_axis = np.hypot(x, y)
    down = np.dstack([x, y, off_axis / np.tan(off_axis)]) @ turn(30, 0).inv().apply((0, 1, 0))
    depth_m = np.where(down > 0, 1.4 * off_axis / np.tan(off_axis) / down, 0)
    assert_floor(PuppetTracker().show(depth=depth_m, camera=camera).floor, 1.4, 30)


@pytest.mark.parametrize("roll_deg", [-20, 20])
def test_roll_is_positive_when_the_cameras_right_side_is_lower(roll_deg):
    floor = PuppetTracker().show(depth=box_room(1.2, 10, roll_deg)).floor
    right_m, left_m = (np.dot(floor.normal, (x, 0, 0)) + floor.height_m for x in (0.05, -0.05))
    assert (right_m < left_m) == (floor.camera_roll_deg > 0) == (roll_deg > 0)


@pytest.mark.parametrize("mounting", ANY_WAY_UP)
def test_someone_who_stands_shows_the_floor_at_any_tilt_and_roll(mounting):
    person = on_floor(standing(z=3 * np.cos(np.radians(mounting[1]))))
    floor = PuppetTracker().show(seen_from(person, *mounting), depth=box_room(*mounting)).floor
    assert_plane(floor, *mounting)
    assert floor.camera_tilt_deg == pytest.approx(mounting[1], abs=1)


@pytest.mark.parametrize("mounting", ANY_WAY_UP)
def test_the_floor_that_someone_showed_replaces_a_guess_and_stays_when_they_lie_down_and_leave(mounting):
    puppets, depth = PuppetTracker(), box_room(*mounting)
    puppets.hold(1, depth=depth)
    assert_plane(puppets.hold(1.5, seen_from(on_floor(standing(z=2)), *mounting), depth=depth)[-1].floor, *mounting)
    for result in puppets.hold(1, seen_from(lying(3), *mounting), depth=depth) + puppets.hold(12, depth=depth):
        assert_plane(result.floor, *mounting)


@pytest.mark.parametrize("mounting", ANY_WAY_UP)
@pytest.mark.parametrize("world_x_deg", [-90, 180], ids=["z up", "y up"])
def test_a_world_whose_origin_is_on_the_floor_shows_it_with_nobody_there(mounting, world_x_deg):
    world, pose = Rotation.from_euler("x", world_x_deg, degrees=True), np.eye(4)
    pose[:3, :3], pose[:3, 3] = (world * turn(*mounting[1:])).as_matrix(), world.apply((0.5, -mounting[0], 0))
    floor = PuppetTracker(camera_to_world=pose).show(depth=box_room(*mounting)).floor
    assert (*floor.normal, floor.height_m) == pytest.approx((*world.apply((0, -1, 0)), 0), abs=0.02)


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_rotation_only_chooses_the_axes(rotation):
    person, depth = seen_from(on_floor(standing()), 1.2, 10), box_room(1.2, 10)
    turned = Rotation.from_euler("z", rotation, degrees=True)
    floor = PuppetTracker(rotation=rotation).show(turned.apply(person), depth=depth).floor
    assert (floor.camera_height_m, floor.camera_tilt_deg) == pytest.approx((1.2, 10), rel=0.02)
    np.testing.assert_allclose(turned.inv().apply(floor.normal), turn(10, 0).inv().apply((0, -1, 0)), atol=0.017)


@pytest.mark.parametrize("height_m", [0.0, 0.5], ids=["on the floor", "on a bed"])
def test_someone_who_lies_with_their_feet_at_a_wall_does_not_stand_on_it(height_m):
    depth = box_room(1.5, 25, boxes=[((-0.5, -height_m, 4), (0.5, 0, 6))], ahead_m=2.5)
    for result in PuppetTracker().hold(1, seen_from(lying(5.9, height_m), 1.5, 25, ahead_m=2.5), depth=depth):
        assert_floor(result.floor, 1.5, 25)


def test_someone_before_a_wall_does_not_lie_on_it():
    person = seen_from(on_floor(standing(z=5.8)), 1.3, ahead_m=4.2)
    assert all(result.floor is None for result in PuppetTracker().hold(1, person, depth=box_room(1.3, ahead_m=4.2)))


def test_the_ceiling_of_a_furnished_room_is_not_the_floor_of_a_camera_that_is_upside_down():
    assert (
        PuppetTracker().show(depth=box_room(1.5, 0, 180)).floor is not None
    )  # bare, it is the same room either way up
    assert PuppetTracker().show(depth=box_room(1.5, 0, 180, boxes=[TABLE])).floor is None


@pytest.mark.parametrize("tilt_deg", [10, 25, 40])
@pytest.mark.parametrize(("half_width_m", "length_m"), [(1, 1.5), (2.5, 1.8), (1, 2.2), (0.6, 3)])
def test_a_table_against_a_wall_is_not_the_floor(tilt_deg, half_width_m, length_m):
    table = ((-half_width_m, -0.75, 6 - length_m), (half_width_m, -0.7, 6))
    for result in PuppetTracker().hold(1, depth=box_room(1.35, tilt_deg, boxes=[table], ahead_m=6 - length_m)):
        assert result.floor is None or result.floor.camera_height_m == pytest.approx(1.35, abs=0.03)


@pytest.mark.parametrize("legs_confidence", [0.0, 0.1, 0.9])
@pytest.mark.parametrize("knees_deg", [0, 90], ids=["standing", "seated"])
def test_a_table_as_large_as_a_floor_is_given_up_when_someone_is_behind_it(legs_confidence, knees_deg):
    bends = {
        f"{side}_{joint}": (way * knees_deg, 0, 0)
        for side in ("left", "right")
        for joint, way in (("hip", -1), ("knee", 1))
    }
    person = on_floor(posed((0, 0, 5.7), ARMS_DOWN | bends)[0])
    confidences = np.where(person[:, 1] > -0.52, legs_confidence, 0.9)
    puppets, depth = PuppetTracker(), box_room(1.35, 20, boxes=[((-3, -0.75, 2.5), (3, -0.7, 5.6))], ahead_m=2.5)
    puppets.hold(1, depth=depth)
    results = puppets.hold(1, seen_from(person, 1.35, 20, ahead_m=2.5), confidences=confidences, depth=depth)
    assert all(result.floor is None for result in results[10:])


def test_a_low_camera_near_a_wall_has_a_floor_once_someone_stands_on_it():
    person = seen_from(on_floor(standing(z=5.4)), 0.6, 10, ahead_m=4.1)
    assert_floor(PuppetTracker().show(person, depth=box_room(0.6, 10, ahead_m=4.1)).floor, 0.6, 10)


@pytest.mark.parametrize(
    "cameras",
    [{}, {"camera_height_m": (2.2, 4), "camera_tilt_deg": (55, 85), "distance_m": (0.4, 1.8)}],
    ids=["on walls", "on the ceiling"],
)
def test_furnished_rooms_at_any_roll_mostly_have_their_floor_and_seldom_a_wrong_one(cameras):
    pytest.importorskip("anny")
    from bodyforest_training.synthesis import SceneSettings, Synthesiser

    settings = SceneSettings(people=(1, 3), background_removed_share=0, camera_roll_deg=180, **cameras)
    outcomes = []
    for scene in map(Synthesiser(settings, seed=11).scene, range(60)):
        seen = {"depth": scene.depth_mm, "maps": (scene.parts, scene.person_map), "camera": scene.camera}
        floor = PuppetTracker().show(*scene.joints_m, confidences=np.where(scene.visible, 0.9, 0.3), **seen).floor
        if floor:
            errors = np.subtract((*floor.normal, floor.height_m), (*scene.floor.normal, scene.floor.height_m))
            outcomes.append(abs(errors).max() < 0.1)
            if outcomes[-1] and floor.camera_tilt_deg < 60:
                assert np.cos(np.radians(floor.camera_roll_deg - scene.floor.camera_roll_deg)) > 0.97
    assert outcomes.count(True) >= 36 and outcomes.count(False) <= 4
