"""Measure tracking in the world, on synthetic sequences that no model has seen. Exits with 1 if a target is missed.

    python benchmarks/robots.py [--model NAME] [--sequences N] [--parts drives rigs calibration time]

Needs the `train` extra, for the synthesiser. docs/robots.md defines the figures.
"""

import argparse
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from clips import FROM_A_ROBOT, clip_of
from numpy.typing import NDArray
from report import Figure, print_figures
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from bodyforest import Frame, InputError, Person, Result, Rig, Tracker, open_source
from bodyforest.calibration import Walk, calibrate
from bodyforest.tracking.state import TRUNK
from bodyforest_protocol.poses import inverse, moved
from bodyforest_training.synthesis import SceneSettings
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.worlds import Shot, World

SEED = 20_000_114  # no recipe trains on it, and nothing is tuned on it
SETTINGS = SceneSettings(background_removed_share=0.0)
FPS, DRIVE_S, RIG_S = 30, 9, 6
WALK_FPS, WALK_S = 10, 20
MAX_OFFSET_S = 0.02
MATCH_M = 0.35
IN_VIEW_JOINTS = 10  # someone with this many visible joints in one camera must be reported
LOOK_AWAY_S = (0.3, 3.0)
SETTLE_FRAMES = FPS // 2
TIMED_RUNS = 3

Tally = defaultdict[str, list[Any]]


def film(part: str, index: int) -> tuple[World, list[list[Shot]]]:
    """A world, and each camera's shots of it."""
    dice = Dice(f"{part} {SEED} {index}")
    if part == "drives":
        world = World(SETTINGS, dice, 2 + index % 4)
        return world, [list(world.film(0, DRIVE_S * FPS, FPS))]
    cameras = 2 + index % 3
    people, seconds, fps = (dice.randint(2, 4), RIG_S, FPS) if part == "rigs" else (1, WALK_S, WALK_FPS)
    world = World(SETTINGS, dice, people, cameras)
    return world, [list(world.film(n, seconds * fps, fps, dice.uniform(0, MAX_OFFSET_S))) for n in range(cameras)]


def posed(shot: Shot) -> Frame:
    return replace(shot.scene.frame, camera_to_world=shot.camera_to_world)


def matched(result: Result, shot: Shot) -> dict[int, Person]:
    """The reported people by their row in the truth."""
    truth_m = (
        shot.joints_m if result.camera_to_world is not None else moved(shot.joints_m, inverse(shot.camera_to_world))
    )
    found_m = np.array([person.positions[TRUNK].mean(axis=0) for person in result.people]).reshape(-1, 3)
    apart_m = np.linalg.norm(truth_m[:, TRUNK].mean(axis=1)[:, None] - found_m, axis=2)
    pairs = zip(*linear_sum_assignment(np.minimum(apart_m, MATCH_M)), strict=True)
    return {int(row): result.people[n] for row, n in pairs if apart_m[row, n] < MATCH_M}


def in_view(shot: Shot) -> set[int]:
    return set((shot.scene.ids[shot.scene.visible.sum(axis=1) >= IN_VIEW_JOINTS] - 1).tolist())


def look_aways(shots: Sequence[Shot], found: Sequence[dict[int, Person]]) -> Iterator[str]:
    """For each time that someone leaves the image and returns: "kept", "new", "another's", or "not found"."""
    owners: dict[int, int] = {}
    for row, person in itertools.chain.from_iterable(one.items() for one in found):
        owners.setdefault(person.id, row)
    for row in range(len(shots[0].joints_m)):
        has_pixels = [row + 1 in shot.scene.ids for shot in shots]
        clear = [n for n, shot in enumerate(shots) if row in in_view(shot)]
        for last, back in itertools.pairwise(clear):
            if LOOK_AWAY_S[0] <= has_pixels[last:back].count(False) / FPS <= LOOK_AWAY_S[1]:
                before = [one[row].id for one in found[max(last - SETTLE_FRAMES, 0) : last + 1] if row in one]
                after = [one[row].id for one in found[back : back + SETTLE_FRAMES] if row in one]
                if not (before and after):
                    yield "not found"
                else:
                    yield "kept" if before[-1] == after[-1] else "new" if owners[after[-1]] == row else "another's"


def score_drive(world: World, films: list[list[Shot]], options: dict[str, Any], tally: Tally) -> None:
    (shots,) = films
    for name, frame_of in (("with poses", posed), ("without poses", lambda shot: shot.scene.frame)):
        tracker = Tracker(**options)
        found = [matched(tracker.track(frame_of(shot)), shot) for shot in shots]
        tally[name] += look_aways(shots, found)
        if name == "with poses":
            for n, row in itertools.product(range(SETTLE_FRAMES, len(shots)), range(len(world.is_standing))):
                if all(row in one for one in found[n - SETTLE_FRAMES : n + 1]):
                    truth_m_s = (shots[n].joints_m[row, 0] - shots[n - 1].joints_m[row, 0]) * FPS
                    error_m_s = np.linalg.norm(found[n][row].velocities[0] - truth_m_s)
                    tally["standing" if world.is_standing[row] else "walking"].append(error_m_s)


def drive_figures(tally: Tally) -> Iterator[Figure]:
    for name in ("with poses", "without poses"):
        kept, new, stolen, lost = (tally[name].count(one) for one in ("kept", "new", "another's", "not found"))
        value = f"{kept} kept, {new} new, {stolen} another's; {lost} not found"
        if name == "with poses":
            yield "look-aways with poses (98% kept)", value, kept >= 0.98 * (kept + new + stolen) > 0
        else:
            yield "look-aways without poses (1% another's)", value, stolen <= 0.01 * (kept + new + stolen) > 0
    for name, wording in (("standing", "speed of a standing pelvis (0.05 m/s)"), ("walking", "error of a walker's")):
        median, high = np.percentile(tally[name] or [np.nan], (50, 95))
        value = f"median {median:.3f} m/s, 95% under {high:.3f}, of {len(tally[name])}"
        yield wording, value, bool(median < 0.05) if name == "standing" else None


def hits(found: dict[int, Person], shot: Shot, rows: set[int]) -> int:
    """The joints within 10 cm, of these people."""
    errors_m = (np.linalg.norm(found[row].positions - shot.joints_m[row], axis=1) for row in rows & found.keys())
    return sum(int((error_m < 0.1).sum()) for error_m in errors_m)


def nearest_errors_m(person: Person, skin_m: NDArray[Any], random: np.random.Generator) -> Iterator[float]:
    """For points where a robot might be: 0.5 to 1.5 m from the body's middle, and up to 2 m high."""
    for _ in range(5):
        bearing, reach_m = random.uniform(0, 2 * np.pi), random.uniform(0.5, 1.5)
        point_m = skin_m.mean(axis=0) + reach_m * np.array([np.cos(bearing), 0, np.sin(bearing)])
        point_m[1] = random.uniform(0.2, 2.0)
        yield person.nearest(point_m) - float(np.linalg.norm(skin_m - point_m, axis=1).min())


def score_rig(world: World, films: list[list[Shot]], options: dict[str, Any], tally: Tally) -> None:
    """The rig and each camera alone, over everyone who is in clear view of any camera."""
    rig, alone, random = Rig(**options), [Tracker(**options) for _ in films], np.random.default_rng(0)
    rig_hits, own_hits, joints = 0, np.zeros(len(films)), 0
    found, clear = [], []
    for number, shots in enumerate(zip(*films, strict=True)):
        result = rig.track({str(n): posed(shot) for n, shot in enumerate(shots)})
        newest = max(shots, key=lambda shot: shot.scene.timestamp)
        found.append(matched(result, newest))
        clear.append([in_view(shot) for shot in shots])
        rows, glimpsed = set().union(*clear[-1]), {one for shot in shots for one in shot.scene.ids.tolist()}
        tally["counts"].append(len(rows) <= len(result.people) <= len(glimpsed))
        own = [matched(tracker.track(posed(shot)), shot) for tracker, shot in zip(alone, shots, strict=True)]
        rig_hits, joints = rig_hits + hits(found[-1], newest, rows), joints + 20 * len(rows)
        own_hits += [hits(one, shot, rows) for one, shot in zip(own, shots, strict=True)]
        added_s = rig.tracking_seconds - sum(tracker.tracking_seconds for tracker in alone)
        tally["added"].append(added_s / max(len(result.people), 1) / len(films))
        if number % 10 == 9:
            for name, people, shot in (("rig", found[-1], newest), ("one camera", own[0], shots[0])):
                skins_m = world.skins_m(shot.scene.timestamp)
                for row, person in people.items():
                    tally[name] += nearest_errors_m(person, skins_m[row], random)
    tally["joints"].append((rig_hits, own_hits.max(), joints))
    for n, camera in itertools.product(range(SETTLE_FRAMES, len(found) - SETTLE_FRAMES), range(len(films))):
        before, after = n - SETTLE_FRAMES, n + SETTLE_FRAMES
        for row in clear[n - 1][camera] - clear[n][camera] - clear[after][camera]:
            if all(row in set().union(*clear[moment]) for moment in (before, n, after)):
                ids = [found[moment][row].id if row in found[moment] else None for moment in (before, after)]
                tally["hand-overs"].append(ids[0] is not None and ids[0] == ids[1])


def rig_figures(tally: Tally) -> Iterator[Figure]:
    for name, wording, target in (("counts", "right number of people", 0.99), ("hand-overs", "hand-overs kept", 0.98)):
        right, count = sum(tally[name]), len(tally[name])
        yield f"{wording} ({target:.0%})", f"{right} of {count}", right >= target * count > 0
    fused, best, joints = np.sum(tally["joints"], axis=0)
    value = f"{fused / joints:.1%}, against {best / joints:.1%} for each sequence's best camera"
    yield "joints within 10 cm (10 points more)", value, fused - best >= 0.1 * joints
    added_ms = 1e3 * np.median(tally["added"])
    yield "time added, a person and camera (0.1 ms)", f"median {added_ms:.3f} ms", added_ms <= 0.1
    for name in ("rig", "one camera"):
        within, too_far = np.mean(np.abs(tally[name]) < 0.05), np.mean(np.array(tally[name]) > 0.1)
        value = f"{within:.1%} within 5 cm, {too_far:.2%} over 10 cm too far, of {len(tally[name])}"
        yield f"nearest, {name} (95%, 0.5%)", value, within >= 0.95 and too_far < 0.005


def score_calibration(_: World, films: list[list[Shot]], options: dict[str, Any], tally: Tally) -> None:
    walks = {str(n): Walk() for n in range(len(films))}
    for walk, shots in zip(walks.values(), films, strict=True):
        tracker = Tracker(**options, smoothing=0)
        for shot in shots:
            walk.add(tracker.track(shot.scene.frame))
    try:
        poses = [one.camera_to_world for one in calibrate(walks).values()]
    except InputError:
        tally["refused"].append(True)
        return
    # The calibration's world has its origin under the first camera, x along that one's heading, and z up.
    first = films[0][0].camera_to_world
    forward = first[:3, 2] * (1, 0, 1) / np.linalg.norm(first[::2, 2][:2])
    to_truth = np.eye(4)
    to_truth[:3] = np.column_stack([forward, np.cross((0, 1, 0), forward), (0, 1, 0), first[:3, 3] * (1, 0, 1)])
    for pose, shots in list(zip(poses, films, strict=True))[1:]:
        error = inverse(shots[0].camera_to_world) @ to_truth @ pose
        angle_deg = np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude())
        tally["poses"].append((100 * np.linalg.norm(error[:3, 3]), angle_deg))


def calibration_figures(tally: Tally) -> Iterator[Figure]:
    errors = np.array(tally["poses"] or [(np.nan, np.nan)])
    (cm, deg), (worst_cm, worst_deg) = np.median(errors, axis=0), errors.max(axis=0)
    value = f"median {cm:.1f} cm, {deg:.2f} degrees; worst {worst_cm:.1f} cm, {worst_deg:.2f} degrees"
    value += f"; {len(tally['poses'])} cameras, {len(tally['refused'])} walks refused"
    yield "calibration (3 cm, 1 degree)", value, worst_cm < 3 and worst_deg < 1 and not tally["refused"]


def time_figures(options: dict[str, Any]) -> Iterator[Figure]:
    """All that a tracker does outside its back end, on 848x480 clips that are played to and fro."""
    for scene in ("nobody", "one person", "two people", "six people", FROM_A_ROBOT):
        frames, tracker = list(open_source(clip_of((848, 480), scene))), Tracker(**options)
        frames = [replace(frame, timestamp=n / FPS) for n, frame in enumerate((frames + frames[::-1]) * 3)]
        runs = []
        for _ in range(TIMED_RUNS):
            tracker.reset()
            runs.append([(len(tracker.track(frame).people), tracker.tracking_seconds) for frame in frames])
        people, mean_s = np.min(runs, axis=0)[1:].mean(axis=0)  # each frame's quickest run
        yield f"{scene} (0.1 ms + 0.05 each)", f"mean {1e3 * mean_s:.3f} ms", bool(mean_s <= 1e-4 + 5e-5 * people)


PARTS: dict[str, tuple[Callable[..., None], Callable[[Tally], Iterator[Figure]]]] = {
    "drives": (score_drive, drive_figures),
    "rigs": (score_rig, rig_figures),
    "calibration": (score_calibration, calibration_figures),
}


def figures_of(part: str, sequences: int, options: dict[str, Any]) -> Iterator[Figure]:
    score, figures = PARTS[part]
    tally: Tally = defaultdict(list)
    for index in range(sequences):
        score(*film(part, index), options, tally)
    return figures(tally)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="default")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--sequences", type=int, default=20, help="of each part")
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "time"], default=[*PARTS, "time"])
    args, missed = parser.parse_args(), False
    options = {"model": args.model, "backend": args.backend}
    for part in args.parts:
        figures = time_figures(options) if part == "time" else figures_of(part, args.sequences, options)
        missed |= print_figures(figures, 54)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
