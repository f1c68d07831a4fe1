"""A gesture model in PyTorch, and fitting it to runs of ticks."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from bodyforest.validation import within
from bodyforest_models.gestures import GestureModel
from bodyforest_protocol import InputError
from bodyforest_training.networks.routing import reach
from bodyforest_training.synthesis.geometry import Array

log = logging.getLogger(__name__)

_Size = Annotated[int, *within(1, 1024, "a whole number")]
_Share = Annotated[float, *within(0, 0.9)]


@dataclass(frozen=True)
class NetworkRecipe:
    hidden: _Size
    channels: _Size
    spans: tuple[Annotated[int, *within(0, 300, "a whole number")], ...]
    trees: _Size
    depth: Annotated[int, *within(1, 6, "a whole number")]
    steps: Annotated[int, *within(10, 10**7, "a whole number")]
    runs_a_step: _Size
    ticks_a_run: _Size  # how many of a run's ticks are scored in one step
    rate: Annotated[float, *within(1e-5, 1)]
    weight_decay: _Share
    dropout: _Share
    threshold: Annotated[float, *within(0.05, 1)]

    def __post_init__(self) -> None:
        if len(self.spans) < 2 or min(np.diff(self.spans)) < 1:
            raise InputError(f"network.spans must be rising numbers of ticks, not {list(self.spans)}")


class Runs(NamedTuple):
    """Runs of ticks of one length, each of one person from when they were first seen."""

    inputs: Array  # (runs, ticks, inputs)
    events: Array  # (runs, ticks, 1 + events): which answers are right, no event first
    postures: Array  # (runs, ticks, postures or 0), likewise


@cache
def _span_shares(spans: tuple[int, ...], length: int) -> Tensor:
    """(tick, span, tick): how much each tick counts in each span before each tick."""
    edges, ticks = torch.tensor(spans), torch.arange(length)
    newest, oldest = (ticks[:, None] - edges[:-1])[..., None], (ticks[:, None] - edges[1:] + 1)[..., None]
    counts = ((oldest <= ticks) & (ticks <= newest)).float()
    counts[..., 0] += edges.diff() - counts.sum(2)  # the first tick stands for all before it
    return counts / edges.diff()[:, None]


class Network(nn.Module):
    def __init__(self, recipe: NetworkRecipe, sample: Runs) -> None:
        """`sample` gives the numbers of inputs and scores, and the inputs' usual size."""
        super().__init__()
        self.recipe, self.event_scores = recipe, sample.events.shape[2]
        inputs = torch.from_numpy(sample.inputs).float().flatten(0, 1)
        # An input that never varies is left unread, since nothing says what another value of it would mean.
        self.means, self.spreads = inputs.mean(0), (inputs.std(0) + 0.02).where(inputs.std(0) > 1e-6, torch.inf)
        self.first, self.second = nn.Linear(inputs.shape[1], recipe.hidden), nn.Linear(recipe.hidden, recipe.channels)
        self.splits = nn.Linear((len(recipe.spans) - 1) * recipe.channels, recipe.trees * (2**recipe.depth - 1))
        scores = self.event_scores + sample.postures.shape[2]
        self.leaves = nn.Parameter(0.1 * torch.randn(recipe.trees, 2**recipe.depth, scores))
        self.dropout = nn.Dropout(recipe.dropout)

    def forward(self, inputs: Tensor, ticks: Tensor) -> Tensor:
        """The scores at some (runs, n) ticks of (runs, ticks, inputs)."""
        recipe, (runs, length, _) = self.recipe, inputs.shape
        channels = self.second(self.first((inputs - self.means) / self.spreads).relu()).relu()
        means = _span_shares(recipe.spans, length)[ticks].flatten(1, 2) @ channels
        means = means.view(*ticks.shape, -1) * self.dropout(torch.ones(runs, 1, self.splits.in_features))
        rights = (-self.splits(means.flatten(0, 1))).sigmoid().T.contiguous()  # ticks last, for long vector loops
        reached = reach(rights.view(recipe.trees, -1, rights.shape[1]), axis=1)
        return (reached.flatten(0, 1).T @ self._leaf_scores().flatten(0, 1)).view(*ticks.shape, -1)

    def _leaf_scores(self) -> Tensor:
        """Scaled so that they learn as fast as the layers do."""
        return 8 * self.leaves

    def loss(self, runs: Runs, random: np.random.Generator) -> Tensor:
        """Minus the log of the chance of a right answer, at ticks drawn with a leaning to where an event is due."""
        odds = np.where(runs.events[..., 0], 1.0, 4.0)
        ticks = np.argsort(random.exponential(size=odds.shape) / odds, axis=1)[:, : self.recipe.ticks_a_run]
        scores = self(torch.from_numpy(runs.inputs).float(), torch.from_numpy(ticks))
        total = torch.zeros(())
        parts = scores.tensor_split([self.event_scores], 2)
        for own, right in zip(parts, (runs.events, runs.postures), strict=True):
            if right.shape[2]:
                is_wrong = torch.from_numpy(~np.take_along_axis(right, ticks[..., None], 1))
                total = total + (own.logsumexp(2) - own.masked_fill(is_wrong, -60).logsumexp(2)).mean()
        return total

    @torch.no_grad()
    def export(self, **facts: Any) -> GestureModel:
        """`facts` are the fields of a model that are not learnt."""

        def matrix(weights: Tensor, bias: Tensor) -> Array:
            return torch.cat([weights, bias[:, None]], 1).numpy()

        first = self.first.weight / self.spreads
        return GestureModel(
            threshold=self.recipe.threshold,
            spans=np.array(self.recipe.spans, np.int32),
            first_layer=matrix(first, self.first.bias - first @ self.means),
            second_layer=matrix(self.second.weight, self.second.bias),
            splits=matrix(self.splits.weight, self.splits.bias),
            leaves=self._leaf_scores().numpy(),
            **facts,
        )


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """They slow a processor down. The setting is the thread's, so left on it would change the caller's arithmetic."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_subnormals()
def fit(recipe: NetworkRecipe, draw: Callable[[int], Runs], random: np.random.Generator) -> Network:
    """Train a network on what `draw` gives, which is asked for a number of runs."""
    torch.manual_seed(int(random.integers(2**31)))
    network = Network(recipe, draw(128))
    optimiser = torch.optim.AdamW(network.parameters(), recipe.rate, weight_decay=recipe.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.rate, recipe.steps, pct_start=0.15)
    losses = []
    for step in range(1, recipe.steps + 1):
        loss = network.loss(draw(recipe.runs_a_step), random)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 1000 == 0:
            log.info("step %d of %d: loss %.4f", step, recipe.steps, np.mean(losses[-1000:]))
    return network.eval()
