"""Measure tracking on synthetic sequences that no model has seen. Exits with 1 if a target is missed.

    python benchmarks/tracking.py [--model NAME] [--sequences N]

Needs the `train` extra, for the synthesiser. docs/tracking.md defines the figures.
"""

import argparse
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from report import Figure, print_figures
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from bodyforest import JOINTS, PARENTS, Floor, Person, Tracker
from bodyforest.tracking.settings import DEFAULT_SMOOTHING
from bodyforest.tracking.state import LEFT_HIP, LEFT_SHOULDER, RIGHT_HIP, RIGHT_SHOULDER, TRUNK, joint_indices
from bodyforest.tracking.tpose import REST_DIRECTIONS
from bodyforest_training.synthesis import Scene, SceneSettings, Synthesiser

FPS = 30
SEED = 20_000_003  # no recipe trains on it
SETTINGS = SceneSettings(background_removed_share=0.0, camera_height_m=(0.3, 2.8))
#: What is filmed: the action, whether from a robot, and for how many seconds.
SHOOTS = {
    "still": ("crossing", False, 6),
    "robot": ("crossing", True, 6),
    "gesture": ("gesture", False, 3),
    "turn": ("turn", False, 4),
}
MATCH_M = 0.35
CLEAR_OF_CROSSING = (FPS // 2, 2 * FPS)  # the frames before and after a crossing in which ids are compared
FAST_M_S = (2.5, 3.5)
MIN_FLOOR_SHARE = 0.05
HANDS, LIMBS = joint_indices("hand"), joint_indices("elbow", "wrist", "knee", "ankle")


@dataclass(frozen=True)
class Moment:
    """One frame's truth and result. People are keyed by their true id."""

    truth_m: dict[int, NDArray[np.float32]]
    visible: dict[int, NDArray[np.bool_]]
    found: dict[int, Person]
    reported: int
    true_floor: Floor | None  # None if too little of it is in view
    floor: Floor | None
    tracking_seconds: float


Film = list[Moment]


def scenes(shoot: str, index: int) -> Iterator[Scene]:
    action, robot, seconds = SHOOTS[shoot]
    number = index * len(SHOOTS) + list(SHOOTS).index(shoot)
    return Synthesiser(SETTINGS, SEED).sequence(number, seconds * FPS, FPS, action=action, robot=robot)


def floor_share(scene: Scene) -> float:
    camera, z_m = scene.camera, scene.depth_mm[::4, ::4] / 1e3
    v, u = 4 * np.indices(z_m.shape)
    points_m = np.dstack([(u - camera.cx) / camera.fx * z_m, (v - camera.cy) / camera.fy * z_m, z_m])
    return float(np.mean((z_m > 0) & (abs(points_m @ scene.floor.normal + scene.floor.height_m) < 0.03)))


def watch(tracker: Tracker, sequence: Iterable[Scene]) -> Film:
    tracker.reset()
    film = []
    for scene in sequence:
        result, ids = tracker.track(scene.frame), scene.ids.tolist()
        middles_m = np.array([person.positions[TRUNK].mean(axis=0) for person in result.people]).reshape(-1, 3)
        apart_m = np.linalg.norm(scene.joints_m[:, TRUNK].mean(axis=1)[:, None] - middles_m, axis=2)
        pairs = zip(*linear_sum_assignment(np.minimum(apart_m, MATCH_M)), strict=True)
        film.append(
            Moment(
                dict(zip(ids, scene.joints_m, strict=True)),
                dict(zip(ids, scene.visible, strict=True)),
                {ids[row]: result.people[column] for row, column in pairs if apart_m[row, column] < MATCH_M},
                len(result.people),
                scene.floor if floor_share(scene) > MIN_FLOOR_SHARE else None,
                result.floor,
                tracker.tracking_seconds,
            )
        )
    return film


def sightings(films: Iterable[Film]) -> Iterator[tuple[Person, NDArray[np.float32], NDArray[np.bool_]]]:
    for moment in itertools.chain.from_iterable(films):
        for who, person in moment.found.items():
            yield person, moment.truth_m[who], moment.visible[who]


def crossings(film: Film) -> Iterator[bool | None]:
    """For each time two people change order across the image: did both keep their ids? None if one was not found."""

    def id_near(who: int, frame: int, direction: int) -> int | None:
        frames = (frame + direction * step for step in range(*CLEAR_OF_CROSSING))
        return next((film[i].found[who].id for i in frames if 0 <= i < len(film) and who in film[i].found), None)

    for pair in itertools.combinations(sorted({who for moment in film for who in moment.truth_m}), 2):
        orders = []
        for frame, moment in enumerate(film):
            if set(pair) <= moment.truth_m.keys():
                first, second = (moment.truth_m[who][0] for who in pair)
                orders.append((frame, first[0] / first[2] < second[0] / second[2]))
        for (start, before), (end, after) in itertools.pairwise(orders):
            if before != after and CLEAR_OF_CROSSING[0] <= start and end < len(film) - CLEAR_OF_CROSSING[0]:
                earlier, later = [id_near(who, start, -1) for who in pair], [id_near(who, end, 1) for who in pair]
                yield None if None in earlier + later else earlier == later


def hand_lags_frames(film: Film) -> Iterator[float]:
    """How far behind a fast, visible hand the result is along its path."""
    for before, now, after in zip(film, film[1:], film[2:], strict=False):
        for who in before.truth_m.keys() & now.found.keys() & after.truth_m.keys():
            for hand in HANDS:
                step_m = (after.truth_m[who][hand] - before.truth_m[who][hand]) / 2
                if now.visible[who][hand] and FAST_M_S[0] < np.linalg.norm(step_m) * FPS < FAST_M_S[1]:
                    yield float((now.truth_m[who][hand] - now.found[who].positions[hand]) @ step_m / (step_m @ step_m))


def has_flip(film: Film) -> bool:
    """Whether left and right are ever the wrong way round, after the first half second."""

    def leftward(joints_m: NDArray[np.float32]) -> NDArray[np.float32]:
        return joints_m[LEFT_SHOULDER] - joints_m[RIGHT_SHOULDER] + joints_m[LEFT_HIP] - joints_m[RIGHT_HIP]

    return any(leftward(person.positions) @ leftward(truth_m) < 0 for person, truth_m, _ in sightings([film[15:]]))


def limb_errors_deg(films: list[Film]) -> NDArray[np.float64]:
    """Between each true upper arm, forearm, thigh and shin, hidden or not, and where its orientation points."""
    parents = np.array(PARENTS)[LIMBS]
    turns, bones = zip(*((p.orientations[parents], t[LIMBS] - t[parents]) for p, t, _ in sightings(films)), strict=True)
    found = Rotation.from_quat(np.concatenate(turns)).apply(np.tile(REST_DIRECTIONS[LIMBS], (len(turns), 1)))
    true = np.concatenate(bones)
    return np.degrees(np.arccos(np.clip((found * true).sum(axis=1) / np.linalg.norm(true, axis=1), -1, 1)))


def floor_errors(films: list[Film]) -> NDArray[np.float64]:
    """Centimetres and degrees in each frame that shows the floor; infinite where none was reported."""
    return np.array(
        [
            (
                100 * abs(moment.floor.height_m - moment.true_floor.height_m),
                np.degrees(np.arccos(min(np.dot(moment.floor.normal, moment.true_floor.normal), 1))),
            )
            if moment.floor
            else (np.inf, np.inf)
            for moment in itertools.chain.from_iterable(films)
            if moment.true_floor
        ]
    )


def figures(films: dict[str, list[Film]]) -> Iterator[Figure]:
    """Each figure's name, its value, and whether it meets its target, if it has one."""
    every = list(itertools.chain.from_iterable(films.values()))
    for shoot in ("still", "robot"):
        outcomes = [outcome for film in films[shoot] for outcome in crossings(film)]
        kept, judged = outcomes.count(True), len(outcomes) - outcomes.count(None)
        value = f"{kept / max(judged, 1):.1%} of {judged}; in {outcomes.count(None)} more someone was not found"
        yield f"crossings that keep both ids, {shoot} camera (95%)", value, kept >= 0.95 * judged > 0
        errors = floor_errors(films[shoot])
        (cm, deg), within = np.median(errors, axis=0), np.mean((errors < (2, 1)).all(axis=1))
        value = f"median {cm:.2f} cm, {deg:.2f} degrees; {within:.1%} of {len(errors)} frames within both"
        yield f"floor, {shoot} camera (2 cm, 1 degree)", value, cm < 2 and deg < 1

    lags = [lag for film in films["gesture"] for lag in hand_lags_frames(film)] or [np.nan]
    yield "lag of a hand at 3 m/s (1 frame)", f"median {np.median(lags):.2f} frames of {len(lags)}", np.median(lags) < 1
    flips = sum(map(has_flip, films["turn"]))
    yield "full turns with a flip (none)", f"{flips} of {len(films['turn'])}", flips == 0
    limb_deg = np.median(limb_errors_deg(every))
    yield "limb directions (10 degrees)", f"median {limb_deg:.1f} degrees", limb_deg < 10

    columns = (
        (p.confidences, np.linalg.norm(p.positions - t, axis=1) < 0.1, p.tracked == v) for p, t, v in sightings(every)
    )
    confidences, hits, states = np.concatenate(list(columns), axis=1)
    yield "joints within 10 cm", f"{hits.mean():.1%} of {len(hits) // len(JOINTS)} skeletons", None
    yield "joints whose state is right", f"{states.mean():.1%}", None
    for middle in (0.1, 0.3, 0.5, 0.7, 0.9):
        near = abs(confidences - middle) < 0.05
        share = hits[near].sum() / max(near.sum(), 1)
        met = abs(share - middle) < 0.05 if middle == 0.9 else None
        yield f"joints of confidence {middle} within 10 cm", f"{share:.1%} of {near.sum()}", met

    seconds = defaultdict(list)
    for moment in itertools.chain.from_iterable(every):
        seconds[moment.reported].append(moment.tracking_seconds)
    for people in sorted(seconds.keys() & {1, 5}):
        ms = 1e3 * np.median(seconds[people])
        yield f"time with {people} in view, floor included (0.1 ms each)", f"median {ms:.3f} ms", ms <= 0.1 * people


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="default")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--smoothing", type=float, default=DEFAULT_SMOOTHING)
    parser.add_argument("--sequences", type=int, default=20, help="of each of the four kinds")
    args = parser.parse_args()
    tracker = Tracker(args.model, args.backend, smoothing=args.smoothing)
    films = {shoot: [watch(tracker, scenes(shoot, index)) for index in range(args.sequences)] for shoot in SHOOTS}
    return int(print_figures(figures(films), 56))


if __name__ == "__main__":
    sys.exit(main())
