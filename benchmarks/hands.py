"""Hands on unseen synthetic scenes, by sensor and distance, and the time that a hand takes. See docs/hands.md."""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from report import Report

from bodyforest.hands import HandTracker, SeenHand
from bodyforest.hands.tracker import FIND_EVERY_S
from bodyforest_kernels.arrays import F32
from bodyforest_models import load_model, open_backend
from bodyforest_models.backends.pair import PairBackend
from bodyforest_protocol import JOINTS
from bodyforest_protocol.hand import HAND
from bodyforest_training.evaluation import FIRST_SCENE
from bodyforest_training.synthesis import LabelledFrame
from bodyforest_training.synthesis.hands import HandSettings, HandSynthesiser
from bodyforest_training.synthesis.settings import SENSORS

DISTANCES_M = 0.5, 1.0, 1.5, 2.0, 2.5, 3.0
OPEN_OR_CLOSED, HAND_MS = 0.95, 0.5
#: How far a tracked body misplaces a hand and an elbow, along each axis.
_HAND_NOISE_M, _ELBOW_NOISE_M = 0.02, 0.08
_FOUND_M = 0.06
_STEP_S = 1 / 30


def _hands_in_view(settings: HandSettings, count: int) -> Iterator[tuple[LabelledFrame, str, str]]:
    """Scenes whose first hand has nearly all of its joints in view, with its side and state."""
    synthesiser, index = HandSynthesiser(settings), FIRST_SCENE
    while count:
        scene = synthesiser.scene(index := index + 1)
        if len(scene.joints_m) and scene.visible[0].mean() >= 0.9:
            side, state = HAND.labels[scene.parts[scene.person_map == 1][0]].split("_")
            count -= 1
            yield scene, side, state


def _body(hand_m: F32, side: str, rng: np.random.Generator) -> F32:
    """As a tracker would give it, with nothing in view but one arm."""
    wrist_m, knuckle_m = hand_m[list(HAND.axis)]
    body_m = np.full((len(JOINTS), 3), -1, np.float32)
    body_m[JOINTS.index(f"{side}_hand")] = 0.7 * knuckle_m + 0.3 * wrist_m + rng.normal(0, _HAND_NOISE_M, 3)
    body_m[JOINTS.index(f"{side}_elbow")] = wrist_m - 2.7 * (knuckle_m - wrist_m) + rng.normal(0, _ELBOW_NOISE_M, 3)
    return body_m


def _the_one(hands: list[SeenHand], true_m: F32) -> SeenHand | None:
    return next((hand for hand in hands if np.linalg.norm((hand.positions_m - true_m)[HAND.anchor]) < _FOUND_M), None)


def _row(backend: PairBackend, sensor: str, distance_m: float, count: int) -> dict[str, float]:
    settings = HandSettings(distance_m=(distance_m, distance_m), sensors=(sensor,), empty_share=0)
    rng, tracker, figures = np.random.default_rng(0), HandTracker(backend), defaultdict[str, list[float]](list)
    for scene, side, state in _hands_in_view(settings, count):
        true_m = scene.joints_m[0]
        figures["found alone"].append(_the_one(tracker.track(scene.frame, {}, 0), true_m) is not None)
        hand = _the_one(tracker.track(scene.frame, {1: _body(true_m, side, rng)}, 0), true_m)
        figures["found at a wrist"].append(hand is not None)
        if hand and state != "unknown":
            figures["state given"].append(hand.state != "unknown")
            if hand.state != "unknown":
                figures["state right"].append(hand.state == state)
            if {hand.state, state} <= {"open", "closed"}:
                figures["open against closed"].append(hand.state == state)
        if hand and state == "unknown":
            figures["other shapes named"].append(hand.state != "unknown")
        if hand:
            figures["fingers given"].append(hand.has_fingers)
        if hand and hand.has_fingers:
            figures["error mm"].append(1000 * np.linalg.norm(hand.positions_m - true_m, axis=1).mean())
    return {name: float(np.mean(values)) for name, values in figures.items()}


def accuracy(backend: PairBackend, count: int, report: Report) -> None:
    rows = {(sensor, at_m): _row(backend, sensor, at_m, count) for sensor in SENSORS[:3] for at_m in DISTANCES_M}
    names = ["found at a wrist", "found alone", "state given", "state right", "open against closed"]
    names += ["other shapes named", "fingers given", "error mm"]
    cells = [[sensor, f"{at_m:g}", *(row.get(name, "") for name in names)] for (sensor, at_m), row in rows.items()]
    report.table(["sensor", "m", *names], cells)
    is_met = rows["time_of_flight", 2.0].get("open against closed", 0) >= OPEN_OR_CLOSED
    report.say(report.target(f"Open against closed at 2 m by time of flight, at least {OPEN_OR_CLOSED}", is_met))


def speed(backend: PairBackend, report: Report) -> None:
    """CPU time in still streams of 640x480. The median frame is one in which the finder does not run."""
    settings = HandSettings(640, 480, 500, (0.6, 1.5), empty_share=0)
    hand_ms, finder_ms = [], []
    for scene, _, _ in _hands_in_view(settings, 30):
        tracker, frame, times_ms = HandTracker(backend), scene.frame, []
        for _ in range(30):
            started = time.process_time()
            hands = tracker.track(frame, {}, _STEP_S)
            times_ms.append(1000 * (time.process_time() - started))
        started = time.process_time()
        backend.find(frame)
        finder_ms.append(1000 * (time.process_time() - started))
        hand_ms += [np.median(times_ms) / len(hands)] if hands else []
    report.say(report.target(f"{np.median(hand_ms):.2f} ms a hand, at most {HAND_MS}", np.median(hand_ms) <= HAND_MS))
    report.say(f"The finder takes {np.median(finder_ms):.2f} ms, at most every {FIND_EVERY_S} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="hand")
    parser.add_argument("--hands", type=int, default=300, help="for each sensor and distance; 0 only times")
    arguments, report = parser.parse_args(), Report()
    backend = open_backend(load_model(arguments.model), "cpu")
    if not isinstance(backend, PairBackend):
        parser.error(f"{arguments.model} is not a finder and a look")
    if arguments.hands > 0:
        accuracy(backend, arguments.hands, report)
    speed(backend, report)
    print(report)
    raise SystemExit(0 if all(report.verdicts) else 1)


if __name__ == "__main__":
    main()
