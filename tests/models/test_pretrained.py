"""The shipped models, on synthetic scenes that none was trained on."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest

from bodyforest import Tracker, open_source
from bodyforest_kernels.structures import ChannelLeaves
from bodyforest_models import KINDS, load_model, open_backend
from bodyforest_models.file import model_path
from bodyforest_models.names import MODEL_NAMES
from bodyforest_training.evaluation import FIRST_SCENE, score
from bodyforest_training.synthesis import SceneSettings, Synthesiser

PLAIN = SceneSettings(
    people=(1, 2),
    empty_share=0,
    facing_deg=45,
    postures=("upright",),
    distance_m=(2, 3.5),
    clutter=0.5,
    contact_share=0,
)


@pytest.fixture(scope="module")
def scenes():
    return list(map(Synthesiser(PLAIN).scene, range(FIRST_SCENE, FIRST_SCENE + 40)))


def bodyforest(*arguments):
    return subprocess.check_output([sys.executable, "-m", "bodyforest_server", *arguments], text=True)


def test_the_files_keep_to_their_sizes():
    sizes = {name: model_path(name).stat().st_size for name in MODEL_NAMES if name != "default"}
    assert sizes["forest"] <= 8e6 and sum(sizes[kind] for kind in KINDS) <= 25e6 and sum(sizes.values()) <= 35e6


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_finds_people_who_face_it(scenes, kind):
    overall = score(Tracker(kind, "cpu"), scenes)["overall"]
    assert load_model(kind).kind == kind
    found, within = (0.8, 0.8) if load_model(kind).backbone else (0.65, 0.5)
    assert overall["found"] > found and overall["within_10cm"] > within


#: Scene settings, and the share of joints that `body` must place there.
HARD = {
    "any roll": ({"any_roll_share": 1}, 0.8),
    "a ceiling camera": ({"ceiling_share": 1}, 0.72),
    "lying": ({"postures": ("lying",)}, 0.44),
    "far": ({"distance_m": (7, 8.5)}, 0.45),
}


@pytest.mark.parametrize("hardship", HARD)
def test_body_keeps_to_its_floors_in_hard_scenes(hardship):
    settings, floor = HARD[hardship]
    hard = map(Synthesiser(replace(PLAIN, people=(1, 1), **settings)).scene, range(FIRST_SCENE, FIRST_SCENE + 30))
    assert score(Tracker("body", "cpu"), hard)["overall"]["within_10cm"] > floor


def test_body_keeps_its_masks_on_the_skeleton(scenes):
    tracker, distances_m = Tracker("body", "cpu"), []
    for scene in scenes:
        tracker.reset()
        result, camera = tracker.track(scene.frame), scene.camera
        for number, person in enumerate(result.people, 1):
            rows, columns = np.nonzero(result.person_map == number)
            rays = np.c_[(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(len(rows))]
            points_m = rays * scene.depth_mm[rows, columns, None] / 1000
            distances_m.append(np.linalg.norm(points_m[:, None] - person.positions, axis=2).min(1))
    assert len(distances_m) >= len(scenes) and np.mean(np.concatenate(distances_m) > 0.5) < 0.001


@pytest.mark.parametrize("kind", ["dndf", "hybrid"])
def test_shuffling_the_leaves_ruins_both_parts_and_joints(scenes, kind):
    """So the trees, and not the backbone alone, give both."""
    model = load_model(kind)
    order = np.random.default_rng(0).permutation(len(model.head.leaves))
    leaves = ChannelLeaves(*(array[order] for array in vars(model.head.leaves).values()))
    shuffled = replace(model, head=replace(model.head, leaves=leaves))
    right, wrong = (score(Tracker(one, "cpu"), scenes)["overall"] for one in (model, shuffled))
    assert wrong["class_average_accuracy"] < 0.3 * right["class_average_accuracy"]
    assert wrong["within_10cm"] < 0.5 * right["within_10cm"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_export_is_standard_and_the_onnx_back_end_agrees_with_cpu(tmp_path, kind):
    bodyforest("export", kind, "--onnx", str(tmp_path / "model.onnx"))
    graph = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    frame = next(iter(open_source("demo")))
    cpu, exported = (open_backend(load_model(kind), backend).detect(frame) for backend in ("cpu", "onnx"))
    assert len(cpu.confidences) >= 2
    np.testing.assert_allclose(exported.positions_m, cpu.positions_m, atol=0.005)
    assert np.mean(exported.parts != cpu.parts) < 1e-3


def test_the_manuals_onnx_example_finds_the_heads_without_our_package(tmp_path, pytestconfig):
    code = (pytestconfig.rootpath / "docs/onnx.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "clip").symlink_to(pytestconfig.rootpath / "tracker/bodyforest/demo_clip")
    bodyforest("export", "default", "--onnx", str(tmp_path / "bodyforest.onnx"))
    before = "import os; os.environ['ORT_DISABLE_TELEMETRY'] = '1'\n"
    after = "import sys; assert not any('bodyforest' in name for name in sys.modules); print(heads_m.tolist())"
    printed = subprocess.check_output([sys.executable, "-c", before + code + after], cwd=tmp_path, text=True)
    heads_m = [person.joints["head"].position for person in Tracker().track(next(iter(open_source("demo")))).people]
    np.testing.assert_allclose(sorted(json.loads(printed.splitlines()[-1])), sorted(heads_m), atol=0.05)


def test_inspect_counts_what_the_file_holds():
    facts = json.loads(bodyforest("inspect", "forest", "--json"))
    assert facts["stages"][-1]["leaf_count"] == len(load_model("forest").head.leaves.parts)
    assert facts["most_visited"] < facts["parameters"] / 1000 < facts["bytes"]
    assert "ThresholdSplits" in bodyforest("inspect", "forest")
