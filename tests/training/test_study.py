import numpy as np
import pytest
from support.models import random_frame

pytest.importorskip("torch")

from bodyforest_models import KINDS, load_model, open_backend
from bodyforest_training.study import plan, runner
from bodyforest_training.study.report import write_report
from bodyforest_training.training import Job


def test_a_dndf_is_the_mean_of_its_single_trees():
    model, frame = load_model("dndf"), random_frame(blobs=2)
    model = runner.replace(model, gates=())
    whole = open_backend(model, "cpu").evidence(frame)
    trees = [open_backend(runner.one_tree(model, t), "cpu").evidence(frame) for t in range(model.head.trees.count)]
    np.testing.assert_allclose(np.mean([tree.parts for tree in trees], axis=0), whole.parts, atol=1e-5)
    assert abs(trees[0].parts - whole.parts).max() > 0.01


def test_a_small_study_trains_every_kind_draws_and_resumes(tmp_path, monkeypatch):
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
