"""Training a model's judge on the model's own candidates, so that confidences are probabilities."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bodyforest_kernels.arrays import F32
from bodyforest_kernels.structures import Judge
from bodyforest_kernels.structures.decoder import TRAIT_COUNT
from bodyforest_kernels.structures.leaves import JOINT_COUNT
from bodyforest_models import Model
from bodyforest_models.backends.cpu import CpuBackend
from bodyforest_protocol import BodyforestError
from bodyforest_training.matching import hits, match_people
from bodyforest_training.synthesis import Scene

_UNITS, _STEPS, _BATCH = 48, 2500, 256
#: Noise on the standardised traits. It keeps the judge from leaning on any one, whose real values may differ.
_TRAIT_NOISE = 0.25


def gather_candidates(model: Model, scenes: Iterable[Scene]) -> tuple[F32, F32]:
    """Each candidate's traits, and its truth: whether it is a person, then whether each joint is right."""
    backend = CpuBackend(replace(model, decoder=replace(model.decoder, judge=Judge.undecided())))
    traits, truths = [], []
    for scene in scenes:
        found = backend.detect(scene.frame)
        matches = match_people(scene, found.positions_m, found.person_map)
        is_person = np.isin(np.arange(len(found.positions_m)), list(matches))
        traits.append(backend.traits())
        truths.append(np.c_[is_person, hits(scene, found.positions_m, matches)])
    return np.concatenate(traits), np.concatenate(truths).astype(np.float32)


def fit_judge(traits: F32, truths: F32, seed: int, ghost_cost: float) -> Judge:
    if not len(traits):
        raise BodyforestError(
            "the model finds no candidate in held-out scenes: in a new --folder, train for longer or --from a model"
        )
    torch.manual_seed(seed)
    mean, spread = torch.tensor(traits.mean(0)), torch.tensor(traits.std(0) + 0.01)
    inputs, targets = (torch.tensor(traits) - mean) / spread, torch.tensor(truths)
    hidden, output = nn.Linear(TRAIT_COUNT, _UNITS), nn.Linear(TRAIT_COUNT + _UNITS, 1 + JOINT_COUNT)
    optimiser = torch.optim.AdamW([*hidden.parameters(), *output.parameters()], weight_decay=0.3)
    for step in range(_STEPS):
        picks = torch.randint(len(inputs), (_BATCH,))
        x, wanted = inputs[picks] + _TRAIT_NOISE * torch.randn(_BATCH, TRAIT_COUNT), targets[picks]
        losses = functional.binary_cross_entropy_with_logits(
            output(torch.cat([x, hidden(x).relu()], 1)), wanted, reduction="none"
        )
        loss = (losses[:, 0] + losses[:, 1:].mean(1) * wanted[:, 0]).mean()  # only people have joints
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / _STEPS)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()

    output.bias.data[0] -= math.log(ghost_cost)  # divides the odds of being a person
    arrays = []
    for layer in (hidden, output):  # fold the standardisation in
        weights = layer.weight.detach().clone()
        weights[:, :TRAIT_COUNT] /= spread
        arrays += [weights.numpy(), (layer.bias.detach() - weights[:, :TRAIT_COUNT] @ mean).numpy()]
    return Judge(*arrays)


def calibrate(model: Model, scenes: Iterable[Scene], seed: int, ghost_cost: float) -> Model:
    judge = fit_judge(*gather_candidates(model, scenes), seed, ghost_cost)
    return replace(model, decoder=replace(model.decoder, judge=judge))
