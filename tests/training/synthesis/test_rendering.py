from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bodyforest_protocol import Camera
from bodyforest_protocol.poses import moved
from bodyforest_training.synthesis import SceneSettings, Synthesiser, filters, shapes
from bodyforest_training.synthesis.capture import Noise, capture
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import quaternions
from bodyforest_training.synthesis.photograph import render
from bodyforest_training.synthesis.sensors import Sensor
from bodyforest_training.synthesis.things import Builder
from bodyforest_training.synthesis.view import View


def view_of(width, height, focal_px):
    camera = Camera(width, height, focal_px, focal_px, width / 2 - 0.3, height / 2 + 0.2)
    return View(camera, (width, height), (0.0, 1.0, 0.0), 0.2, 0.1)


def cast_rays(thing, view):
    """Inverse depth by solving each ray against each triangle, whichever way it faces."""
    camera, table = view.camera, shapes.mesh_table()
    row, column = np.indices((camera.height, camera.width)).reshape(2, -1)
    rays = np.c_[(column - camera.cx) / camera.fx, (row - camera.cy) / camera.fy, np.ones(len(row))]
    nearest = np.zeros(len(rays))
    for mesh, frame in zip(thing.meshes, thing.frames, strict=True):
        (first_vertex, first_face), (_, end_face) = table.starts[mesh : mesh + 2]
        corners = moved(table.vertices, view.from_world @ frame)[table.faces[first_face:end_face] + first_vertex]
        shares = rays @ np.linalg.inv(corners)
        nearest = np.maximum(nearest, np.where((shares >= 0).all(axis=2), shares.sum(axis=2), 0).max(axis=0))
    return nearest.reshape(camera.height, camera.width)


@pytest.mark.parametrize("seed", range(4))
def test_the_rasteriser_agrees_with_ray_casting(seed):
    dice, view = Dice(seed), view_of(64, 48, 40)
    builder = Builder(dice)
    builder.box((0, -0.05, 0), (9, 0.1, 9))  # passes behind the camera
    closed = (shapes.BOX, shapes.CYLINDER, shapes.CONE, shapes.BALL, shapes.CUSHION, shapes.LUMP, shapes.DRAPE)
    for mesh in (*closed, shapes.LEAF, shapes.SHEET) * 2:
        at = (dice.spread(2.5), dice.uniform(0, 2), -dice.uniform(1.5, 3))
        builder.add(mesh, at, (dice.uniform(0.3, 1), 0.8, 0.4), (dice.spread(3), dice.spread(3), 0))
    thing = builder.thing()
    np.testing.assert_allclose(render(thing, [], view)[0], cast_rays(thing, view), atol=1e-4)


def board_before_a_wall(view):
    """The right half is a person's chest at 2 m, and the left a wall at 2.6 m."""
    near = np.broadcast_to(
        np.arange(view.camera.width) >= view.camera.width // 2, (view.camera.height, view.camera.width)
    )
    inverse = np.where(near, 1 / 2, 1 / 2.6).astype(np.float32)
    return inverse, np.ones_like(inverse), (near * (256 + 10)).astype(np.uint16)


def test_a_smeared_pixel_belongs_to_the_surface_nearer_in_depth():
    view = view_of(256, 32, 200)
    sensor = Sensor(fatten=0.015, smear=0.015, smear_step=1.0, warp=0.005)
    depth_mm, labels = capture(board_before_a_wall(view), sensor, view, Noise(view, Dice(0)))
    assert ((depth_mm > 2050) & (depth_mm < 2550)).sum() > 100
    assert labels[depth_mm < 2240].all() and not labels[depth_mm > 2360].any()
    assert (labels > 0).sum() > labels.size / 2 + 32


def test_smearing_has_the_same_angle_at_any_resolution():
    def ramp_radians(width, focal_px, sensor):
        view = view_of(width, 16, focal_px)
        depth_mm = capture(board_before_a_wall(view), sensor, view, Noise(view, Dice(0)))[0][8]
        return ((depth_mm > 2060) & (depth_mm < 2540)).sum() / focal_px

    sensor = Sensor(smear=0.02, smear_step=1.0)
    assert ramp_radians(256, 200, sensor) == pytest.approx(ramp_radians(768, 600, sensor), rel=0.15)
    assert ramp_radians(256, 200, replace(sensor, smear_step=0.05)) == 0


def test_a_shadow_is_as_wide_as_the_step_in_disparity():
    inverse = board_before_a_wall(view_of(200, 16, 600))[0]
    hidden = np.flatnonzero(filters.shadows(inverse, 600 * 0.075)[0])
    assert hidden.max() == 99 and len(hidden) == pytest.approx(600 * 0.075 * (1 / 2 - 1 / 2.6), abs=1)
    assert not filters.shadows(inverse, -600 * 0.075).any()


def test_stereo_noise_grows_with_the_square_of_distance():
    view = view_of(256, 192, 200)

    def sigma_mm(distance_m):
        wall = np.full((192, 256), 1 / distance_m, np.float32)
        images = wall, wall, np.zeros(wall.shape, np.uint16)
        return capture(images, Sensor(waves=((0.004, 0.02),)), view, Noise(view, Dice(0)))[0].std()

    assert sigma_mm(2) == pytest.approx(16, rel=0.25) and sigma_mm(4) / sigma_mm(2) == pytest.approx(4, rel=0.05)


def test_quaternions_equal_scipys_for_any_rotation_and_for_half_turns():
    turns = Rotation.concatenate(
        [Rotation.from_quat(np.random.default_rng(0).normal(size=(300, 4))), Rotation.from_quat(np.eye(4))]
    )
    np.testing.assert_allclose(quaternions(turns.as_matrix()), turns.as_quat(canonical=True), atol=1e-12)


def test_background_removal_sometimes_keeps_a_seat_and_never_labels_it():
    settings = SceneSettings(
        160, 120, people=(1, 1), postures=("seated",), background_removed_share=1, distance_m=(2, 3)
    )
    scenes = [Synthesiser(settings).scene(index) for index in range(40)]
    extra = np.array([((scene.depth_mm > 0) & (scene.parts == 0)).sum() / (scene.parts > 0).sum() for scene in scenes])
    assert 0.15 < np.mean(extra > 0.1) < 0.6
