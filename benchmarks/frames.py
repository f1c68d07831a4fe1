"""Whole frames: against MediaPipe Pose, and crisp trees against soft."""

from contextlib import ExitStack

import numpy as np
from clips import clip_of
from race import CannotRun, Contestant, Options, ours, race, shipped, start_peer, tracking
from report import Report

from bodyforest import Tracker, open_source
from bodyforest_kernels.cpu import stages
from bodyforest_models import load_model
from bodyforest_models.backends.cpu import CpuBackend
from bodyforest_server.timing import MAX_FRAMES, first_frames, mean_people

#: How many times as fast as MediaPipe a model must be by the mean, on a D435's whole view of each scene.
POSE_RATIOS = {
    ("default", "one person"): 6.0,
    ("default", "two people"): 4.0,
    ("default", "six people"): 1.8,
    ("default", "nobody"): 12.0,
    ("forest", "one person"): 6.0,
    ("hybrid", "one person"): None,
}
P99_RATIO, HYBRID_RATIO, TREES_RATIO = 3.0, 3.0, 2.0


def pose(options: Options, report: Report) -> None:
    if not (options.clip and (options.clip / "color").is_dir()):
        raise CannotRun("it needs --clip, a clip folder with color/")
    clips = {scene: first_frames(open_source(clip_of((848, 480), scene, MAX_FRAMES))) for _, scene in POSE_RATIOS}
    clips[options.clip.name] = options.frames()
    cases = [*POSE_RATIOS, ("default", options.clip.name)]
    with ExitStack() as stack:
        description, peer = start_peer(stack, "mediapipe", options.clip, options.clock)
        contestants = {case: tracking(Tracker(case[0], "cpu"), clips[case[1]], options.clock) for case in cases}
        timings = race({"peer": peer, **contestants}, options.seconds(20))
    theirs = timings.pop("peer")
    rows: list[list[object]] = [[description, "", "", theirs.mean_ms, theirs.p99_ms]]
    for (name, scene), timing in timings.items():
        ratio, people = theirs.mean_ms / timing.mean_ms, mean_people(Tracker(name, "cpu"), clips[scene])
        rows.append([f"`{name}`", scene, people, timing.mean_ms, timing.p99_ms, f"{ratio:.1f}x"])
        if wanted := POSE_RATIOS.get((name, scene)):
            report.require(f"{name}, {scene}, against MediaPipe", ratio, wanted)
    report.table(["", "scene", "people a frame", "mean ms", "p99 ms", "as fast"], rows)
    alone = timings["default", "one person"]
    report.require("default, one person, at p99", theirs.p99_ms / alone.p99_ms, P99_RATIO)
    report.require("default against hybrid", timings["hybrid", "one person"].mean_ms / alone.mean_ms, HYBRID_RATIO)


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
