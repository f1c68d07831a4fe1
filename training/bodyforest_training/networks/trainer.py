"""The training loop: its schedule, checkpoints and curves. Under `torchrun`, each process runs it."""

import json
import math
import operator
import os
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import distributed

from bodyforest_models import Model
from bodyforest_protocol import BodyforestError, InputError
from bodyforest_protocol.atomic import atomic_path
from bodyforest_training.networks.feed import feeding
from bodyforest_training.networks.heads import ForestHead
from bodyforest_training.networks.images import FrameImages, Images
from bodyforest_training.networks.network import FIGURES, Network
from bodyforest_training.networks.recipe import NetworkRecipe
from bodyforest_training.networks.step import Stepper, optimisers
from bodyforest_training.networks.windows import WindowImages
from bodyforest_training.run import Run
from bodyforest_training.scenes import HELD_OUT

REPORTS = 50
#: Steps wait for this many batches of images, lest the first few be learnt by heart.
_FIRST_BATCHES = 20


@dataclass
class _Progress:
    step: int = 0
    seconds: float = 0.0
    chunks: int = 0  # of scenes, used so far
    share: float = 0.0  # of the run


def _save(path: Path, network: Network, steppers: list[torch.optim.Optimizer], progress: _Progress) -> None:
    tensors = dict(network.state_dict())
    for which, optimiser in enumerate(steppers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{which}/{index}/{name}": value for name, value in state.items()}
    with atomic_path(path) as partial:
        contiguous = {name: tensor.contiguous() for name, tensor in tensors.items()}
        safetensors.torch.save_file(contiguous, partial, {"progress": json.dumps(asdict(progress))})


def _resume(path: Path, network: Network, steppers: list[torch.optim.Optimizer]) -> _Progress:
    if not path.exists():
        return _Progress()
    tensors, states = safetensors.torch.load_file(path), [optimiser.state_dict() for optimiser in steppers]
    for key in [key for key in tensors if key.startswith("optimiser/")]:
        _, which, index, name = key.split("/")
        states[int(which)]["state"].setdefault(int(index), {})[name] = tensors.pop(key)
    network.load_state_dict(tensors)
    for layer in network.backbone.convolutions:
        layer.resume()
    for optimiser, state in zip(steppers, states, strict=True):
        optimiser.load_state_dict(state)
    with safetensors.safe_open(path, "numpy") as file:
        return _Progress(**json.loads(file.metadata()["progress"]))


def _join_processes(device_type: str) -> tuple[int, int, torch.device]:
    """This process's rank, the number of processes, and its device."""
    device = torch.device(device_type)
    if device_type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0"))))
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    if not distributed.is_torchelastic_launched():
        return 0, 1, device
    distributed.init_process_group("nccl" if device_type == "cuda" else "gloo")
    return distributed.get_rank(), distributed.get_world_size(), device


def _share_of_run(progress: _Progress, recipe: NetworkRecipe, device: torch.device) -> float:
    share = max(progress.step / recipe.steps, progress.seconds / 60 / (recipe.max_minutes or math.inf))
    if distributed.is_initialized() and recipe.max_minutes:  # all follow the first process's clock
        distributed.broadcast(agreed := torch.tensor(share, device=device), 0)
        return float(agreed)
    return share


def _supply(recipe: NetworkRecipe, run: Run) -> Images:
    if recipe.crop_px and not (run.window_px and all(map(operator.le, recipe.crop_px, run.window_px, strict=True))):
        raise InputError("crop_px is for a look, and must fit in its window_px")
    if run.window_px and run.finder:
        return WindowImages(run.scenes, run.finder, run.window_px, run.focal_px, recipe.crop_px, recipe.astray_share)
    return FrameImages(run.scenes, run.schema, run.max_range_mm)


def train_network(recipe: NetworkRecipe, run: Run) -> Model | None:
    """Returns None in all but the first of `torchrun`'s processes."""
    rank, processes, device = _join_processes(run.device)
    torch.manual_seed(run.seed)
    network = Network(run.kind, recipe, run.start, run.schema).to(device)
    steppers, checkpoint = optimisers(network, recipe), run.folder / "checkpoint.safetensors"
    progress = _resume(checkpoint, network, steppers)
    torch.manual_seed(run.seed + progress.step * processes + rank)

    if progress.share < 1:
        images, first_step = max(recipe.batch // processes, 1), progress.step
        first_chunk, scenes = (0, recipe.pool_images) if recipe.only_the_pool else (progress.chunks, HELD_OUT)
        supply = _supply(recipe, run)
        chunk_images = min(supply.chunk, 2 * images)
        chunks = range(first_chunk + rank, max(scenes // chunk_images, processes), processes)
        # On a GPU the loop needs a core. On a CPU it needs them all, and one thread makes images faster than it learns.
        workers = max(run.workers - 2, 1) if device.type == "cuda" else 0
        torch.set_num_threads(1 if device.type == "cuda" else run.workers)
        capacity = recipe.pool_images if recipe.only_the_pool else min(recipe.pool_images, recipe.steps * images)
        with feeding(supply, chunks, chunk_images, capacity, workers, device) as pool:
            pool.refill(min(_FIRST_BATCHES * images / recipe.max_reuse, capacity))
            step, started = Stepper(network, steppers, recipe, pool, images), time.monotonic() - progress.seconds
            while progress.share < 1:
                sums, last_step = torch.zeros(1 + len(FIGURES), device=device), progress.step
                report_at = min(progress.share + 1 / REPORTS, 1)
                while progress.share < report_at:
                    pool.refill((progress.step - first_step) * images / recipe.max_reuse)
                    sums += step(progress.share)
                    progress.step, progress.seconds = progress.step + 1, time.monotonic() - started
                    progress.share = _share_of_run(progress, recipe, device)
                figures = dict(zip(("loss", *FIGURES), (sums / (progress.step - last_step)).tolist(), strict=True))
                if not math.isfinite(figures["loss"]):
                    raise BodyforestError(f"the loss diverged before step {progress.step}: lower learning_rate")
                if isinstance(network.head, ForestHead):
                    figures["leaf_entropy_bits"] = network.head.leaf_entropy()
                progress.chunks = first_chunk + pool.made // chunk_images * processes
                if rank == 0:
                    _save(checkpoint, network, steppers, progress)
                    run.curves.write(
                        step=progress.step,
                        seconds=round(progress.seconds),
                        images=progress.chunks * chunk_images,
                        **figures,
                    )
    if distributed.is_initialized():
        distributed.destroy_process_group()
    model = network.stored(run.focal_px, run.decoder)
    return replace(model, max_range_mm=run.max_range_mm, window_px=run.window_px) if rank == 0 else None
