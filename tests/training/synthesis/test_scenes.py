import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bodyforest_protocol import JOINTS, PARTS, InputError
from bodyforest_training.synthesis import TAGS, SceneSettings, Synthesiser

TRAINING = SceneSettings(width=256, height=192, focal_px=200)
PORTRAIT = SceneSettings(
    people=(1, 1),
    child_share=0,
    distance_m=(2.5, 3),
    postures=("upright",),
    camera_height_m=(1, 1.5),
    background_removed_share=0,
    clutter=0,
    sensors=("ideal",),
)


def make(settings, count, seed=0):
    synthesiser = Synthesiser(settings, seed)
    return [synthesiser.scene(index) for index in range(count)]


def points_m(scene):
    camera, z = scene.camera, scene.depth_mm / 1000
    row, column = np.indices(z.shape)
    return np.dstack([(column - camera.cx) / camera.fx * z, (row - camera.cy) / camera.fy * z, z])


def joint(scene, name):
    return scene.joints_m[0, JOINTS.index(name)]


@pytest.fixture(scope="module")
def scenes():
    return make(TRAINING, 500)


@pytest.fixture(scope="module")
def portraits():
    return make(PORTRAIT, 80)


def test_a_scene_depends_only_on_seed_and_index(scenes):
    again = pickle.loads(pickle.dumps(Synthesiser(TRAINING, 0)))
    for index in (41, 3):
        assert np.array_equal(again.scene(index).depth_mm, scenes[index].depth_mm)
        assert np.array_equal(again.scene(index).joints_m, scenes[index].joints_m)
    assert not np.array_equal(Synthesiser(TRAINING, 1).scene(3).depth_mm, scenes[3].depth_mm)


def test_maps_and_rows_agree(scenes):
    for scene in scenes:
        people = len(scene.ids)
        assert (scene.depth_mm.dtype, scene.parts.dtype, scene.person_map.dtype) == (np.uint16, np.uint8, np.uint8)
        assert scene.joints_m.shape == (people, 20, 3) and scene.tags.shape == (people, len(TAGS))
        assert np.array_equal(scene.parts > 0, scene.person_map > 0)
        assert not scene.parts[scene.depth_mm == 0].any()
        assert set(np.unique(scene.person_map)) - {0} == set(range(1, people + 1))
        assert scene.camera.fx == 200


def test_the_mix_is_as_documented(scenes):
    assert np.mean([scene.sensor == "stereo" for scene in scenes]) == pytest.approx(0.45, abs=0.07)
    assert np.mean([scene.background_removed for scene in scenes]) == pytest.approx(0.12, abs=0.05)
    assert np.mean([len(scene.ids) == 0 for scene in scenes]) == pytest.approx(0.13, abs=0.05)
    assert {len(scene.ids) for scene in scenes} == set(range(7))
    assert np.concatenate([scene.tags for scene in scenes]).mean(axis=0).min() > 0.02
    assert set(np.unique([scene.parts for scene in scenes])) == set(range(len(PARTS)))


@pytest.mark.parametrize("sensor", ["stereo", "structured_light", "time_of_flight"])
def test_labelled_pixels_lie_on_their_person_after_the_sensor(scenes, sensor):
    gaps_m = [
        np.linalg.norm(points_m(scene)[scene.person_map == row + 1][::7, None] - joints, axis=2).min(axis=1)
        for scene in scenes
        if scene.sensor == sensor
        for row, joints in enumerate(scene.joints_m)
    ]
    assert np.mean(np.concatenate(gaps_m) < 0.4) > 0.99


@pytest.mark.parametrize("name", ["shoulder", "elbow", "wrist", "hand", "knee", "ankle", "foot"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_part_is_centred_on_its_joint(portraits, side, name):
    errors_m = []
    for scene in portraits:
        patch = points_m(scene)[scene.parts == PARTS.index(f"{side}_{name}")]
        if len(patch) > 8:
            errors_m.append(np.linalg.norm((patch.mean(axis=0) - joint(scene, f"{side}_{name}"))[:2]))
    assert len(errors_m) > 25 and np.median(errors_m) < 0.045


def test_the_floor_is_where_the_depth_shows_it(portraits):
    for scene in portraits:
        heights_m = points_m(scene) @ scene.floor.normal + scene.floor.height_m
        assert heights_m.min() > -0.002
    assert np.mean([(abs(points_m(s) @ s.floor.normal + s.floor.height_m) < 0.002).mean() for s in portraits]) > 0.1


def test_left_is_the_persons_own():
    for scene in make(replace(PORTRAIT, facing_deg=0), 10):
        assert joint(scene, "left_hip")[0] > joint(scene, "right_hip")[0]
        assert not scene.tagged("backs").any()


def test_orientations_turn_a_t_pose_facing_the_camera_onto_the_limbs(portraits):
    bones = {
        ("left_shoulder", "left_elbow"): (1, 0, 0),
        ("right_elbow", "right_wrist"): (-1, 0, 0),
        ("left_hip", "left_knee"): (0, 1, 0),
        ("right_knee", "right_ankle"): (0, 1, 0),
        ("pelvis", "left_hip"): (1, 0, 0),
    }
    for scene in portraits:
        for (start, end), at_rest in bones.items():
            limb = joint(scene, end) - joint(scene, start)
            turned = Rotation.from_quat(scene.orientations[0, JOINTS.index(start)]).apply(at_rest)
            assert turned @ limb / np.linalg.norm(limb) > 0.999


def test_adults_have_human_proportions(portraits):
    expected_m = {
        ("left_shoulder", "right_shoulder"): 0.35,
        ("left_shoulder", "left_elbow"): 0.28,
        ("left_elbow", "left_wrist"): 0.25,
        ("left_hip", "right_hip"): 0.18,
        ("left_hip", "left_knee"): 0.41,
        ("left_knee", "left_ankle"): 0.41,
    }
    lengths_m = [[np.linalg.norm(joint(scene, b) - joint(scene, a)) for a, b in expected_m] for scene in portraits]
    medians_m = np.median(lengths_m, axis=0)
    size = medians_m.sum() / sum(expected_m.values())  # the tall are drawn more often than they occur
    assert size == pytest.approx(1, rel=0.08)
    assert medians_m / size == pytest.approx(list(expected_m.values()), rel=0.08)


def test_visible_joints_are_in_view_and_their_person_is_there(scenes):
    hidden = 0
    for scene in scenes:
        for row, (joints, visible) in enumerate(zip(scene.joints_m, scene.visible, strict=True)):
            pixels = scene.camera.project(joints[visible])
            assert ((pixels >= -0.5) & (pixels <= (255.5, 191.5))).all()
            own = points_m(scene)[scene.person_map == row + 1]
            assert all(np.linalg.norm(own - place, axis=1).min() < 0.55 for place in joints[visible])
            hidden += (~visible).sum()
    assert hidden > 1000


def test_the_kinect_papers_setting():
    settings = SceneSettings(people=(1, 1), background_removed_share=1, facing_deg=120, sensors=("ideal",))
    for scene in make(settings, 30):
        assert len(scene.ids) == 1 and np.array_equal(scene.depth_mm > 0, scene.person_map > 0)


def test_a_fixed_mounting_is_kept():
    settings = SceneSettings(camera_height_m=(2.5, 2.5), camera_tilt_deg=(30, 30), camera_roll_deg=0)
    for scene in make(settings, 5):
        assert scene.floor.normal == pytest.approx((0, -np.cos(np.pi / 6), -0.5))
        assert (scene.floor.camera_height_m, scene.floor.camera_tilt_deg) == pytest.approx((2.5, 30))


def test_nothing_is_read_outside_a_narrow_field_of_view():
    for scene in make(replace(TRAINING, field_of_view_deg=(55, 55)), 10):
        columns = np.flatnonzero(scene.depth_mm.any(axis=0))
        assert (abs(columns - scene.camera.cx) <= 200 * np.tan(np.radians(27.5)) + 1e-3).all()


@pytest.mark.parametrize("size", [(16, 16), (848, 480), (240, 320), (600, 16)])
def test_any_image_size_works(size):
    for scene in make(SceneSettings(*size), 12):
        assert scene.frame.depth.shape == size[::-1]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"peple": [1, 2]}, "unknown scene setting 'peple'"),
        ({"people": [3, 1]}, "people must be a pair"),
        ({"people": [0, 11]}, "from 0 to 10"),
        ({"width": 320.5}, "whole number"),
        ({"width": 4096}, "2048"),
        ({"empty_share": float("nan")}, "empty_share"),
        ({"sensors": "stereo"}, "must list some of"),
        ({"focal_px": 12}, "off axis"),
    ],
)
def test_bad_settings_are_named(table, cause):
    with pytest.raises(InputError, match=cause):
        SceneSettings.from_dict(table)


def test_settings_survive_a_table():
    assert SceneSettings.from_dict(PORTRAIT.to_dict()) == PORTRAIT


def run_without_training_packages(cache=None):
    code = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(name, *rest):\n"
        "        if name in ('anny', 'torch', 'pybvh'): raise ModuleNotFoundError(name=name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "from bodyforest_training.synthesis import Synthesiser\n"
        "print(Synthesiser().scene(0).depth_mm.sum())"
    )
    environment = os.environ | ({"BODYFOREST_CACHE": str(cache)} if cache else {})
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_the_cache_stands_in_for_anny_and_torch(tmp_path):
    expected = Synthesiser().scene(0).depth_mm.sum()
    assert run_without_training_packages().stdout == f"{expected}\n"
    assert "holds no bodies, and making them needs anny" in run_without_training_packages(tmp_path).stderr
