"""Measure the cuda back end. Exits with 1 if a target is missed or a section fails.

Frames are 848x480, with one person and with five. They are read from --clips, or made there by the synthesiser, which
needs the `train` extra. With no section named, that is all that is done, and it needs no GPU. docs/gpu.md defines the
figures.
"""

import argparse
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from gpu_bench import FOCAL_PX, Bench, Rehearsal, clips_in

from bodyforest import Tracker
from bodyforest_kernels.cuda.defines import kernel
from bodyforest_kernels.cuda.device import Copy, Device, Step
from bodyforest_kernels.cuda.image import Features
from bodyforest_kernels.cuda.walk import walk
from bodyforest_kernels.grid import CELL_PX, FAR_MM, MAX_RANGE_MM, MIN_RANGE_MM, Grid
from bodyforest_kernels.lens import lens_of
from bodyforest_kernels.reference.image import resample
from bodyforest_kernels.reference.window import cut, encode_window
from bodyforest_kernels.window import WindowCamera
from bodyforest_models import Pair, load_model, open_backend
from bodyforest_models.backends.cuda_windows import MAX_WINDOWS
from bodyforest_protocol import Frame

PAIR_MEDIAN_MS, NETWORK_MEDIAN_MS, NETWORK_P99_MS, FOREST_MEDIAN_MS = 0.2, 0.6, 1.0, 0.4
WALK_MS, TORCH_RATIO, MAX_SCORE_GAP = 0.1, 2.0, 0.005
#: Launches in one graph, so that the cost of launching the graph is a small share.
REPEATS = 20
SCORED_SCENES = 200

#: A line to print, and whether its target is met, where it has one.
Lines = Iterator[tuple[str, bool | None]]


def agreement(bench: Bench) -> Lines:
    """joints and maps against the cpu back end's"""
    on_cpu = open_backend(bench.model, "cpu")
    for people, frames in bench.clips.items():
        results = [(bench.backend.detect(frame), on_cpu.detect(frame)) for frame in frames]
        alike = [(got, want) for got, want in results if len(got.confidences) == len(want.confidences)]
        differing = np.mean([got.parts != want.parts for got, want in results])
        misses_mm = np.hstack([1000 * np.linalg.norm(a.positions_m - b.positions_m, axis=2).ravel() for a, b in alike])
        median_mm, most_mm = np.percentile(misses_mm, [50, 95])
        yield (
            f"{people} in view: as many candidates in {len(alike)} frames of {len(frames)}; {differing:.3%} of pixels "
            f"differ; joints by {median_mm:.2f} mm at the median, {most_mm:.2f} at the 95th percentile",
            bool(len(alike) >= 0.75 * len(frames) and differing < 0.005 and median_mm < 2),
        )


def scores(bench: Bench) -> Lines:
    """scores on unseen scenes, on both back ends"""
    from bodyforest_training.evaluation import scenes_to_score, score

    count, workers = (1, 1) if isinstance(bench, Rehearsal) else (SCORED_SCENES, None)
    scenes = list(scenes_to_score(bench.model.schema, None, None, 0, count, workers)[1])
    on_cpu, on_gpu = (score(Tracker(bench.model, backend), scenes)["overall"] for backend in ("cpu", "cuda"))
    for figure in ("found", "within_10cm", "mask_iou"):
        ours, theirs = on_gpu[figure] or 0, on_cpu[figure] or 0
        yield f"{figure}: {ours:.4f} on cuda, {theirs:.4f} on cpu", abs(ours - theirs) <= MAX_SCORE_GAP


def latency(bench: Bench) -> Lines:
    """from an array on the host to Detections on the host"""
    model, backend = bench.model, bench.backend
    for people, frames in bench.clips.items():
        whole = bench.time(backend.detect, frames, 0.5)
        line = f"{people} in view, `detect`: median {whole.median_ms:.3f} ms, p99 {whole.p99_ms:.3f}"
        if not isinstance(model, Pair):
            limit_ms = NETWORK_MEDIAN_MS if model.backbone else FOREST_MEDIAN_MS
            yield line, whole.median_ms <= limit_ms and whole.p99_ms <= NETWORK_P99_MS
            continue
        yield line, None
        windows = {id(frame): bench.windows(frame) for frame in frames}
        look = bench.time(lambda frame, windows=windows: backend.look(frame, windows[id(frame)], ()), frames, 0.5)
        find = bench.time(backend.find, frames, 0.3)
        yield (
            f"{people} in view, followed through {np.mean([*map(len, windows.values())]):.1f} windows: median "
            f"{look.median_ms:.3f} ms, p99 {look.p99_ms:.3f}; the finder, every fourth frame, {find.median_ms:.3f}",
            look.median_ms + find.median_ms / 4 <= PAIR_MEDIAN_MS,
        )


def _step_times(bench: Bench, device: Device, title: str, steps: Sequence[Step]) -> Iterator[tuple[str, None]]:
    """A step's time is what it adds to a graph of the steps before it, so caches and gaps are as in a real frame."""
    ends_ms = [bench.median_ms(device.record(steps[:end]), 0.02) for end in range(1, len(steps) + 1)]
    yield f"{title}: {1000 * ends_ms[-1]:.1f}, of which the first step has the launch and the wait", None
    names = ("copy" if isinstance(step, Copy) else step.kernel.name for step in steps)
    entries = [f"{name:>14}{1000 * ms:6.1f}" for name, ms in zip(names, np.diff([0, *ends_ms]), strict=True)]
    for first in range(0, len(entries), 6):
        yield "".join(entries[first : first + 6]), None


def steps(bench: Bench) -> Lines:
    """each step of the most crowded frame, in microseconds"""
    backend, frame = bench.backend, bench.crowd
    if not isinstance(bench.model, Pair):
        yield f"`detect`: {1000 * bench.median_ms(partial(backend.detect, frame)):.1f}", None
        yield from _step_times(bench, backend.device, "the graph", backend.pipeline(frame.camera).steps)
        return
    look, windows = backend.looker, bench.windows(frame)[:MAX_WINDOWS]
    pipeline, survey = look.camera_pipeline(frame.camera), look.survey(frame)
    for title, work in {
        "`look`": partial(backend.look, frame, windows, ()),
        "`sight` alone": lambda: look.survey(frame).sight(windows),
        "into pinned memory": partial(np.copyto, pipeline.upload.source, frame.depth),
        "the upload, waited for": partial(look.device.run, [pipeline.upload]),
        "blank maps, made while the GPU looks": pipeline.blank_maps,
    }.items():
        yield f"{title}: {1000 * bench.median_ms(work):.1f}", None
    survey.paint(seen := [one for one in survey.sight(windows) if one])  # which leaves all that the graphs read
    yield from _step_times(bench, look.device, f"{len(windows)} windows", pipeline.look_steps(len(windows)))
    yield from _step_times(bench, look.device, f"painting {len(seen)}", pipeline.paint_steps(len(seen)))
    backend.finder.detect_straight(small := backend.finder.straightened(frame)[0])
    yield from _step_times(bench, backend.finder.device, "the finder", backend.finder.pipeline(small.camera).steps)


def threads(bench: Bench) -> Lines:
    """a back end in each of many threads, on the most crowded frame"""
    frame, is_pair = bench.crowd, isinstance(bench.model, Pair)
    windows = bench.windows(frame) if is_pair else []

    def work_of(backend: object) -> Callable[[], object]:
        return partial(backend.look, frame, windows, ()) if is_pair else partial(backend.detect, frame)

    def keep_busy(work: Callable[[], object]) -> tuple[int, int]:
        calls = wrong = 0
        while not calls or time.perf_counter() < end_s:
            got, calls = work(), calls + 1
            wrong += not np.array_equal(got.positions_m, want.positions_m)
        return calls, wrong + (not np.array_equal(got.parts, want.parts))

    want = work_of(bench.backend)()
    with ThreadPoolExecutor(bench.threads) as pool:
        works = list(pool.map(lambda _: work_of(open_backend(bench.model, "cuda")), range(bench.threads)))
        wrong = 0
        for seconds in 0, 2:  # first to record the graphs
            end_s = (start_s := time.perf_counter()) + seconds
            calls, wrong = np.sum([(0, wrong), *pool.map(keep_busy, works)], axis=0)
    rate = calls / (time.perf_counter() - start_s)
    yield f"{bench.threads} threads: {rate:.0f} frames a second in all; {wrong} results differ", bool(wrong == 0)


def every_pixel(bench: Bench) -> Lines:
    """a forest's head with no gate before it; pixels with no reading walk too"""
    if isinstance(model := bench.model, Pair) or model.backbone:
        return
    device = bench.backend.device
    for people, (frame, *_) in bench.clips.items():
        work = resample(frame.depth, Grid.of(frame.camera, model.focal_px))
        whole = np.where(frame.depth == 0, np.uint16(FAR_MM), frame.depth)
        for unit, image, focal_px, step_px in ("cell", work, model.focal_px, CELL_PX), ("pixel", whole, FOCAL_PX, 1):
            everywhere = np.ones_like(image[::step_px, ::step_px], np.uint8)
            image = image.clip(MIN_RANGE_MM, MAX_RANGE_MM)
            launch, _ = walk(device, Features(device.upload(image), device.upload(everywhere), focal_px), model.head)
            defines = {**launch.kernel.defines, "CELL_PX": step_px}
            launch = replace(launch, kernel=kernel("walk.cu", "walk", **defines))
            time_ms = bench.median_ms(device.record([launch] * REPEATS)) / REPEATS
            trees = f"{model.head.trees.count} trees up to {model.head.trees.depth} deep"
            yield f"{people} in view, every {unit} ({everywhere.size}), {trees}: {time_ms:.4f} ms", time_ms <= WALK_MS


def _race(bench: Bench, frame: Frame) -> tuple[Callable[[], None], Callable[[], tuple], dict[int, int]]:
    """Our graph and PyTorch's function, both as far as Evidence; and our likeliest part for each cell."""
    import torch
    from gpu_torch import TorchModel

    model, backend, device = bench.model, bench.backend, bench.torch_device
    dtype = torch.float16 if device == "cuda" else torch.float32
    if not isinstance(model, Pair):
        cells, parts, _ = backend.evidence(frame)  # This also leaves the frame on the device.
        peer = TorchModel(model, Grid.of(frame.camera, model.focal_px), len(cells), device, dtype)
        theirs = partial(peer.read_frame, torch.from_numpy(frame.depth.astype(np.int32)).to(device))
        ours = backend.device.record(backend.pipeline(frame.camera).to_evidence)
        return ours, theirs, dict(zip(cells.tolist(), parts.argmax(1).tolist(), strict=True))
    look, windows, likeliest, encoded, in_range = backend.looker, bench.windows(frame)[:MAX_WINDOWS], {}, [], []
    for number, window in enumerate(windows):
        view = WindowCamera.of(window, model.schema, model.look.window_px, model.look.focal_px)
        work, _ = cut(frame.depth, lens_of(frame.camera).sharpest, view)
        (cells, parts, _), (nearest_mm, furthest_mm) = look.window_evidence(work, view), view.range_mm(model.schema)
        encoded.append(encode_window(work, view, model.schema))
        in_range.append(((work >= nearest_mm) & (work <= furthest_mm))[::CELL_PX, ::CELL_PX])
        likeliest |= zip((cells + number * in_range[0].size).tolist(), parts.argmax(1).tolist(), strict=True)
    peer = TorchModel(model.look, None, len(likeliest), device, dtype)
    inputs = torch.from_numpy(np.stack(encoded)).to(device, dtype), torch.from_numpy(np.stack(in_range)).to(device)
    look.survey(frame).sight(windows)  # This leaves the frame on the device, and the windows.
    launches = look.camera_pipeline(frame.camera).look_steps(len(windows))[: 1 + len(look.window_pipeline.to_evidence)]
    return look.device.record(launches), partial(peer.read, *inputs), likeliest


def against_torch(bench: Bench) -> Lines:
    """a network from depth on the device to Evidence, against PyTorch"""
    if not isinstance(bench.model, Pair) and not bench.model.backbone:
        return
    import torch

    torch.backends.cudnn.benchmark = True

    def waited(work: Callable[[], object]) -> None:
        work()
        torch.get_device_module(bench.torch_device).synchronize()

    for people, (frame, *_) in bench.clips.items():
        ours, theirs, likeliest = _race(bench, frame)
        cells, parts, _ = theirs()
        same = np.mean(np.array([likeliest.get(cell, -1) for cell in cells.tolist()]) == parts.argmax(1).cpu().numpy())
        ours_ms, eager_ms = bench.median_ms(ours), bench.median_ms(partial(waited, theirs))
        yield (
            f"{people} in view: ours {ours_ms:.3f} ms, eager {eager_ms:.3f} ms, {eager_ms / ours_ms:.1f}x; "
            f"the same part in {same:.1%} of cells",
            bool(same > 0.8),
        )
        if bench.torch_device == "cuda":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                theirs()
            ratio = (graph_ms := bench.median_ms(partial(waited, graph.replay))) / ours_ms
            yield f"{people} in view: under a CUDA graph {graph_ms:.3f} ms, {ratio:.1f}x", ratio >= TORCH_RATIO


SECTIONS = {one.__name__: one for one in (agreement, scores, latency, steps, threads)}
SECTIONS |= {"walk": every_pixel, "torch": against_torch}


def report(title: str, lines: Lines, is_rehearsal: bool) -> bool:
    print(title, flush=True)
    passed = True
    try:
        for line, met in lines:
            verdict = "" if met is None or is_rehearsal else "  [met]" if met else "  [MISSED]"
            print(f"  {line}{verdict}", flush=True)
            passed &= "MISSED" not in verdict
    except Exception:  # The other sections are still worth having.
        traceback.print_exc(limit=-3, file=sys.stdout)
        return False
    return passed


def main() -> int:
    sections = "\n".join(f"  {name:10}{one.__doc__}" for name, one in SECTIONS.items())
    parser = argparse.ArgumentParser(
        description=f"{__doc__}\n{sections}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", choices=SECTIONS)
    parser.add_argument("--models", nargs="+", default=["default"], metavar="NAME|FILE")
    parser.add_argument("--clips", type=Path, default=Path(__file__).parents[1] / "build" / "gpu-clips")
    parser.add_argument("--rehearse", action="store_true", help=Rehearsal.__doc__)
    options, failures = parser.parse_args(), 0
    clips = {} if options.rehearse else clips_in(options.clips)
    if options.sections and not options.rehearse:
        print(Device().name)
    for name in options.models:
        bench = Rehearsal(load_model(name)) if options.rehearse else Bench(load_model(name), clips)
        for section in map(SECTIONS.get, options.sections):
            failures += not report(f"{name}: {section.__doc__}", section(bench), options.rehearse)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
