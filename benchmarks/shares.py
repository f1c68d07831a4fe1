"""Where a frame's time goes, and how far each stage is from the limit that binds it."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
from clips import clip_of
from limits import TABLE_KB, Limits, measure_limits
from race import Options, shipped, tracking
from report import Report

from bodyforest import Frame, Tracker, open_source
from bodyforest_kernels.cpu import channel_leaves, image, leaves, painting, people, window
from bodyforest_kernels.cpu import stages as cpu_stages
from bodyforest_kernels.cpu import walk as walks
from bodyforest_kernels.reference.image import cells_in_range
from bodyforest_kernels.structures import ChannelLeaves, Gate, Trees
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_kernels.structures.decoder import SHIFT_STEPS
from bodyforest_models import Model, load_model
from bodyforest_models.backends import cpu, host, runtime
from bodyforest_protocol.anatomy import JOINT_COUNT, PART_COUNT
from bodyforest_server.timing import MAX_FRAMES, first_frames

#: Each stage's functions, by where they are looked up.
FUNCTIONS = {
    "resample": [(host, "resample"), (host, "list_cells"), (window, "_cut"), (window, "_gather")],
    "encode": [(image, "encode"), (window, "encode"), (window, "_mark")],
    "convolutions": [(cpu.TiledNetwork, "run"), (runtime.RuntimeNetwork, "run")],
    "walks": [(walks, name) for name in ("walk_mlps", "walk_linear", "keep_present")]
    + [(walks, "pass_thresholds"), (walks, "walk_thresholds")],
    "leaves": [(leaves, "sparse_parts"), (leaves, "sparse_votes"), (cpu, "patch_parts")]
    + [(channel_leaves, name) for name in ("crisp_channel_leaves", "soft_channel_leaves")],
    "people": [(people, name) for name in ("group_cells", "place_joints", "describe", "judge_and_label")],
    "maps": [(host, "fill_maps")] + [(painting, name) for name in ("_trim", "_find_spans", "_paint")],
}
_THE_REST = "tracking, the floor and Python"
#: In one step of mean shift, for one vote: its distance, its weight, and four sums.
_SHIFT_PRODUCTS = 13
_L1, _L3 = TABLE_KB[0], TABLE_KB[-1]


def stage_ms(tracker: Tracker, frames: list[Frame], options: Options) -> dict[str, float]:
    """The mean for a frame of one unbroken stream."""
    spent_s: Counter[str] = Counter()

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = options.clock()
            result = function(*arguments)
            spent_s[stage] += options.clock() - start
            return result

        return call

    one_pass, spans_s = tracking(tracker, frames, options.clock), list[float]()
    one_pass()
    with ExitStack() as stack:
        for stage, places in FUNCTIONS.items():
            for owner, function in places:
                stack.enter_context(patch.object(owner, function, timed(stage, getattr(owner, function))))
        for _ in range(2 if options.quick else 8):
            spans_s += one_pass()
    ms = {stage: spent_s[stage] * 1000 / len(spans_s) for stage in FUNCTIONS if stage in spent_s}
    return {**ms, _THE_REST: 1000 * float(np.mean(spans_s)) - sum(ms.values())}


def shares(options: Options, report: Report) -> None:
    scenes = "nobody", "one person", "six people"
    clips = [first_frames(open_source(clip_of((848, 480), scene, MAX_FRAMES))) for scene in scenes]
    columns = [stage_ms(Tracker("default", "cpu"), frames, options) for frames in clips]
    rows: list[list[object]] = [[stage, *(one.get(stage, 0.0) for one in columns)] for stage in (*FUNCTIONS, _THE_REST)]
    report.table(["ms a frame", *scenes], rows)


def _leaf_depths(trees: Trees) -> np.ndarray:
    depths, start, stop = np.zeros(len(trees.links), int), 0, trees.count
    while start < stop:
        depths[stop:] += 1
        start, stop = stop, stop + 2 * np.count_nonzero(trees.links[start:stop] >= 0)
    return depths[trees.links < 0]


def _steps(model: Model, image: cpu_stages.Image) -> int:
    """The splits that a frame's cells must pass. A cell leaves a gate at the tree that decides it."""
    cells, steps = cells_in_range(image.work[:-1].reshape(-1, image.width)), 0
    for stage in model.stages:
        reached = cpu_stages.reach_leaves(image, cells, stage)
        depths = _leaf_depths(stage.trees)[reached]
        if isinstance(stage, Gate):
            presence = stage.presence[reached].astype(int)
            before, still_to_come = presence.cumsum(0) - presence, 255 * np.arange(len(reached), 0, -1)[:, None]
            depths = depths[(before < stage.keep_from) & (before + still_to_come >= stage.keep_from)]
            cells = cells[presence.sum(0) >= stage.keep_from]
        steps += int(depths.sum())
    return steps


def _live_channels(backend: cpu.CpuBackend, frame: Frame) -> float:
    """How many of a cell's channels are not zero, on average over those that reach the head."""
    cells = backend.evidence(frame).cells
    return np.count_nonzero(backend.features(backend.frame_cells(frame)).channels[cells]) / max(len(cells), 1)


def least_ns(name: str, frames: list[Frame], limits: Limits) -> dict[str, tuple[float, str, float]]:
    """For each stage, how much it must do in a frame, of what, and the nanoseconds that one takes at the limit."""
    model = load_model(name)
    backend = cpu.CpuBackend(model)
    cells = np.mean([len(backend.evidence(one).cells) for one in frames])
    steps = np.mean([_steps(model, backend.features(backend.frame_cells(one))) for one in frames])
    features = backend.features(backend.frame_cells(frames[0]))
    grid_cells, channels = features.channels.shape
    near, visits = limits.overlapped_load[_L1], cells * model.head.trees.count
    work = {
        "resample": (len(features.work), "loads", near),
        "walks": (3 * steps, "loads", near),  # a node and two depths
        "leaves": (5 * visits, "loads from 4 MB", limits.overlapped_load[_L3]),  # a leaf lies in five arrays
        "people": (cells * JOINT_COUNT * SHIFT_STEPS * _SHIFT_PRODUCTS, "float products", limits.float_product),
        "maps": (2 * frames[0].depth.size, "bytes", limits.byte_copied),
    }
    if isinstance(model.head.leaves, ChannelLeaves):
        products = grid_cells * model.describe()["backbone"]["multiplications_a_cell"]
        work["encode"] = grid_cells * INPUT_CHANNELS, "loads", near
        work["convolutions"] = products, "int8 products", limits.int8_product
        work["walks"] = steps * channels, "int8 products", limits.int8_product
        live = 1 + np.mean([_live_channels(backend, frame) for frame in frames])
        work["leaves"] = visits * live * (4 * JOINT_COUNT + PART_COUNT), "float products", limits.float_product
    return work


def stages(options: Options, report: Report) -> None:
    frames, limits = options.frames(), measure_limits(options)
    loads = {"a load that waits for the last": limits.dependent_load, "one of 256 in flight": limits.overlapped_load}
    report.table(
        ["ns, in a table of", *(f"{kilobytes:,} KB" for kilobytes in TABLE_KB)],
        [[name, *by_size.values()] for name, by_size in loads.items()],
    )
    report.say(
        f"In a nanosecond the core copies {1 / limits.byte_copied:.0f} bytes, or does {1 / limits.int8_product:.0f} "
        f"int8 or {1 / limits.float_product:.0f} float32 products."
    )
    for name in shipped("forest", "hybrid"):
        whole_frames = SimpleNamespace(name=name, detect=cpu.CpuBackend(load_model(name)).detect)
        times_ms, work = stage_ms(Tracker(name, whole_frames), frames, options), least_ns(name, frames, limits)
        rows: list[list[object]] = []
        for stage, ms in times_ms.items():
            rows.append([stage, ms, f"{ms / sum(times_ms.values()):.0%}"])
            if stage in work:
                count, unit, ns = work[stage]
                rows[-1] += [f"{count:,.0f} {unit}", f"{count * ns / 1e6:.3f}", f"{ms / (count * ns / 1e6):.1f}x"]
        report.table([f"`{name}`", "ms", "share", "bound by", "ms at the limit", "distance"], rows)
