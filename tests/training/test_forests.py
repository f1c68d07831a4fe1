"""Whole training runs on toy scenes, judged by the NumPy reference on scenes that they never saw."""

from dataclasses import replace

import numpy as np
import pytest
from support.cuda_emulator import DEVICE_TYPES
from support.toy_scenes import FOCAL_PX, TOY_RECIPE, ToyScenes, assert_same_model, toy_run

from bodyforest.validation import from_table
from bodyforest_kernels.reference.image import cells_in_range
from bodyforest_kernels.reference.leaves import run_head
from bodyforest_kernels.reference.walk import Features, pass_gate
from bodyforest_kernels.structures import MlpSplits, PatchLeaves
from bodyforest_models import load_model, save_model
from bodyforest_protocol import JOINTS, PARTS, InputError
from bodyforest_training.forests import ForestRecipe, train_forest, trainer
from bodyforest_training.forests.recipe import GateRecipe, HeadRecipe
from bodyforest_training.recipes import load_recipe
from bodyforest_training.scenes import vote_offsets

KINDS = "forest", "structured", "neural"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {kind: train_forest(replace(TOY_RECIPE, store="../store"), toy_run(folder / kind, kind)) for kind in KINDS}


def figures(model, scenes):
    """The gates' recall and false alarms; the class-average accuracy; the votes' median miss in depth."""
    kept, truths, guesses, misses = [], [], [], []
    for example in map(scenes.example, range(1000, 1030)):
        features = Features(example.work, FOCAL_PX, np.zeros((example.work.size // 4, 0), np.uint8))
        cells, truth = cells_in_range(example.work), example.parts[::2, ::2].ravel()
        for gate in model.gates:
            cells = pass_gate(features, cells, gate)
        evidence = run_head(features, cells, model.head, model.schema)
        kept.append(np.isin(np.arange(len(truth)), cells))
        truths.append(truth)
        guesses.append(np.zeros_like(truth))
        guesses[-1][cells] = evidence.parts.argmax(1)
        rows, columns = (2 * index for index in np.divmod(cells, example.work.shape[1] // 2))
        sight = example.slopes_x[columns], example.slopes_y[rows], example.work[rows, columns] / 1000
        wanted = np.stack(vote_offsets(example.joints_m, *(one[:, None] for one in sight)), axis=-1)
        on_hand = truth[cells] == PARTS.index("left_hand")  # which is small enough for its votes to be near across, too
        assert np.median(np.linalg.norm((evidence.votes[..., :2] - wanted[..., :2])[on_hand, 1], axis=1)) < 0.25
        heard = (evidence.votes[..., 3] > 0) & (truth[cells, None] > 0)
        misses.append(np.where(heard, abs(evidence.votes[..., 2] - wanted[..., 2]), np.nan))
    kept, truths, guesses, misses = map(np.concatenate, (kept, truths, guesses, misses))
    accuracy = np.mean([np.mean(guesses[truths == part] == part) for part in np.unique(truths)])
    miss_m = np.nanmedian(misses[:, [JOINTS.index("spine"), JOINTS.index("left_hand")]], axis=0).max()
    return kept[truths > 0].mean(), kept[truths == 0].mean(), accuracy, miss_m


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_learns_people_parts_and_joints(models, kind, tmp_path):
    save_model(models[kind], tmp_path / "model.safetensors")
    model = load_model(tmp_path / "model.safetensors")
    recall, false_alarms, accuracy, miss_m = figures(model, ToyScenes())
    assert recall > 0.95 and false_alarms < 0.05 and accuracy > 0.9 and miss_m < 0.02
    assert isinstance(model.head.leaves, PatchLeaves) == (kind == "structured")
    assert isinstance(model.head.splits, MlpSplits) == (kind == "neural")
    assert model.head.trees.leaf_count <= TOY_RECIPE.head.trees * TOY_RECIPE.head.leaves
    assert model.head.trees.depth <= TOY_RECIPE.head.depth


@pytest.mark.parametrize("kind", KINDS)
def test_the_model_does_not_depend_on_workers_or_a_shared_store(models, kind, tmp_path):
    assert_same_model(train_forest(TOY_RECIPE, toy_run(tmp_path, kind, workers=1 + (kind == "forest"))), models[kind])


@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_the_gpu_grows_the_same_model(device_type, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "Device", device_type)
    recipe = ForestRecipe(images=40, head=HeadRecipe(1, 5, 20, 2000, 2000, node_samples=100, features=16))
    on_gpu = train_forest(recipe, toy_run(tmp_path / "gpu", device="cuda"))
    assert_same_model(on_gpu, train_forest(recipe, toy_run(tmp_path / "cpu")))


def test_an_interrupted_run_resumes_to_the_same_model(models, tmp_path, monkeypatch):
    grow_tree, grown = trainer.grow_tree, []

    def failing_once(*arguments, **options):
        grown.append(None)
        if len(grown) == 4:
            raise KeyboardInterrupt
        return grow_tree(*arguments, **options)

    monkeypatch.setattr(trainer, "grow_tree", failing_once)
    with pytest.raises(KeyboardInterrupt):
        train_forest(TOY_RECIPE, toy_run(tmp_path))
    assert_same_model(train_forest(TOY_RECIPE, toy_run(tmp_path)), models["forest"])
    assert len(grown) == 1 + sum(stage.trees.count for stage in models["forest"].stages)


@pytest.mark.parametrize(
    ("recipe_change", "run_change"),
    [({"images": 150}, {}), ({"balance": 0.1}, {}), ({}, {"seed": 2}), ({}, {"scenes": ToyScenes(0.3)})],
)
def test_a_changed_run_takes_nothing_stale_from_its_folder(tmp_path, recipe_change, run_change):
    train_forest(TOY_RECIPE, toy_run(tmp_path / "used"))
    recipe = replace(TOY_RECIPE, **recipe_change)
    assert_same_model(*(train_forest(recipe, toy_run(tmp_path / name, **run_change)) for name in ("used", "fresh")))


@pytest.mark.parametrize("kind", KINDS)
def test_fine_tuning_keeps_the_splits_and_moves_the_leaves(models, kind, tmp_path):
    scenes, start = ToyScenes(joints_behind_m=0.5), models[kind]
    tuned = train_forest(TOY_RECIPE, toy_run(tmp_path, kind, scenes=scenes, start=start))
    for before, after in zip(start.stages, tuned.stages, strict=True):
        np.testing.assert_array_equal(before.splits.probes, after.splits.probes)
    assert figures(start, scenes)[3] > 0.35 and figures(tuned, scenes)[3] < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_fine_tuning_on_a_few_samples_forgets_nothing(models, kind, tmp_path):
    recipe = replace(TOY_RECIPE, head=replace(TOY_RECIPE.head, leaf_samples=100))
    tuned = train_forest(recipe, toy_run(tmp_path, kind, start=models[kind]))
    assert figures(tuned, ToyScenes())[2] > figures(models[kind], ToyScenes())[2] - 0.01


def test_scenes_without_people_are_refused(tmp_path):
    with pytest.raises(InputError, match="no people"):
        train_forest(TOY_RECIPE, toy_run(tmp_path, scenes=ToyScenes(people=False)))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"images": 0}, "images"),
        ({"images": 8, "gates": [{}]}, "images"),
        ({"head": {"trees": 0}}, "trees"),
        ({"head": {"trees": 4, "leaves": 300_000}}, "leaves"),
        ({"head": {"node_samples": 40_000}}, "node_samples"),
        ({"gates": [{"recall": 1.5}]}, "recall"),
        ({"patches": {"side": 4}}, "odd"),
        ({"mlp": {"inputs": 9}}, "inputs"),
        ({"max_offset_mm": 5000}, "max_offset_mm"),
    ],
)
def test_impossible_recipes_are_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        from_table(ForestRecipe, table)


def test_the_shipped_recipes_share_images_and_gates():
    recipes = [load_recipe(kind) for kind in KINDS]
    forests = [from_table(ForestRecipe, recipe.forest) for recipe in recipes]
    assert all(isinstance(gate, GateRecipe) for gate in forests[0].gates)
    for recipe, forest in zip(recipes, forests, strict=True):
        assert (recipe.seed, recipe.scene_table()) == (recipes[0].seed, recipes[0].scene_table())
        assert replace(forest, head=forests[0].head, patches=forests[0].patches, mlp=forests[0].mlp) == forests[0]
