"""The forest trainer's targets. docs/training-forests.md gives the method and the figures.

python benchmarks/training.py sklearn   time and memory to scikit-learn's accuracy, on one core
python benchmarks/training.py memory    memory with ten times the images
python benchmarks/training.py gpu       candidate features a second, and the same splits as the CPU
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bodyforest_kernels.cuda.device import Device
from bodyforest_kernels.search import Batch, Candidates, Choice, Samples
from bodyforest_kernels.structures.trees import ProbeSplits
from bodyforest_protocol.anatomy import PART_COUNT
from bodyforest_training.forests.batches import count_parts
from bodyforest_training.forests.grower import Tree, grow_tree, join_trees
from bodyforest_training.forests.reader import GpuReader, LocalReader, Threads
from bodyforest_training.forests.recipe import StageRecipe
from bodyforest_training.forests.resources import Resources
from bodyforest_training.forests.routing import leaves_reached, read_probes
from bodyforest_training.forests.sampling import PART_MASK, Population, Views
from bodyforest_training.forests.store import Store
from bodyforest_training.forests.survivors import Cascade
from bodyforest_training.forests.thresholds import ThresholdSplitter, parts, random_candidates
from bodyforest_training.recipes import load_recipe
from bodyforest_training.scenes import Scenes
from bodyforest_training.synthesis import SceneSettings, Synthesiser

PROBES, FOCAL_PX = ProbeSplits(10, 600), 200
CORES = os.cpu_count() or 1
#: The comparison's forest. scikit-learn gets as many trees and pixels, and tries the root of MATRIX_FEATURES a node.
COMPARED = StageRecipe(trees=3, depth=24, leaves=20_000, samples=300_000, node_samples=1024, features=32, refinements=0)
MATRIX_FEATURES = 1000
#: The Kinect paper's recipe tries 2,000 features on every pixel, at each of 20 levels of 3 trees.
PAPER_FEATURES = 3 * 20 * 1_000_000 * 2000 * 2000


def stored(count: int, folder: Path) -> Store:
    recipe = load_recipe("forest")
    scenes = Scenes(Synthesiser(SceneSettings.from_dict(recipe.scene_table())), FOCAL_PX, (192, 256))
    store = Store.of(scenes, count, folder)
    store.fill(scenes, store.blocks, CORES)
    return store


def resources_of(reader: Any, threads: Threads) -> Resources:
    return Resources(reader, threads, reader.store.folder, FOCAL_PX, print)


def draw(resources: Resources, count: int, images: Any) -> Samples:
    return Population.of(resources, Cascade(), 0.6, 0).draw(count, PROBES, [0], images, Views())


def grow(resources: Resources, samples: Samples, recipe: StageRecipe, tree: int) -> Tree:
    return grow_tree(
        resources, samples.copy(), recipe, ThresholdSplitter(resources, recipe, PROBES, parts), [tree], gate=False
    )


def ours(resources: Resources, samples: Samples) -> Callable[[Samples], Any]:
    trees, splits = join_trees([grow(resources, samples, COMPARED, tree) for tree in range(COMPARED.trees)])
    counts = np.zeros((trees.leaf_count, PART_COUNT), np.int32)
    for tree in range(trees.count):
        count_parts(samples, leaves_reached(resources.reader, samples, trees, splits, tree), counts)

    def predict(tests: Samples) -> Any:
        shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        reached = [leaves_reached(resources.reader, tests, trees, splits, tree) for tree in range(trees.count)]
        return shares[reached].sum(0).argmax(1)

    return predict


def scikit_learn(resources: Resources, samples: Samples) -> Callable[[Samples], Any]:
    from sklearn.ensemble import RandomForestClassifier

    offsets = random_candidates(np.random.default_rng(0), 1, MATRIX_FEATURES, 1, PROBES.reach_mm).probes[0]
    probes = np.ascontiguousarray(offsets.T.reshape(1, -1, 2))

    def matrix(rows: Samples) -> Any:
        features = np.empty((len(rows), MATRIX_FEATURES), np.float32, order="F")  # as its splitter reads them
        for first in range(0, len(rows), 1024):
            some = rows[first : first + 1024]
            readings = read_probes(
                resources.reader.store.planes, some, np.zeros(len(some), np.int32), probes, PROBES.reach_mm
            )  # type: ignore[attr-defined]
            features[first : first + 1024] = readings[:, ::2] - readings[:, 1::2]
        return features

    forest = RandomForestClassifier(
        COMPARED.trees,
        criterion="entropy",
        max_depth=COMPARED.depth,
        min_samples_leaf=10,
        bootstrap=False,
        random_state=0,
    ).fit(matrix(samples), samples["label"] & PART_MASK)
    return lambda tests: forest.predict(matrix(tests))


def memory_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def measure(trainer: Callable[..., Any], store: Store, field: str) -> tuple[float, float, float]:
    """CPU seconds, the most that `field` of the memory rose by, and held-out class-average accuracy."""
    with Threads(1) as threads:
        small = resources_of(LocalReader(replace(store, count=16), threads), threads)
        trainer(small, draw(small, 2000, "training"))  # compiles and imports
        before, seen, done = memory_mb(field), [0.0], threading.Event()

        def watch() -> None:
            while not done.wait(0.02):
                seen.append(memory_mb(field))

        threading.Thread(target=watch, daemon=True).start()
        resources = resources_of(LocalReader(store, threads), threads)
        samples, started = draw(resources, COMPARED.samples, "training"), time.process_time()
        predict = trainer(resources, samples)
        seconds = time.process_time() - started
        done.set()
        tests = draw(resources, COMPARED.samples, "held out")
        truth, guesses = tests["label"] & PART_MASK, predict(tests)
    return seconds, max(seen) - before, float(np.mean([np.mean(guesses[truth == p] == p) for p in np.unique(truth)]))


def apart(*arguments: Any) -> tuple[float, float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def against_sklearn(folder: Path, images: int = 1500) -> bool:
    store = stored(images, folder)
    mine, theirs = (apart(trainer, store, "VmRSS") for trainer in (ours, scikit_learn))
    for name, (seconds, megabytes, accuracy) in {"bodyforest": mine, "scikit-learn": theirs}.items():
        print(f"{name:13} {seconds:6.1f} CPU s {megabytes:6.0f} MB  class-average accuracy {accuracy:.3f}")
    print(f"{theirs[0] / mine[0]:.1f}x as fast (target 5), in {mine[1] / theirs[1]:.2f} of the memory (target 0.25)")
    return mine[2] >= theirs[2] and 5 * mine[0] <= theirs[0] and 4 * mine[1] <= theirs[1]


def memory_growth(folder: Path, images: int = 3000) -> bool:
    few, many = (apart(ours, stored(count, folder), "RssAnon")[1] for count in (images // 10, images))
    print(f"memory that no file backs: {few:.0f} MB with {images // 10} images, {many:.0f} MB with {images}")
    return many <= few + 10  # the images themselves grow by over 300 MB


class CheckedGpuReader(GpuReader):
    """Times every search, transfers included, and holds some nodes of each to the CPU's choice."""

    features, seconds, agreed = 0, 0.0, True

    def best_splits(self, batch: Batch, candidates: Candidates, reach_mm: int) -> Choice:
        started = time.perf_counter()
        choice = super().best_splits(batch, candidates, reach_mm)
        self.seconds += time.perf_counter() - started
        self.features += len(batch.samples) * candidates.probes.shape[2]
        some = min(batch.nodes, 16)
        expected = LocalReader.best_splits(self, batch.part(0, some), candidates.part(0, some), reach_mm)
        self.agreed &= np.array_equal(np.array(choice)[:, :some], expected)
        return choice


def gpu_rate(folder: Path, images: int = 10_000) -> bool:
    """One whole tree with the paper's 2,000 features a node, at 8 thresholds and then at the paper's 50."""
    device, rates = Device(), []
    with Threads(CORES) as threads:
        reader = CheckedGpuReader(stored(images, folder), threads, device)
        resources = resources_of(reader, threads)
        samples = draw(resources, 4_000_000, "all")
        recipe = StageRecipe(depth=20, leaves=20_000, node_samples=4096, features=2000, refinements=0)
        grow(resources, samples[:1000], replace(recipe, depth=2), 0)  # compiles, and uploads the images
        for thresholds in 8, 50:
            reader.features, reader.seconds = 0, 0.0
            grow(resources, samples, replace(recipe, thresholds=thresholds), 0)
            rates.append(reader.features / reader.seconds)
            print(f"{device.name}, {thresholds} thresholds: {rates[-1] / 1e9:.1f} billion candidate features a second")
    print(f"the paper's recipe would search for {PAPER_FEATURES / rates[1] / 3600:.1f} hours")
    print("the same splits as the CPU" if reader.agreed else "OTHER SPLITS THAN THE CPU")
    return reader.agreed and rates[0] >= 50e9


if __name__ == "__main__":
    benchmarks: dict[str, Any] = {"sklearn": against_sklearn, "memory": memory_growth, "gpu": gpu_rate}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--store", type=Path, help="keep the images here, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not benchmarks[options.benchmark](options.store or Path(scratch)))
