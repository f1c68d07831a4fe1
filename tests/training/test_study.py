import numpy as np
import pytest
from support.labelled_clips import ROOM_CLASSES, write_clip
from support.models import random_frame

pytest.importorskip("torch")

from bodyforest_models import KINDS, load_model, open_backend
from bodyforest_training import calibration
from bodyforest_training.study import parsing, plan, runner
from bodyforest_training.study.report import parsing_markdown, write_report
from bodyforest_training.training import Job, recipe_for


def test_a_dndf_is_the_mean_of_its_single_trees():
    model, frame = load_model("dndf"), random_frame(blobs=2)
    model = runner.replace(model, gates=())
    whole = open_backend(model, "cpu").evidence(frame)
    trees = [open_backend(runner.one_tree(model, t), "cpu").evidence(frame) for t in range(model.head.trees.count)]
    np.testing.assert_allclose(np.mean([tree.parts for tree in trees], axis=0), whole.parts, atol=1e-5)
    assert abs(trees[0].parts - whole.parts).max() > 0.01


def test_a_small_study_trains_every_kind_draws_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_BATCH", 2)  # with these two, a network takes the plan's fewest steps, and cheap ones
    monkeypatch.setattr(plan, "EPOCHS", 1)
    monkeypatch.setattr(calibration, "_STEPS", 100)
    for name, (usual, values) in plan.SWEEPS.items():
        monkeypatch.setitem(plan.SWEEPS, name, (usual, (values[0], usual) if name == "depth" else (usual,)))
    for name in list(plan.NEURAL_VARIANTS)[2:]:
        monkeypatch.delitem(plan.NEURAL_VARIANTS, name)
    study = runner.Study(plan.Plan(64, 0), 6, Job(tmp_path, device="cpu", workers=1))
    results = study.run()
    assert tuple(results["kinds"]) == KINDS
    shallow, deep = results["sweeps"]["depth"]
    assert shallow["class_average_accuracy"] < deep["class_average_accuracy"]
    write_report(results, tmp_path)
    assert len(list(tmp_path.glob("study-*.png"))) == 3 and "| hybrid |" in (tmp_path / "results.md").read_text()

    monkeypatch.setattr(runner, "train_model", lambda *_: pytest.fail("a finished model was trained again"))
    assert study.run()["sweeps"] == results["sweeps"]


def test_the_kinds_are_compared_on_a_folders_classes(tmp_path, monkeypatch):
    def smaller(kind, job, changes):
        tiny = {"widths": [16, 16], "convolutions": [0, 0], "depth": 2, "steps": 3, "cells_an_image": 32}
        return recipe_for(kind, job, changes, {"network": tiny} if "network" in changes else {})

    monkeypatch.setattr(parsing, "recipe_for", smaller)
    train, test = (write_clip(tmp_path / str(seed), 4, classes=ROOM_CLASSES, seed=seed) for seed in range(2))
    for clip in (train, test):
        (clip / "classes.txt").write_text("wall\nfloor\n<b>|lamp")
    study = parsing.ParsingStudy(plan.Plan(16, 0), train, test, Job(tmp_path / "run", device="cpu", workers=1))
    results = study.run()
    assert tuple(results["kinds"]) == KINDS and results["kinds"]["forest"]["mean_jaccard"] > 0.7
    for kind, overall in results["kinds"].items():
        by_class = [row[kind] for row in results["classes"].values()]
        assert len(by_class) == 3 and overall["class_average_accuracy"] == pytest.approx(np.mean(by_class))
    assert r"| \<b\>\|lamp |" in parsing_markdown(results)
