"""Measure postures and events on synthetic depth that no model has seen. Exits with 1 if a target is missed.

    python benchmarks/gestures.py [--model NAME] [--gestures FILE] [--sequences N] [--parts falls stories talk]

Needs the `train` extra, for the synthesiser. docs/gestures.md defines the figures.
"""

import argparse
import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from report import Figure, print_figures

from bodyforest import Result, Tracker
from bodyforest.gestures import Recogniser
from bodyforest.tracking.state import HEAD, PELVIS
from bodyforest_models.file import load_gesture_model
from bodyforest_models.gestures import KNOWN_POSTURES
from bodyforest_protocol.poses import moved
from bodyforest_training.gestures.script import Cue, Script
from bodyforest_training.gestures.skeletons import world_joints
from bodyforest_training.gestures.stories import draw_small_talk, draw_story
from bodyforest_training.synthesis import Scene, SceneSettings, Synthesiser, clothing
from bodyforest_training.synthesis.capture import Noise
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import transform
from bodyforest_training.synthesis.people import draw_figure, posed
from bodyforest_training.synthesis.photograph import Setup, photograph
from bodyforest_training.synthesis.rooms import build_room
from bodyforest_training.synthesis.sensors import draw_sensor
from bodyforest_training.synthesis.view import Aim, draw_view

SEED = 20_000_016  # no recipe trains on it
SETTINGS = SceneSettings(background_removed_share=0.0, ceiling_share=0.0)
FALL_S, STORY_S = 4.5, 8.0
FALLING_M = 0.05  # a fall has begun when the head has sunk by this much
MAX_TRAVEL_M = 2.5  # a story that goes further would leave the view
LATE_S = 1.0  # an event later than this after its gesture is a false one

Tally = defaultdict[str, list[Any]]


class Film(NamedTuple):
    scenes: Iterable[Scene]
    script: Script | None = None


def film_script(script: Script, figure: clothing.Figure, dice: Dice, fps: float) -> Film | None:
    """In a furnished room, from any side. Seats and beds are not drawn."""
    times_s = np.arange(0, STORY_S, 1 / fps)
    poses, lifts_m = script.perform(times_s)
    joints_m = world_joints(script.body, poses, lifts_m)
    if np.ptp(joints_m[:, PELVIS], axis=0).max() > MAX_TRAVEL_M:
        return None
    distance_m = dice.uniform(2.8, 3.6)
    view = draw_view(SETTINGS, dice, Aim(distance_m, 0.9), aim_error_deg=1.5)
    (x, z), (middle_x, _, middle_z) = view.spot(0.5, distance_m), joints_m[:, PELVIS].mean(axis=0)
    to_room = transform((x, 0, z), dice.triangular(-math.pi, math.pi)) @ transform((-middle_x, 0, -middle_z))
    free_m = moved(joints_m[::3].reshape(-1, 3), to_room)
    room = build_room(free_m, view, distance_m, SETTINGS.clutter, dice, 0.0)
    stage, seed = Setup(room, draw_sensor(SETTINGS.sensors, False, dice), False), dice.random()

    def shoot(frame: int) -> Scene:
        actor, (x, y, z) = posed(figure, poses[frame]), joints_m[frame, PELVIS]
        actor = actor.placed(to_room @ transform((x, y - actor.pelvis_height_m, z)))
        return photograph(stage, [actor], view, Noise(view, Dice(seed), Dice(f"{seed} {frame}")), float(times_s[frame]))

    return Film(map(shoot, range(len(times_s))), script)


def film(part: str, index: int, fps: float) -> Film:
    if part == "falls":  # the synthesiser's own, which the gesture trainer does not use
        return Film(Synthesiser(SETTINGS, SEED).sequence(index, round(FALL_S * fps), fps, action="fall"))
    dice = Dice(f"{part} {SEED} {index}")
    while True:
        figure = draw_figure(SETTINGS, dice)
        if part == "talk":
            script = draw_small_talk(figure.body, dice, STORY_S)
        else:
            script = draw_story(figure.body, dice, STORY_S, None)
        if filmed := film_script(script, figure, dice, fps):
            return filmed


def head_height_m(scene: Scene) -> float:
    return float(scene.joints_m[0, HEAD] @ scene.floor.normal + scene.floor.height_m) if len(scene.ids) else math.nan


def score_fall(results: Sequence[Result], heads_m: Sequence[float], tally: Tally) -> None:
    began = results[int(np.argmax(np.less(heads_m, heads_m[0] - FALLING_M)))]
    told_s = next((event.timestamp for one in results for event in one.events if event.name == "fall"), math.inf)
    delay_s = told_s - began.timestamp if told_s >= began.timestamp else math.inf
    tally["fall_s"].append(delay_s)
    tally["tracked_fall_s"] += [delay_s] * bool(began.people)


def score_script(part: str, results: Sequence[Result], script: Script, tally: Tally) -> None:
    times_s = np.array([result.timestamp for result in results])
    for result, right in zip(results, script.postures_at(times_s), strict=True):
        if right.sum() == 1 and result.people:
            true = KNOWN_POSTURES[right.argmax()]
            tally["postures"].append((true, max(result.people, key=lambda person: person.confidence).posture))
    waiting: list[Cue] = list(script.cues)
    for event in (event for result in results for event in result.events):
        own = (cue for cue in waiting if cue.name == event.name)
        if cue := next((c for c in own if c.earliest_s - 0.3 <= event.timestamp <= c.end_s + c.lasts_s + LATE_S), None):
            waiting.remove(cue)
            tally["delay_s"] += [event.timestamp - cue.end_s - cue.lasts_s] * (not cue.is_optional)
        else:
            tally[f"false_{part}"].append(event.name)
    tally["missed"] += [cue.name for cue in waiting if not cue.is_optional and cue.end_s < STORY_S - 0.5]
    tally[f"minutes_{part}"].append(STORY_S / 60)


def figures(tally: Tally) -> Iterator[Figure]:
    if falls_s := tally["fall_s"]:
        share = np.mean(np.less_equal(falls_s, 1.5))
        yield (
            f"falls told within 1.5 s, of {len(falls_s)}",
            f"{share:.1%}, median {np.median(falls_s):.2f} s",
            share >= 0.95,
        )
        tracked_s = tally["tracked_fall_s"]
        yield (
            f"  of the {len(tracked_s)} who were tracked as they began",
            f"{np.mean(np.less_equal(tracked_s, 1.5)):.1%}",
            None,
        )
    if pairs := tally["postures"]:
        share = np.mean([true == told for true, told in pairs])
        yield f"postures right, of {len(pairs)} frames", f"{share:.1%}", share >= 0.95
        for name in KNOWN_POSTURES:
            yield f"  {name} is called", str(dict(Counter(told for true, told in pairs if true == name))), None
    if delays_s := tally["delay_s"]:
        yield "gestures told", f"{len(delays_s)}; missed {dict(Counter(tally['missed']))}", None
        median_s, slow_s = np.percentile(delays_s, (50, 90))
        yield "after the gesture's end, median and p90", f"{median_s:.2f} s, {slow_s:.2f} s", slow_s <= 0.3
    for part in ("talk", "stories"):
        if minutes := sum(tally[f"minutes_{part}"]):
            names = tally[f"false_{part}"]
            text = f"{len(names) / minutes:.2f} in {minutes:.1f} min: {dict(Counter(names))}"
            yield f"false events a minute of {part}", text, len(names) < minutes if part == "talk" else None
    if seconds := tally["seconds"][1:]:  # the first call may load the kernels
        cost_ms = 1e3 * np.mean(seconds)
        yield "processor time a person and frame", f"{cost_ms:.3f} ms", cost_ms <= 0.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="default")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--gestures", default="gestures", help="a gesture model's file")
    parser.add_argument("--sequences", type=int, default=40, help="of each part")
    parser.add_argument("--fps", type=float, default=30)
    parser.add_argument(
        "--parts", nargs="+", choices=["falls", "stories", "talk"], default=["falls", "stories", "talk"]
    )
    args = parser.parse_args()
    tracker, recogniser = Tracker(args.model, args.backend), Recogniser(load_gesture_model(args.gestures))
    tally: Tally = defaultdict(list)
    for part in args.parts:
        for index in range(args.sequences):
            (scenes, script), results, heads_m = film(part, index, args.fps), [], []
            tracker.reset()
            recogniser.reset()
            for scene in scenes:
                result, start_s = tracker.track(scene.frame), time.thread_time()
                recogniser.update(result)
                tally["seconds"] += [time.thread_time() - start_s] * (len(result.people) == 1)
                results.append(result)
                heads_m.append(head_height_m(scene))
            if script:
                score_script(part, results, script, tally)
            else:
                score_fall(results, heads_m, tally)
    return int(print_figures(figures(tally), 44))


if __name__ == "__main__":
    sys.exit(main())
