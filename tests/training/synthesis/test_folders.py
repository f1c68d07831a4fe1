import subprocess
import sys
from dataclasses import fields
from itertools import count, islice

import cv2
import numpy as np
import pytest

from bodyforest.sources import open_source
from bodyforest_protocol import InputError
from bodyforest_training.synthesis import SceneFolder, SceneSettings, Synthesiser, generate, write_scenes

SYNTHESISER = Synthesiser(SceneSettings(96, 72, people=(1, 3)), seed=3)


def assert_same(first, second):
    for field in fields(first):
        np.testing.assert_equal(getattr(first, field.name), getattr(second, field.name))


@pytest.fixture
def folder(tmp_path):
    assert list(write_scenes(tmp_path / "scenes", SYNTHESISER, 4)) == [0, 1, 2, 3, 4]
    return tmp_path / "scenes"


def test_workers_give_the_same_scenes_in_order_from_endless_indices():
    for index, scene in enumerate(islice(generate(SYNTHESISER, count(5), workers=2), 20), 5):
        assert_same(scene, SYNTHESISER.scene(index))


def test_a_folder_gives_back_what_was_made(folder):
    scenes = SceneFolder(folder)
    assert (len(scenes), scenes.settings, scenes.describe()) == (4, SYNTHESISER.settings, SYNTHESISER.describe())
    for index in range(4):
        assert_same(scenes.scene(index), SYNTHESISER.scene(index))
    with pytest.raises(InputError, match="no scene 4"):
        scenes.scene(4)


def test_an_interrupted_folder_is_refused_and_then_resumed(tmp_path):
    list(islice(write_scenes(tmp_path, SYNTHESISER, 6), 3))
    with pytest.raises(InputError, match="unfinished"):
        SceneFolder(tmp_path)
    assert list(write_scenes(tmp_path, SYNTHESISER, 6)) == [2, 3, 4, 5, 6]
    assert_same(SceneFolder(tmp_path).scene(5), SYNTHESISER.scene(5))
    assert list(write_scenes(tmp_path, SYNTHESISER, 2)) == [2] and len(SceneFolder(tmp_path)) == 6


@pytest.mark.parametrize(
    ("other", "cause"),
    [(Synthesiser(SYNTHESISER.settings, 4), "seed = 3, not 4"), (Synthesiser(SceneSettings(96, 72), 3), "people")],
)
def test_resuming_with_other_settings_is_refused(folder, other, cause):
    with pytest.raises(InputError, match=cause):
        list(write_scenes(folder, other, 8))


def test_someone_elses_folder_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not a scene folder"):
        list(write_scenes(tmp_path, SYNTHESISER, 1))
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda arrays: arrays.pop("visible"),
        lambda arrays: arrays["person_map"].fill(9),
        lambda arrays: arrays.update(parts=arrays["parts"][1:]),
        lambda arrays: arrays.update(ids=np.array([{}], object)),
        lambda arrays: arrays.update(camera=np.zeros(4)),
    ],
)
def test_a_damaged_scene_is_named(folder, damage):
    path = folder / "0000/0000001.npz"
    with np.load(path) as archive:
        arrays = dict(archive)
    damage(arrays)
    np.savez(path, **arrays)
    with pytest.raises(InputError, match=r"0000001\.npz"):
        SceneFolder(folder).scene(1)


def test_a_truncated_scene_is_named(folder):
    path = folder / "0000/0000001.npz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"0000001\.npz"):
        SceneFolder(folder).scene(1)


def synth(*arguments):
    command = [sys.executable, "-c", "from bodyforest_server.cli import main; main()", "synth", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_command_writes_scenes_and_a_contact_sheet(tmp_path):
    (tmp_path / "small.toml").write_text("[scenes]\nwidth = 96\nheight = 72\npeople = [1, 3]\n")
    done = synth(tmp_path / "out", "--count", 4, "--seed", 3, "--settings", tmp_path / "small.toml")
    assert done.returncode == 0, done.stderr
    assert_same(SceneFolder(tmp_path / "out").scene(3), SYNTHESISER.scene(3))
    assert cv2.imread(str(tmp_path / "out/contact-sheet.png")).shape == (480, 1920, 3)
    refused = synth(tmp_path / "out", "--count", 4)
    assert refused.returncode == 1 and refused.stderr.count("\n") == 1 and "choose another folder" in refused.stderr


def test_the_command_writes_a_clip(tmp_path):
    done = synth(tmp_path / "clip", "--count", 3, "--clip", "gesture", "--people", 2)
    assert done.returncode == 0, done.stderr
    expected = Synthesiser().sequence(0, 3, action="gesture", people=2)
    for frame, scene in zip(open_source(tmp_path / "clip"), expected, strict=True):
        assert np.array_equal(frame.depth, scene.depth_mm)
