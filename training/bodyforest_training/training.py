"""From a recipe to a finished model file, whatever the kind."""

import json
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from bodyforest.validation import from_table
from bodyforest_kernels.cuda.driver import require_gpu
from bodyforest_models import Model, Pair, load_model, save_model
from bodyforest_models.file import stamp
from bodyforest_protocol import InputError, Schema, UnavailableError
from bodyforest_protocol.atomic import atomic_path
from bodyforest_training.calibration import calibrate
from bodyforest_training.clips import ClipFolder, Variation, VariedClips
from bodyforest_training.clips.files import JOINTS_FILE
from bodyforest_training.clips.recipes import changes_for
from bodyforest_training.folders import open_folder
from bodyforest_training.forests import ForestRecipe, train_forest
from bodyforest_training.networks.recipe import NetworkRecipe
from bodyforest_training.networks.trainer import train_network
from bodyforest_training.networks.windows import for_windows
from bodyforest_training.recipes import Recipe, load_recipe
from bodyforest_training.run import MODEL_FILE, Run
from bodyforest_training.scenes import Scenes
from bodyforest_training.schemas import aiming_joints, finder_schema
from bodyforest_training.synthesis import SceneFolder

log = logging.getLogger(__name__)
#: The recipes of finders and looks are for minutes of a GPU, in which a CPU would take a few dozen steps.
_PAIR_ON_CPU = {"max_minutes": 45.0, "batch": 24, "max_reuse": 2.0, "pool_images": 20_000}
#: With such small batches, a trained model would forget more than it learns at the full rate.
_FINE_TUNING = {"learning_rate": 0.0004, "backbone_share": 0.35, "crisp_from": 0.0}


@dataclass(frozen=True)
class Job:
    """Where and on what a recipe is run."""

    folder: Path
    scenes: Path | None = None
    motions: Path | None = None
    start: str | Path | None = None
    device: str = "auto"
    workers: int | None = None
    cluster: str | None = None
    finder: str | Path | None = None


def _device(asked: str, is_network: bool) -> str:
    if asked not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, not {asked!r}")
    if asked == "cpu":
        return asked
    try:
        if not is_network:
            require_gpu()
        elif not torch.cuda.is_available():
            raise UnavailableError("PyTorch sees no GPU")
    except UnavailableError as obstacle:
        if asked == "cuda":
            raise
        log.info("training on the CPU: %s", obstacle)
        return "cpu"
    log.info("training on the GPU")
    return "cuda"


def _folder(job: Job, start: Model | None) -> SceneFolder | ClipFolder | None:
    return open_folder(job.scenes, job.motions, start=start.schema if start else None) if job.scenes else None


def recipe_for(kind: str, job: Job, *changes: Mapping[str, Any]) -> Recipe:
    """The kind's shipped recipe, suited to the job's device and clips, and then with `changes`."""
    asked = load_recipe(kind, *changes)
    start = _start(asked, job.start) if job.start and job.scenes else None
    folder = _folder(job, start)
    if isinstance(folder, ClipFolder):
        return load_recipe(kind, changes_for(kind, folder, start), *changes)
    if (asked.traits.finds or asked.traits.finder) and (job.device == "cpu" or not torch.cuda.is_available()):
        return load_recipe(kind, {"network": _PAIR_ON_CPU | (_FINE_TUNING if job.start else {})}, *changes)
    return asked


def _scenes(recipe: Recipe, folder: SceneFolder | ClipFolder | None, job: Job) -> Scenes:
    if isinstance(folder, ClipFolder):
        clips, schema = (
            VariedClips(folder, from_table(Variation, recipe.clips or {}, "clips"), recipe.seed),
            folder.schema,
        )
        counts = len(folder), len(schema.labels), len(schema.joints), "half" if clips.mirrors else "none"
        log.info("%d frames with %d labels and %d joints; %s are shown in a mirror", *counts)
        return Scenes(clips, recipe.focal_px, recipe.image_shape, may_mirror=False)
    if recipe.clips is not None:
        raise InputError("the [clips] table goes with --scenes and a folder of labelled clips")
    if folder is not None:
        return Scenes(folder, recipe.focal_px, recipe.image_shape)
    source = recipe.traits.synthesiser(recipe.scene_table(), recipe.seed, job.motions)
    return Scenes(source, recipe.focal_px, recipe.image_shape, views=recipe.views)


def claim_folder(folder: Path, record: dict[str, Any]) -> None:
    """A folder holds one run, so that a checkpoint is never resumed under another recipe or a model overwritten."""
    path = folder / "run.json"
    if path.exists():
        try:
            earlier = dict(json.loads(path.read_text()))
        except ValueError, TypeError:
            raise InputError(f"{path} is not a run's record: give a new --folder, or remove it") from None
        if changed := [name for name in {**earlier, **record} if earlier.get(name) != record.get(name)]:
            raise InputError(f"{folder} holds a run with another {changed[0]!r}: give a new --folder, or remove it")
    elif (folder / MODEL_FILE).exists():
        raise InputError(f"{folder} already holds a {MODEL_FILE}: give a new --folder")
    else:
        with atomic_path(path) as partial:
            partial.write_text(json.dumps(record, indent=2))


def _half(stored: Model | Pair, wants_look: bool) -> Model:
    return stored if isinstance(stored, Model) else stored.look if wants_look else stored.finder


def _start(recipe: Recipe, name: str | Path) -> Model:
    """The model to fine-tune. A look may also start from a network that reads whole frames."""
    stored = load_model(name)
    start = _half(stored, not recipe.traits.finds)
    fits = start.backbone is not None if recipe.traits.is_network else start.kind == recipe.kind
    if not fits or (start.window_px and not recipe.window_px):
        raise InputError(f"a {recipe.kind} cannot start from a {stored.kind}")
    return for_windows(start) if recipe.window_px and not start.window_px else start


def _schema(recipe: Recipe, shown: Schema) -> Schema:
    """The model's, for scenes of the schema `shown`."""
    finds = recipe.traits.finds
    if (finds or recipe.window_px) and not shown.joints:
        raise InputError(f"a {recipe.kind} needs joints, and the folder has no {JOINTS_FILE}")
    if finds is None:
        return shown
    return (
        finds if (aiming_joints(finds), finds.axis_m) == (aiming_joints(shown), shown.axis_m) else finder_schema(shown)
    )


def _finder(recipe: Recipe, job: Job, schema: Schema) -> Model | None:
    """The one that a look is trained for: as given, or else that of the pair it starts from, or the shipped one."""
    if not recipe.window_px:
        if job.finder:
            raise InputError(f"--finder goes with a look, such as body, not with {recipe.kind}")
        return None
    starts_from_pair = job.start and isinstance(load_model(job.start), Pair)
    name = job.finder or (job.start if job.start and starts_from_pair else recipe.kind)
    finder = _half(load_model(name), wants_look=False)
    if finder.window_px or len(finder.schema.labels) > 2 or not finder.decoder:
        raise InputError(f"{name} holds no finder: make one with `bodyforest train {recipe.traits.finder}`")
    if aiming_joints(finder.schema) != aiming_joints(schema):
        joints, command = ", ".join(dict.fromkeys(aiming_joints(schema))), f"bodyforest train {recipe.traits.finder}"
        raise InputError(f"the finder of {name} does not aim by {joints}: give --finder one from `{command}`")
    return finder


def _learn(recipe: Recipe, job: Job) -> tuple[Model | None, Run]:
    """The model before its judge is trained."""
    settings: NetworkRecipe | ForestRecipe
    if recipe.traits.is_network:
        settings = from_table(NetworkRecipe, recipe.network or {}, "network")
        if job.cluster:
            raise InputError(f"--cluster grows trees; run a {recipe.kind} under torchrun instead")
    else:
        settings = from_table(ForestRecipe, recipe.forest or {}, "forest")
    start = _start(recipe, job.start) if job.start else None
    if start and not recipe.window_px and start.focal_px != recipe.focal_px:
        raise InputError(f"the model to start from has focal_px {start.focal_px}, and the recipe {recipe.focal_px}")
    scenes = _scenes(recipe, _folder(job, start), job)
    schema = _schema(recipe, scenes.source.schema)
    finder = _finder(recipe, job, schema)
    decoder, device = recipe.undecided_decoder(schema), _device(job.device, recipe.traits.is_network)
    scenes.source.prepare()
    run = Run(
        recipe.traits.model,
        recipe.seed,
        recipe.focal_px,
        decoder,
        scenes,
        job.folder,
        job.workers or max(1, (os.process_cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))),
        device,
        job.cluster,
        start,
        schema,
        round(recipe.max_range_m * 1000),
        recipe.window_px,
        finder,
    )

    record = recipe.as_table() | {"data": scenes.source.describe()}
    if start and job.start:
        record["from"] = {"sha256": stamp(job.start).sha256, **start.recipe}
    record = json.loads(json.dumps(record))
    claim_folder(job.folder, record)
    model = train_network(settings, run) if isinstance(settings, NetworkRecipe) else train_forest(settings, run)
    return model and replace(model, recipe=record), run


def train_model(recipe: Recipe, job: Job) -> Path | None:
    """Returns the model file, or None in the processes of a `torchrun` that do not write it."""
    model, run = _learn(recipe, job)
    if model is None:
        return None
    finished = Pair(run.finder, model) if run.finder else model
    if model.decoder:
        log.info("training the judge on held-out scenes")
        scenes = run.scenes.held_out(recipe.calibration_scenes, run.workers)
        finished = calibrate(finished, scenes, run.scenes.source.schema, recipe.seed, recipe.ghost_cost)
    save_model(finished, job.folder / MODEL_FILE)
    run.curves.draw()
    return job.folder / MODEL_FILE
