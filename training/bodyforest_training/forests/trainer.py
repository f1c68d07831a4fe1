"""From scenes to a model: store the images, train each gate on what the ones before let through, then the head."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bodyforest_kernels.cuda.device import Device
from bodyforest_kernels.structures import ChannelLeaves, Gate, Head, LinearSplits, SparseLeaves, Trees
from bodyforest_kernels.structures.trees import ProbeSplits
from bodyforest_models import Model
from bodyforest_protocol import InputError
from bodyforest_training.forests.checkpoints import kept
from bodyforest_training.forests.cluster_reader import open_cluster_reader
from bodyforest_training.forests.grower import Splitter, Tree, grow_tree, join_trees
from bodyforest_training.forests.leaves import fit_gate, fit_leaves
from bodyforest_training.forests.neural import NeuralSplitter
from bodyforest_training.forests.patches import Patches
from bodyforest_training.forests.reader import GpuReader, LocalReader, Reader, Threads
from bodyforest_training.forests.recipe import (
    MAX_SAMPLES,
    ForestRecipe,
    GateRecipe,
    HeadRecipe,
    PatchRecipe,
    StageRecipe,
)
from bodyforest_training.forests.resources import Resources, timed
from bodyforest_training.forests.routing import AnySplits
from bodyforest_training.forests.sampling import Population, Views
from bodyforest_training.forests.store import Store, digest
from bodyforest_training.forests.survivors import Cascade
from bodyforest_training.forests.thresholds import ThresholdSplitter, parts, presence
from bodyforest_training.run import Run
from bodyforest_training.scenes import HELD_OUT_SHARE
from bodyforest_training.schemas import has_same_names
from bodyforest_training.synthesis import SceneFolder

#: What a stream of random numbers is for. With the run's seed, the stage and the tree, it names the stream.
_SPLIT_SAMPLES, _CANDIDATES, _LEAF_SAMPLES = range(3)
#: The most samples an image in fine-tuning. More would repeat a few scenes until they drowned what the leaves knew.
_TUNING_SAMPLES = 200


def train_forest(recipe: ForestRecipe, run: Run) -> Model:
    """The model is the same whatever the device, the number of workers or the cluster, and however often it resumed."""
    run.folder.mkdir(parents=True, exist_ok=True)
    images = recipe.images
    if isinstance(run.scenes.source, SceneFolder):  # whose scenes would only repeat
        images = min(images, math.ceil(len(run.scenes.source) * (1 - HELD_OUT_SHARE)))
    store = Store.of(run.scenes, images, (run.folder / recipe.store).resolve())
    with Threads(run.workers) as threads, _open_reader(store, threads, run) as reader:
        trainer = _Trainer(
            recipe, run, store, Resources(reader, threads, run.folder, run.focal_px, run.curves.write, run.schema)
        )
        earlier = run.start.gates if run.start and run.start.schema.joints else (None,) * len(recipe.gates)
        if not run.schema.joints:  # every cell has a label to give
            earlier = ()
        gates, cascade = [], Cascade()
        for stage, gate in enumerate(earlier):
            gates.append(trainer.gate(stage, cascade, gate))
            cascade = cascade.then(gates[-1], run.focal_px)
        head = trainer.head(len(gates), cascade, run.start.head if run.start else None)
    return Model(
        run.kind, run.focal_px, None, tuple(gates), head, run.decoder, schema=run.schema, max_range_mm=run.max_range_mm
    )


@contextmanager
def _open_reader(store: Store, threads: Threads, run: Run) -> Iterator[Reader]:
    if run.cluster is not None:
        if run.device == "cuda":
            raise InputError("a cluster searches on its CPUs: give --device cpu")
        with open_cluster_reader(run.cluster, store, run.scenes, threads, run.curves.write) as remote:
            yield remote
        return
    device = Device() if run.device == "cuda" else None  # before the images, so that a missing GPU is told at once
    with timed(run.curves.write, f"storing {store.count} images"):
        store.fill(run.scenes, store.blocks, run.workers)
    yield GpuReader(store, threads, device) if device else LocalReader(store, threads)


def _grown(stage: Gate | Head) -> tuple[Trees, AnySplits]:
    assert not isinstance(stage.splits, LinearSplits)
    return stage.trees, stage.splits


@dataclass(frozen=True)
class _Trainer:
    recipe: ForestRecipe
    run: Run
    store: Store
    resources: Resources

    @property
    def _probes(self) -> ProbeSplits:
        return ProbeSplits(self.recipe.unit_mm, self.recipe.reach_mm)

    def _leaf_samples(self, recipe: StageRecipe) -> int:
        return min(recipe.leaf_samples, _TUNING_SAMPLES * self.store.count if self._keeps_leaves else MAX_SAMPLES)

    @property
    def _keeps_leaves(self) -> bool:
        """Whether a head is fine-tuned on its own labels and joints. For others only its splits are of use."""
        return self.run.start is not None and has_same_names(self.run.start.schema, self.run.schema)

    def _head_views(self, recipe: HeadRecipe) -> Views:
        return Views(self.run.scenes.may_mirror, recipe.zoom)

    def gate(self, stage: int, cascade: Cascade, earlier: Gate | None) -> Gate:
        recipe = self.recipe.gates[stage] if stage < len(self.recipe.gates) else GateRecipe()
        train = partial(self._train_gate, stage, cascade, recipe, earlier)
        return train() if earlier else kept(self.store.folder / "gates" / self._file_name(cascade, recipe), Gate, train)

    def _file_name(self, cascade: Cascade, *causes: object) -> str:
        common = self.run.seed, self.run.focal_px, self.store.count, self._probes, self.recipe.balance
        return f"{digest(cascade.name, *common, *causes)}.safetensors"

    def _train_gate(self, stage: int, cascade: Cascade, recipe: GateRecipe, earlier: Gate | None) -> Gate:
        name = f"gate {stage + 1}"
        population = self._population(name, cascade, recipe)
        if earlier:
            trees, splits = _grown(earlier)
        else:
            splitter = ThresholdSplitter(self.resources, recipe, self._probes, presence)
            trees, splits = self._grow(name, stage, population, recipe, splitter, self.store.folder / "gates")
        with timed(self.resources.record, f"{name}, leaves"):
            draw = partial(population.draw, self._leaf_samples(recipe), splits, (self.run.seed, stage, _LEAF_SAMPLES))
            samples, held_out = draw("training", Views()), draw("held out", Views())
            known = earlier.presence if earlier else None
            return fit_gate(self.resources, trees, splits, samples, held_out, recipe.recall, known)

    def head(self, stage: int, cascade: Cascade, earlier: Head | None) -> Head:
        recipe, patches = self.recipe.head, self.recipe.patches if self.run.kind == "structured" else None
        population = self._population("head", cascade, recipe)
        if earlier:
            (trees, splits), leaves = _grown(earlier), earlier.leaves
            assert not isinstance(leaves, ChannelLeaves)
            recipe = replace(recipe, vote_slots=max(leaves.votes.joints.shape[1], 2))
            if isinstance(leaves, SparseLeaves):
                recipe, patches = replace(recipe, part_slots=leaves.parts.shape[1]), None
            else:
                patches = PatchRecipe(leaves.patches.shape[1], leaves.step_mm)
            known = leaves if self._keeps_leaves else None
        else:
            classes = (
                Patches(self.resources, patches, self._probes.scale_mm(self.run.focal_px)).classes if patches else parts
            )
            thresholds = ThresholdSplitter(self.resources, recipe, self._probes, classes)
            mlp, known = self.recipe.mlp if self.run.kind == "neural" else None, None
            splitter = NeuralSplitter(thresholds, mlp) if mlp else thresholds
            folder = self.run.folder / f"trees-{digest(self.store.folder.name, patches, mlp)}"
            trees, splits = self._grow("head", stage, population, recipe, splitter, folder)
        with timed(self.resources.record, "head, leaves"):
            seed = self.run.seed, stage, _LEAF_SAMPLES
            samples = population.draw(self._leaf_samples(recipe), splits, seed, "all", self._head_views(recipe))
            filled = fit_leaves(self.resources, trees, splits, samples, population.rates, recipe, patches, known)
        return Head(trees, splits, filled)

    def _population(self, name: str, cascade: Cascade, recipe: StageRecipe) -> Population:
        with timed(self.resources.record, f"{name}, census") as figures:
            population = Population.of(self.resources, cascade, self.recipe.balance, recipe.background_share)
            figures["background_cells"] = float(population.cells[0] / self.store.count)
            figures["person_cells"] = float(population.cells[1:].sum() / self.store.count)
        return population

    def _grow(
        self, name: str, stage: int, population: Population, recipe: StageRecipe, splitter: Splitter, folder: Path
    ) -> tuple[Trees, AnySplits]:
        gate = isinstance(recipe, GateRecipe)
        # A gate learns from the false alarms of those before it, which other views of the same cells are not.
        views = self._head_views(recipe) if isinstance(recipe, HeadRecipe) else Views()

        def grow(tree: int) -> Tree:
            with timed(self.resources.record, f"{name}, tree {tree + 1}") as figures:
                seed = self.run.seed, stage, _SPLIT_SAMPLES, tree
                samples = population.draw(recipe.samples, self._probes, seed, "training" if gate else "all", views)
                seed = self.run.seed, stage, _CANDIDATES, tree
                grown = grow_tree(self.resources, samples, recipe, splitter, seed, gate=gate)
                figures |= {"leaves": len(grown.splits) + 1, "depth": int(grown.depths.max())}
            return grown

        names = (self._file_name(population.cascade, recipe.growth, views, tree) for tree in range(recipe.trees))
        return join_trees([kept(folder / name, Tree, partial(grow, tree)) for tree, name in enumerate(names)])
