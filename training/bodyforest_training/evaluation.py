"""Scoring a tracker on labelled scenes, each seen for the first time. docs/training.md defines the figures."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bodyforest import Tracker
from bodyforest_models.cores import usable_cores
from bodyforest_protocol import JOINTS, PARTS, InputError, Result
from bodyforest_training.matching import HIT_M, hits, match_people
from bodyforest_training.scenes import HELD_OUT
from bodyforest_training.synthesis import TAGS, Scene, SceneFolder, SceneSettings, Synthesiser, generate

#: Past the scenes that trainers and the judge use.
FIRST_SCENE = 2 * HELD_OUT
DEFAULT_COUNT = 500
#: `found` counts the people with at least this many visible joints.
FINDABLE_JOINTS = 6


def scenes_to_score(
    folder: Path | None, motions: Path | None, seed: int, count: int | None, workers: int | None
) -> tuple[int, Iterator[Scene]]:
    if folder is None:
        indices = range(FIRST_SCENE, FIRST_SCENE + (count or DEFAULT_COUNT))
        synthesiser = Synthesiser(SceneSettings(width=640, height=480), seed, motions)
        return len(indices), generate(synthesiser, indices, workers or usable_cores())
    if motions:
        raise InputError("give --scenes or --motions, not both: a folder's people are already posed")
    stored = SceneFolder(folder)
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
    def __init__(self) -> None:
        self._confusion = np.zeros((len(PARTS), len(PARTS)), np.int64)  # true, then reported
        self._true: list[tuple[NDArray[Any], ...]] = []  # errors, visible, tags: a row for each true person
        self._reported: list[tuple[NDArray[Any], ...]] = []  # scores, right, counted: a row for each reported one
        self._ghosts: list[bool] = []

    def add(self, scene: Scene, result: Result) -> None:
        pairs = (scene.parts.astype(np.intp) * len(PARTS) + result.parts)[scene.depth_mm > 0]
        self._confusion += np.bincount(pairs, minlength=self._confusion.size).reshape(self._confusion.shape)
        positions_m = np.array([person.positions for person in result.people], np.float32).reshape(-1, len(JOINTS), 3)
        matches = match_people(scene, positions_m, result.person_map)
        errors_m, counted = np.full(scene.visible.shape, np.inf), np.ones(positions_m.shape[:2], bool)
        for one, other in matches.items():
            errors_m[other] = np.linalg.norm(positions_m[one] - scene.joints_m[other], axis=1)
            counted[one] = scene.visible[other]
        scores = np.reshape([person.confidence * person.confidences for person in result.people], counted.shape)
        self._true.append((errors_m, scene.visible, scene.tags))
        self._reported.append((scores, hits(scene, positions_m, matches), counted))
        self._ghosts.append(len(matches) < len(positions_m))

    def report(self) -> dict[str, Any]:
        errors_m, visible, tags = map(np.concatenate, zip(*self._true, strict=True))
        scores, right, counted = map(np.concatenate, zip(*self._reported, strict=True))
        within, found = (errors_m < HIT_M) & visible, np.isfinite(errors_m[:, 0])

        def of_people(chosen: NDArray[np.bool_]) -> dict[str, Any]:
            findable = chosen & (visible.sum(1) >= FINDABLE_JOINTS)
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

        agreed, true, reported = self._confusion.diagonal(), self._confusion.sum(1), self._confusion.sum(0)
        joints = {name: of_joint(j) for j, name in enumerate(JOINTS)}
        parts = {
            name: {
                "pixels": int(true[p]),
                "accuracy": _share(agreed[p], true[p]),
                "jaccard": _share(agreed[p], true[p] + reported[p] - agreed[p]),
            }
            for p, name in enumerate(PARTS)
        }
        overall = {
            "scenes": len(self._ghosts),
            **of_people(np.ones(len(found), bool)),
            "mean_average_precision": _mean(row["average_precision"] for row in joints.values()),
            "ghost_frames": _mean(map(float, self._ghosts)),
            "class_average_accuracy": _mean(parts[name]["accuracy"] for name in PARTS[1:]),
            "global_accuracy": _share(agreed[1:].sum(), true[1:].sum()),
            "mean_jaccard": _mean(parts[name]["jaccard"] for name in PARTS[1:]),
            "mask_iou": _share(self._confusion[1:, 1:].sum(), self._confusion.sum() - agreed[0]),
        }
        groups = {name: of_people(tags[:, t]) for t, name in enumerate(TAGS)}
        return {"overall": overall, "joints": joints, "parts": parts, "groups": groups}


def score(tracker: Tracker, scenes: Iterable[Scene]) -> dict[str, Any]:
    scores = Scores()
    for scene in scenes:
        tracker.reset()
        scores.add(scene, tracker.track(scene.frame))
    return scores.report()
