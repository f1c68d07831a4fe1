"""Training and scoring the study's models. Each model and each score is a file, so a study resumes where it stopped."""

import json
import logging
import time
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bodyforest import Tracker
from bodyforest_kernels.structures import ChannelLeaves, Head, LinearSplits, Trees
from bodyforest_models import KINDS, Model, load_model
from bodyforest_protocol.atomic import atomic_path
from bodyforest_training.curves import Curves
from bodyforest_training.evaluation import FIRST_SCENE, score
from bodyforest_training.run import MODEL_FILE
from bodyforest_training.study.plan import NEURAL_VARIANTS, PAPER_SCENES, PROBE_KINDS, SWEEPS, Plan, Trial
from bodyforest_training.synthesis import Scene, SceneSettings, Synthesiser, generate
from bodyforest_training.training import Job, claim_folder, train_model

log = logging.getLogger(__name__)
_TIMED_FRAMES = 100


def one_tree(model: Model, tree: int) -> Model:
    """A dNDF with all but one of its trees removed."""
    trees, splits, leaves = model.head.trees, model.head.splits, model.head.leaves
    assert isinstance(splits, LinearSplits) and isinstance(leaves, ChannelLeaves)
    levels = range(trees.depth)
    own = [trees.count * (2**level - 1) + tree * 2**level + i for level in levels for i in range(2**level)]
    kept = slice(tree * 2**trees.depth, (tree + 1) * 2**trees.depth)
    head = Head(
        Trees.complete(1, trees.depth),
        LinearSplits(*(array[own] for array in vars(splits).values())),
        ChannelLeaves(*(array[kept] for array in vars(leaves).values())),
        model.head.min_reach,
    )
    return replace(model, head=head)


@dataclass(frozen=True)
class Study:
    plan: Plan
    test_scenes: int
    job: Job  # its folder holds all the trials

    def run(self) -> dict[str, Any]:
        plan, folder = self.plan, self.job.folder
        motions = Synthesiser(motions=self.job.motions).describe()["motions"]
        claim_folder(
            folder, {"images": plan.images, "seed": plan.seed, "test_scenes": self.test_scenes, "motions": motions}
        )
        trials = plan.trials()
        for number, trial in enumerate(trials, 1):
            if not self._file(trial.name).exists():
                log.info("study: model %d of %d, %s", number, len(trials), trial.name)
                start = self._file(trial.start) if trial.start else None
                train_model(trial.recipe, replace(self.job, folder=folder / trial.name, start=start))
            self._figures(trial)

        dndf = self._model("dndf")
        times_ms = self._milliseconds()
        return {
            "images": plan.images,
            "test_scenes": self.test_scenes,
            "kinds": {kind: self._figures(plan.kind(kind)) | {"median_ms": times_ms[kind]} for kind in KINDS},
            "alone": {kind: self._figures(plan.alone(kind)) for kind in PROBE_KINDS},
            "paper": self._figures(plan.paper()),
            "sweeps": {
                name: [{"value": plan.sweep_value(name, v), **self._figures(plan.paper(**{name: v}))} for v in values]
                for name, (_, values) in SWEEPS.items()
            },
            "neural": {
                name: self._figures(plan.kind("neural", **changes)) for name, changes in NEURAL_VARIANTS.items()
            },
            "dndf_trees": [
                self._scored(f"dndf/tree-{t}", one_tree(dndf, t), False) for t in range(dndf.head.trees.count)
            ],
            "curves": {kind: Curves(folder / kind / "curves.jsonl").read() for kind in ("dndf", "cnn")},
        }

    def _file(self, trial: str) -> Path:
        return self.job.folder / trial / MODEL_FILE

    def _model(self, trial: str) -> Model:
        model = load_model(self._file(trial))
        assert isinstance(model, Model)
        return model

    def _figures(self, trial: Trial) -> dict[str, Any]:
        return self._scored(f"{trial.name}/score", self._model(trial.name), trial.recipe.scenes is not None)

    def _scored(self, name: str, model: Model, paper: bool) -> dict[str, Any]:
        path = self.job.folder / f"{name}.json"
        if not path.exists():
            facts, overall = model.describe(), score(Tracker(model, "cpu"), _test_scenes(self, paper))["overall"]
            with atomic_path(path) as partial:
                partial.write_text(json.dumps(overall | {name: facts[name] for name in ("parameters", "most_visited")}))
        return dict(json.loads(path.read_text()))

    def _milliseconds(self) -> dict[str, float]:
        """On one core, the kinds taking turns. Measured anew each time, since the machine may have been busy."""
        trackers = {kind: Tracker(self._file(kind), "cpu") for kind in KINDS}
        seconds: dict[str, list[float]] = {kind: [] for kind in KINDS}
        for scene, kind in product(_test_scenes(self, False)[:_TIMED_FRAMES], KINDS):
            frame = scene.frame
            trackers[kind].track(frame)  # sizes the buffers for this scene's camera
            started = time.perf_counter()
            trackers[kind].track(frame)
            seconds[kind].append(time.perf_counter() - started)
        return {kind: 1000 * float(np.median(times)) for kind, times in seconds.items()}


@cache
def _test_scenes(study: Study, paper: bool) -> list[Scene]:
    settings = SceneSettings.from_dict(PAPER_SCENES) if paper else SceneSettings(width=640, height=480)
    indices = range(FIRST_SCENE, FIRST_SCENE + study.test_scenes)
    return list(generate(Synthesiser(settings, study.plan.seed, study.job.motions), indices, study.job.workers or 1))
