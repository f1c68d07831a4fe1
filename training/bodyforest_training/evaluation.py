"""Scoring a tracker on labelled scenes, each seen for the first time. docs/training.md defines the figures."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest import Tracker
from bodyforest_protocol import BODY, InputError, Result, Schema
from bodyforest_training.folders import open_folder
from bodyforest_training.kinds import RECIPE_KINDS
from bodyforest_training.matching import HIT_M, hits, match_people
from bodyforest_training.scenes import HELD_OUT
from bodyforest_training.schemas import has_same_names
from bodyforest_training.source import Source
from bodyforest_training.synthesis import TAGS, UNLABELLED, LabelledFrame, Scene, generate

#: Past the scenes that trainers and the judge use.
FIRST_SCENE = 2 * HELD_OUT
DEFAULT_COUNT = 500
#: `found` counts the people with at least this many visible joints, or all of a schema that has fewer.
FINDABLE_JOINTS = 6


def _synthesiser(schema: Schema, seed: int, motions: Path | None) -> Source:
    for kind in ("body", "room", "hand"):
        source = RECIPE_KINDS[kind].synthesiser({"width": 640, "height": 480}, seed, motions)
        if has_same_names(source.schema, schema):
            return source
    raise InputError("no synthesiser makes scenes with this model's labels and joints: give labelled clips as --scenes")


def scenes_to_score(
    schema: Schema, folder: Path | None, motions: Path | None, seed: int, count: int | None, workers: int | None
) -> tuple[int, Iterator[LabelledFrame]]:
    """How many there are, and the scenes, for a model of this schema."""
    if folder is None:
        indices = range(FIRST_SCENE, FIRST_SCENE + (count or DEFAULT_COUNT))
        return len(indices), generate(
            _synthesiser(schema, seed, motions), indices, workers or os.process_cpu_count() or 1
        )
    stored = open_folder(folder, motions, model=schema)
    if not has_same_names(stored.schema, schema):
        raise InputError(f"{folder} holds scenes of the body's parts and joints, and the model has others")
    indices = range(len(stored))[:count]
    return len(indices), map(stored.scene, indices)


def average_precision(scores: NDArray[Any], right: NDArray[np.bool_], positives: int) -> float | None:
    """The mean, over all positives, of the precision at which each is found; 0 for those that never are."""
    ranked = right[np.argsort(-scores, kind="stable")]
    return _share((np.cumsum(ranked) / np.arange(1, len(ranked) + 1))[ranked].sum(), positives)


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return _share(sum(known), len(known))


class Scores:
    def __init__(self, schema: Schema = BODY) -> None:
        self._schema, self._scenes = schema, 0
        self._confusion = np.zeros((len(schema.labels),) * 2, np.int64)  # true, then reported
        self._true: list[tuple[NDArray[Any], ...]] = []  # errors, visible, tags: a row for each true person
        self._reported: list[tuple[NDArray[Any], ...]] = []  # scores, right, counted: a row for each reported one
        self._ghosts: list[bool] = []

    def add(self, scene: LabelledFrame, result: Result) -> None:
        is_scored = (scene.depth_mm > 0) & (scene.parts != UNLABELLED)
        pairs = (scene.parts.astype(np.intp) * len(self._confusion) + result.parts)[is_scored]
        self._confusion += np.bincount(pairs, minlength=self._confusion.size).reshape(self._confusion.shape)
        self._scenes += 1
        if scene.joints_m.shape[1]:  # without which nobody can be called a ghost
            self._add_people(scene, result)

    def _add_people(self, scene: LabelledFrame, result: Result) -> None:
        shape = len(result.people), len(self._schema.joints), 3
        positions_m = np.array([person.positions for person in result.people], np.float32).reshape(shape)
        matches = match_people(scene, positions_m, result.person_map, self._schema)
        errors_m, counted = np.full(scene.visible.shape, np.inf), np.ones(positions_m.shape[:2], bool)
        for one, other in matches.items():
            errors_m[other] = np.linalg.norm(positions_m[one] - scene.joints_m[other], axis=1)
            counted[one] = scene.visible[other]
        scores = np.reshape([person.confidence * person.confidences for person in result.people], counted.shape)
        tags = scene.tags if isinstance(scene, Scene) else np.zeros((len(errors_m), 0), bool)
        self._true.append((errors_m, scene.visible, tags))
        self._reported.append((scores, hits(scene, positions_m, matches), counted))
        self._ghosts.append(len(matches) < len(positions_m))

    def _people_report(self) -> dict[str, Any]:
        errors_m, visible, tags = map(np.concatenate, zip(*self._true, strict=True))
        scores, right, counted = map(np.concatenate, zip(*self._reported, strict=True))
        within, found = (errors_m < HIT_M) & visible, np.isfinite(errors_m).any(1)

        def of_people(chosen: NDArray[np.bool_]) -> dict[str, Any]:
            findable = chosen & (visible.sum(1) >= min(FINDABLE_JOINTS, visible.shape[1]))
            return {
                "people": int(chosen.sum()),
                "found": _share((found & findable).sum(), findable.sum()),
                "within_10cm": _share(within[chosen].sum(), visible[chosen].sum()),
            }

        def of_joint(j: int) -> dict[str, Any]:
            placed_m, listed = errors_m[found & visible[:, j], j], counted[:, j]
            return {
                "visible": int(visible[:, j].sum()),
                "within_10cm": _share(within[:, j].sum(), visible[:, j].sum()),
                "median_error_m": float(np.median(placed_m)) if len(placed_m) else None,
                "average_precision": average_precision(scores[listed, j], right[listed, j], visible[:, j].sum()),
            }

        joints = {name: of_joint(j) for j, name in enumerate(self._schema.joints)}
        overall = {
            **of_people(np.ones(len(found), bool)),
            "mean_average_precision": _mean(row["average_precision"] for row in joints.values()),
            "ghost_frames": _mean(map(float, self._ghosts)),
        }
        groups = {name: of_people(tagged) for name, tagged in zip(TAGS, tags.T, strict=False)}
        return {"overall": overall, "joints": joints, "groups": groups}

    def report(self) -> dict[str, Any]:
        """With joints, the background is left out of the means over labels."""
        agreed, true, reported = self._confusion.diagonal(), self._confusion.sum(1), self._confusion.sum(0)
        parts = {
            name: {
                "pixels": int(true[p]),
                "accuracy": _share(agreed[p], true[p]),
                "jaccard": _share(agreed[p], true[p] + reported[p] - agreed[p]),
            }
            for p, name in enumerate(self._schema.labels)
        }
        first = 1 if self._schema.joints else 0
        rows = [row for row in list(parts.values())[first:] if row["pixels"] or first]
        people = self._people_report() if self._ghosts else {"overall": {}, "joints": {}, "groups": {}}
        overall = {
            "scenes": self._scenes,
            **people["overall"],
            "class_average_accuracy": _mean(row["accuracy"] for row in rows),
            "global_accuracy": _share(agreed[first:].sum(), true[first:].sum()),
            "mean_jaccard": _mean(row["jaccard"] for row in rows),
        }
        if self._schema.joints:
            overall["mask_iou"] = _share(self._confusion[1:, 1:].sum(), self._confusion.sum() - agreed[0])
        return {"overall": overall, "joints": people["joints"], "parts": parts, "groups": people["groups"]}


def score(tracker: Tracker, scenes: Iterable[LabelledFrame]) -> dict[str, Any]:
    scores = Scores(tracker.model.schema)
    for scene in scenes:
        tracker.reset()
        scores.add(scene, tracker.track(scene.frame))
    return scores.report()
