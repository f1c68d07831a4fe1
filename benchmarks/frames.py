"""Whole frames: against MediaPipe, and crisp trees against soft."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from clips import FROM_A_ROBOT, WITH_HANDS, clip_of
from race import CannotRun, Contestant, Options, ours, race, shipped, start_peer, tracking
from report import Report

from bodyforest import Frame, Tracker, open_source
from bodyforest_kernels.cpu import stages
from bodyforest_models import load_model
from bodyforest_models.backends.cpu import CpuBackend
from bodyforest_server.timing import MAX_FRAMES, first_frames


class Case(NamedTuple):
    """One row of the race: a model on a scene, against a peer."""

    model: str
    scene: str
    ratio: float | None = None  # how many times as fast as the peer it must be, by the mean
    has_hands: bool = False  # and gestures; its peer is then Holistic

    def tracker(self) -> Tracker:
        return Tracker(self.model, "cpu", hands=self.has_hands, gestures=self.has_hands)


ALONE, HYBRID = Case("default", "one person", 6.0), Case("hybrid", "one person")
CASES = (
    ALONE,
    Case("default", "two people", 4.0),
    Case("default", "six people", 1.8),
    Case("default", "nobody", 12.0),
    Case("default", FROM_A_ROBOT),
    Case("forest", "one person", 6.0),
    HYBRID,
    Case("default", WITH_HANDS, 6.0, has_hands=True),
)
P99_RATIO, HYBRID_RATIO, TREES_RATIO = 3.0, 3.0, 2.0


def _found(case: Case, frames: list[Frame]) -> str:
    tracker = case.tracker()
    people, hands = np.mean([(len(one.people), len(one.hands)) for one in map(tracker.track, frames)], axis=0)
    return f"{people:.1f}" + f", with {hands:.1f} hands" * case.has_hands


def pose(options: Options, report: Report) -> None:
    if not (options.clip and (options.clip / "color").is_dir()):
        raise CannotRun("it needs --clip, a clip folder with color/")
    clips = {case: first_frames(open_source(clip_of((848, 480), case.scene, MAX_FRAMES))) for case in CASES}
    clips[Case("default", "the peer's own clip")] = options.frames()
    with ExitStack() as stack:
        peers = [
            start_peer(stack, name, options.clip, options.clock, "mediapipe") for name in ("mediapipe", "holistic")
        ]
        contestants = {case: tracking(case.tracker(), frames, options.clock) for case, frames in clips.items()}
        timings = race({**dict(peers), **contestants}, options.seconds(60))
    rows: list[list[object]] = []
    for has_hands, (peer, _) in enumerate(peers):
        theirs = timings[peer]
        rows.append([peer, "", "", theirs.mean_ms, theirs.p99_ms])
        for case in (case for case in clips if case.has_hands == has_hands):
            name, timing = f"`{case.model}`" + " with hands and gestures" * has_hands, timings[case]
            ratio = theirs.mean_ms / timing.mean_ms
            rows.append([name, case.scene, _found(case, clips[case]), timing.mean_ms, timing.p99_ms, f"{ratio:.1f}x"])
            if case.ratio:
                report.require(f"{name}, {case.scene}, against MediaPipe", ratio, case.ratio)
    report.table(["", "scene", "people found", "mean ms", "p99 ms", "as fast"], rows)
    report.require("`default`, one person, at p99", timings[peers[0][0]].p99_ms / timings[ALONE].p99_ms, P99_RATIO)
    report.require("`default` against `hybrid`", timings[HYBRID].mean_ms / timings[ALONE].mean_ms, HYBRID_RATIO)


def _head(name: str, options: Options) -> tuple[float, Contestant]:
    """The mean number of cells that reach a network's head, and the head alone at work on them."""
    model = load_model(name)
    backend, inputs = CpuBackend(model), []
    for frame in options.frames():
        cells, features = backend.evidence(frame).cells, backend.features(backend.frame_cells(frame))
        inputs.append((features._replace(channels=features.channels.copy()), cells))
    most = max(len(cells) for _, cells in inputs)
    parts, votes = np.empty((most, 32), np.float32), np.empty((most, 20, 4), np.float32)

    def run(item: tuple[stages.Image, np.ndarray]) -> None:
        image, cells = item
        stages.run_head(image, cells, model.head, parts[: len(cells)], votes[: len(cells)])

    return float(np.mean([len(cells) for _, cells in inputs])), ours(run, inputs, options.clock)


def trees(options: Options, report: Report) -> None:
    if len(names := shipped("dndf", "hybrid")) < 2:
        raise CannotRun("it needs the dndf and hybrid models")
    heads = {name: _head(name, options) for name in names}
    timings = race({name: contestant for name, (_, contestant) in heads.items()}, options.seconds(3))
    rows: list[list[object]] = [[f"`{name}`", heads[name][0], t.median_ms, t.p99_ms] for name, t in timings.items()]
    ratio = timings["dndf"].median_ms / timings["hybrid"].median_ms
    rows[-1] += [f"{ratio:.1f}x", report.target(f"{TREES_RATIO:g}x", ratio >= TREES_RATIO)]
    report.table(["", "cells a frame", "median ms", "p99 ms", "as fast", "target"], rows)
