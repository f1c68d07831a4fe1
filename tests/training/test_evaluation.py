import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, jaccard_score, recall_score

from bodyforest_protocol import JOINTS, PARTS
from bodyforest_training.evaluation import Scores, average_precision
from bodyforest_training.synthesis import TAGS, SceneSettings, Synthesiser

WRIST = JOINTS.index("left_wrist")


@pytest.fixture(scope="module")
def scenes():
    return list(map(Synthesiser(SceneSettings(people=(1, 3), empty_share=0)).scene, range(12)))


def report(scenes, change):
    scores = Scores()
    for scene in scenes:
        scores.add(scene, change(scene.result))
    return scores.report()


def test_the_truth_scores_one(scenes):
    overall = report(scenes, lambda result: result)["overall"]
    assert overall.pop("ghost_frames") == 0 and overall.pop("scenes") == 12 and overall.pop("people") > 12
    assert set(overall.values()) == {1}


@pytest.mark.parametrize(("error_m", "share"), [(0.09, 1), (0.11, 0)])
def test_a_joint_counts_within_ten_centimetres(scenes, error_m, share):
    shift = np.zeros((20, 3), np.float32)
    shift[WRIST, 1] = error_m
    joints = report(scenes, lambda r: replace(r, people=[replace(p, positions=p.positions + shift) for p in r.people]))[
        "joints"
    ]
    assert joints["left_wrist"]["within_10cm"] == joints["left_wrist"]["average_precision"] == share
    assert joints["left_wrist"]["median_error_m"] == pytest.approx(error_m, abs=1e-5)
    assert joints["head"]["within_10cm"] == 1


def test_a_missed_person_is_missed_joints_and_a_second_report_is_a_ghost(scenes):
    nobody = report(scenes, lambda r: replace(r, people=(), person_map=r.person_map * 0))["overall"]
    assert nobody["found"] == nobody["within_10cm"] == nobody["ghost_frames"] == 0
    twice = report(scenes, lambda r: replace(r, people=r.people + r.people[:1]))["overall"]
    assert twice["found"] == twice["ghost_frames"] == 1 and twice["mean_average_precision"] < 1


def test_part_figures_agree_with_scikit_learn(scenes):
    scene, rng = scenes[0], np.random.default_rng(0)
    parts = np.where(rng.random(scene.parts.shape) < 0.2, rng.integers(32, size=scene.parts.shape), scene.parts)
    table = report([scene], lambda result: replace(result, parts=parts.astype(np.uint8)))["parts"]
    true, given = scene.parts[scene.depth_mm > 0], parts[scene.depth_mm > 0]
    present = np.unique(true)
    for column, metric in (("accuracy", recall_score), ("jaccard", jaccard_score)):
        ours = [table[PARTS[part]][column] for part in present]
        np.testing.assert_allclose(ours, metric(true, given, labels=present, average=None))


def test_average_precision_agrees_with_scikit_learn_and_falls_with_unreported_positives():
    rng = np.random.default_rng(0)
    scores = rng.random(300)
    right = rng.random(300) < scores
    assert average_precision(scores, right, right.sum()) == pytest.approx(average_precision_score(right, scores))
    assert average_precision(scores, right, 2 * right.sum()) == pytest.approx(
        average_precision_score(right, scores) / 2
    )


def test_the_command_has_a_row_for_each_joint_part_and_group():
    command = [
        sys.executable,
        "-m",
        "bodyforest_server",
        "evaluate",
        "--model",
        "forest",
        "--count",
        "6",
        "--workers",
        "1",
    ]
    tables = json.loads(subprocess.check_output([*command, "--json"]))
    assert (tuple(tables["joints"]), tuple(tables["parts"]), tuple(tables["groups"])) == (JOINTS, PARTS, TAGS)
    printed = subprocess.check_output(command, text=True)
    assert all(name in printed for name in (*JOINTS, *PARTS, *TAGS))
