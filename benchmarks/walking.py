"""The walk of the shipped forest's head, against the libraries that walk forests."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from race import CACHE, CannotRun, Options, ours, race, start_peer
from report import Report

from bodyforest_kernels.arrays import F32, I32
from bodyforest_kernels.cpu import stages
from bodyforest_kernels.reference.walk import Features, probe
from bodyforest_kernels.structures import ThresholdSplits, Trees
from bodyforest_models import load_model
from bodyforest_models.backends.cpu import CpuBackend

PEERS = {"sklearn": "scikit-learn", "tl2cgen": "TL2cgen", "onnxruntime": "ONNX Runtime", "nvforest": "nvForest"}
RATIO = 2.0
_NODE = np.dtype([("left", "i4"), ("right", "i4"), ("column", "i4"), ("threshold", "f4"), ("leaf", "i4")])


class Pixels(NamedTuple):
    image: stages.Image
    cells: I32


def peer_tree(trees: Trees, splits: ThresholdSplits, root: int) -> np.ndarray:
    """One tree as peers/forest_job.py describes it. All splits of one level read the same column."""
    links, thresholds_mm = trees.links.tolist(), splits.thresholds_mm.tolist()
    rows: list[list[float]] = []

    def add(node: int, column: int) -> int:
        index, link = len(rows), links[node]
        rows.append([-1, -1, 0, 0, ~link])
        if link >= 0:
            left, right = (add(trees.count + 2 * link + side, column + 1) for side in (0, 1))
            rows[index] = [left, right, column, thresholds_mm[link] + 0.5, -1]
        return index

    add(root, root * trees.depth)
    return np.array([tuple(row) for row in rows], _NODE)


def path_features(pixels: Pixels, trees: Trees, splits: ThresholdSplits) -> F32:
    """A column for each level of each tree, holding the one feature that the pixel's own path reads there.

    A true matrix has a column a split, and a peer would spend its time waiting for memory. This one stays in the cache.
    """
    image, cells = pixels
    features = Features(image.work[:-1].reshape(-1, image.width), image.focal_px, image.channels)
    matrix = np.zeros((len(cells), trees.count, trees.depth), np.float32)
    for tree in range(trees.count):
        links = np.full(len(cells), trees.links[tree])
        for level in range(trees.depth):
            moving = np.flatnonzero(links >= 0)
            at = links[moving]
            first, second = probe(features, cells[moving], splits.probes[at], splits).T
            matrix[moving, tree, level] = first - second
            links[moving] = trees.links[trees.count + 2 * at + (first - second > splits.thresholds_mm[at])]
    return matrix.reshape(len(cells), -1)


def walk(options: Options, report: Report) -> None:
    model = load_model("forest")
    head, backend, frames = model.head, CpuBackend(model), []
    assert isinstance(head.splits, ThresholdSplits)
    for frame in options.frames():
        if len(cells := backend.evidence(frame).cells.copy()):
            frames.append(Pixels(backend.features(backend.frame_cells(frame)), cells))
    if not frames:
        raise CannotRun("no pixel of the clip passes the gates")
    counts = [len(cells) for _, cells in frames]

    def reach(pixels: Pixels) -> I32:
        return stages.reach_leaves(*pixels, head)

    job = CACHE / "walk"
    job.mkdir(parents=True, exist_ok=True)
    np.savez(
        job / "job.npz",
        features=np.concatenate([path_features(pixels, head.trees, head.splits) for pixels in frames]),
        frame_ends=np.cumsum(counts),
        leaves=np.hstack([reach(pixels).copy() for pixels in frames]),
        **{f"tree_{root}": peer_tree(head.trees, head.splits, root) for root in range(head.trees.count)},
    )
    contestants = {"bodyforest, probes included": ours(reach, frames, options.clock)}
    absent: list[list[object]] = []
    with ExitStack() as stack:
        for name, title in PEERS.items():
            try:
                description, contestants[description] = start_peer(stack, name, job, options.clock)
            except CannotRun as why:
                absent.append([title, "", "", "", report.unmeasured(str(why))])
        (name, mine), *others = race(contestants, options.seconds(10)).items()
    pixels = float(np.median(counts))
    rows: list[list[object]] = [[name, mine.median_ms, mine.p99_ms, mine.median_ms * 1e6 / pixels]]
    for name, timing in others:
        ratio = timing.median_ms / mine.median_ms
        report.require(f"the walk against {name}", ratio, RATIO)
        rows.append([name, timing.median_ms, timing.p99_ms, timing.median_ms * 1e6 / pixels, f"{ratio:.1f}x"])
    report.say(
        f"{head.trees.count} trees with {head.trees.leaf_count:,} leaves, at most {head.trees.depth} deep; "
        f"{pixels:,.0f} pixels in the median frame. Every peer that has a time reached the same leaves."
    )
    report.table(["", "median ms", "p99 ms", "ns a pixel", "bodyforest is"], rows + absent)
