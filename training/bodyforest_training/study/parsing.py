"""The scene-parsing comparison: the six kinds, trained on one labelled folder and scored on another."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bodyforest import Tracker
from bodyforest_models import KINDS
from bodyforest_protocol import InputError
from bodyforest_training.clips import ClipFolder
from bodyforest_training.evaluation import score
from bodyforest_training.run import MODEL_FILE
from bodyforest_training.study.plan import Plan
from bodyforest_training.training import Job, claim_folder, recipe_for, train_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ParsingStudy:
    plan: Plan  # its images are varied copies of the folder's frames
    train: Path
    test: Path
    job: Job  # its folder holds all the trials

    def run(self) -> dict[str, Any]:
        learnt, folder = ClipFolder(self.train), self.job.folder
        if learnt.schema.joints:
            raise InputError(f"{self.train}: has joints, and this comparison is of classes alone")
        unseen = ClipFolder(self.test, model=learnt.schema)
        unseen.prepare()
        claim_folder(folder, {"images": self.plan.images, "seed": self.plan.seed, "data": learnt.describe()})
        reports = {}
        for kind in KINDS:
            if not (file := folder / kind / MODEL_FILE).exists():
                log.info("study: %s", kind)
                trial = self.plan.kind(kind)
                start = folder / trial.start / MODEL_FILE if trial.start else None
                job = replace(self.job, folder=file.parent, scenes=self.train, start=start)
                train_model(recipe_for(kind, job, self.plan.parsing_changes(kind)), job)
            reports[kind] = score(Tracker(file, "cpu"), map(unseen.scene, range(len(unseen))))
        return {
            "images": self.plan.images,
            "frames": len(learnt),
            "test_scenes": len(unseen),
            "kinds": {kind: report["overall"] for kind, report in reports.items()},
            "classes": {
                name: {kind: report["parts"][name]["accuracy"] for kind, report in reports.items()}
                for name, row in reports[KINDS[0]]["parts"].items()
                if row["pixels"]
            },
        }
