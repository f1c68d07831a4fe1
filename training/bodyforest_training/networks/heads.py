"""What sits on the backbone: a gate, and either a softmax or a forest. All read channels in units of STEPS."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bodyforest_kernels.structures import ChannelLeaves, Gate, Head, LinearSplits, Trees
from bodyforest_protocol import Schema
from bodyforest_training.networks import routing
from bodyforest_training.networks.activation import CEILING, STEPS
from bodyforest_training.networks.backbone import quantise, to_numpy
from bodyforest_training.networks.precision import quickest_type
from bodyforest_training.networks.renaming import FIRST_WEIGHT_LOGIT

#: A cell passes the gate from this probability of being a person; the head has the last word.
GATE_PROBABILITY = 0.2
GATE_LOGIT = math.log(GATE_PROBABILITY / (1 - GATE_PROBABILITY))
#: What one unit of a trained output is worth: metres of a person, and logits of a weight. It evens out their gradients.
_OFFSET_UNIT_M, _WEIGHT_UNIT = 0.1, 3.0
#: The same for the parts' logits. A hybrid's have far to go, from a dNDF's sharp leaves, at a low learning rate.
_SOFTMAX_UNIT, _REFITTED_UNIT = 1.0, 6.0
#: The share of a hybrid's part loss that is the dNDF's, which keeps its splits in step with the backbone.
_ROUTING_LOSS_SHARE = 0.3
#: The share of the leaves' counts that is renewed each step.
_LEAF_RENEWAL = 0.02
#: Leaves that a dNDF reaches with less than this are left out at inference.
_MIN_REACH = 0.01
#: Visits to one leaf are multiplied by its model this many at a time.
_BLOCK = 32


class Prediction(NamedTuple):
    part_loss: Tensor  # (cells,)
    parts: Tensor  # (cells, labels) probabilities
    votes: Tensor  # (cells, joints, 4), the weight as a logit


def _stored_splits(weights: Tensor, bias: Tensor) -> LinearSplits:
    steps, scales = quantise(weights, 127)
    whole_bias = (bias * STEPS / scales).round().clamp(-1e9, 1e9)
    return LinearSplits(to_numpy(steps, np.int8), to_numpy(whole_bias, np.int32), to_numpy(scales / STEPS, np.float32))


def _trainable_splits(splits: LinearSplits) -> tuple[Tensor, Tensor]:
    weights, bias = splits.weights * splits.scales[:, None] * STEPS, splits.bias * splits.scales
    return torch.tensor(weights).float(), torch.tensor(bias).float()


class GateHead(nn.Module):
    """One linear split, so that background leaves after a single dot product."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, 1)

    def forward(self, channels: Tensor) -> Tensor:
        return torch.as_tensor(self.linear(channels))[..., 0].float()

    def load(self, gate: Gate) -> None:
        if isinstance(gate.splits, LinearSplits) and len(gate.splits) == 1:
            weights, bias = _trainable_splits(gate.splits)
            self.linear.weight.data, self.linear.bias.data = weights, bias + GATE_LOGIT

    def stored(self) -> Gate:
        splits = _stored_splits(self.linear.weight, self.linear.bias - GATE_LOGIT)
        return Gate(Trees.complete(1, 1), splits, np.array([0, 255], np.uint8), 128)


class LeafModels(nn.Module):
    """A linear model of the channels for each leaf: its votes, and then its parts' logits if those have a `part_unit`.

    Votes are held as one shared model, which learns quickly, plus the leaf's own. Parts are the leaf's alone.
    """

    units: Tensor

    def __init__(self, schema: Schema, leaves: int, channels: int, part_unit: float | None) -> None:
        super().__init__()
        self._votes = 4 * len(schema.joints)
        vote_units = [_OFFSET_UNIT_M * schema.size] * 3 + [_WEIGHT_UNIT]
        units = vote_units * len(schema.joints) + ([part_unit] * len(schema.labels) if part_unit else [])
        self.shared = nn.Parameter(torch.zeros(channels + 1, self._votes))  # the bias is the last row
        self.shared.data[-1, 3::4] = FIRST_WEIGHT_LOGIT
        self.own = nn.Parameter(torch.zeros(leaves, channels + 1, len(units)))
        self.register_buffer("units", torch.tensor(units))

    def _widened(self) -> Tensor:
        return functional.pad(self.shared, (0, len(self.units) - self._votes))

    def _models(self) -> Tensor:
        return (self.own + self._widened()) * self.units

    def _votes_and_logits(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The forest's votes and each tree's logits, from values shaped (trees, cells, votes + logits)."""
        votes, logits = torch.split(values, [self._votes, values.shape[2] - self._votes], 2)
        return torch.unflatten(votes.mean(0), 1, (self._votes // 4, 4)), logits.transpose(0, 1)

    def blended(self, channels: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """For soft routing. `shares` is (cells, trees, leaves), summing to one in a tree."""
        x = functional.pad(channels, (0, 1), value=1.0)
        narrow = quickest_type(x.device.type)  # the outer product is by far the largest array of a step
        outer = (shares.to(narrow).transpose(0, 1)[..., None] * x.to(narrow)[:, None]).flatten(2)
        values = x @ self._widened() + outer @ self.own.to(narrow).view(len(outer), outer.shape[2], len(self.units))
        return self._votes_and_logits(values * self.units)

    def of_one_leaf(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        model = self._models()[0]
        return self._votes_and_logits(torch.addmm(model[-1], channels, model[:-1])[None])

    def picked(self, channels: Tensor, leaves: Tensor) -> tuple[Tensor, Tensor]:
        """For crisp routing, to `leaves` (trees, cells). Visits are sorted into blocks that share a leaf's model."""
        visits, count = leaves.flatten(), len(self.own)
        in_order, order = visits.sort()
        sizes = torch.zeros(count, dtype=torch.int64, device=visits.device).index_add_(
            0, visits, torch.ones_like(visits)
        )
        spare = -sizes % _BLOCK
        in_blocks = torch.arange(len(visits), device=visits.device) + (spare.cumsum(0) - spare)[in_order]
        places, blocks = torch.empty_like(order).scatter_(0, order, in_blocks), len(visits) // _BLOCK + count
        block_leaves = visits.new_zeros(blocks).scatter_(0, places // _BLOCK, visits)
        x = functional.pad(channels, (0, 1), value=1.0).repeat(len(leaves), 1)
        x = x.new_zeros(blocks * _BLOCK, x.shape[1]).index_copy(0, places, x).view(blocks, _BLOCK, -1)
        values = (x @ self._models().index_select(0, block_leaves)).flatten(0, 1).index_select(0, places)
        return self._votes_and_logits(values.view(*leaves.shape, -1))

    def load(self, leaves: ChannelLeaves) -> None:
        """Leaves of another number give only their mean."""
        weights = np.zeros((*leaves.vote_weights.shape[:2], self._votes + leaves.part_logits.shape[1]), np.float32)
        weights[..., : self._votes] = leaves.vote_weights
        weights[:, : leaves.part_weights.shape[1], self._votes :] = leaves.part_weights
        bias = np.c_[leaves.vote_bias, leaves.part_logits][:, None]
        models = torch.tensor(np.concatenate([weights / CEILING, bias], axis=1))[..., : len(self.units)] / self.units
        self.shared.data.copy_(models.mean(0)[:, : self._votes])
        self.own.data.copy_((models if len(models) == len(self.own) else models.mean(0)) - self._widened().detach())

    def stored(self, fixed_logits: Tensor | None = None) -> ChannelLeaves:
        """Models without parts need `fixed_logits` for them."""
        models = self._models()
        votes, parts = models[..., : self._votes], models[..., self._votes :]
        if fixed_logits is not None:
            parts = fixed_logits[:, None]
        return ChannelLeaves(
            to_numpy(parts[:, -1], np.float32),
            to_numpy(parts[:, :-1] * CEILING, np.float16),
            to_numpy(votes[:, -1], np.float32),
            to_numpy(votes[:, :-1] * CEILING, np.float16),
        )


def _softmax_prediction(votes: Tensor, logits: Tensor, labels: Tensor) -> Prediction:
    """From each tree's logits, (cells, trees, labels)."""
    logs = logits.log_softmax(2)
    losses = -logs.gather(2, labels[:, None, None].expand(-1, logits.shape[1], 1))
    return Prediction(losses.mean((1, 2)), logs.detach().exp().mean(1), votes)


class SoftmaxHead(nn.Module):
    def __init__(self, schema: Schema, channels: int) -> None:
        super().__init__()
        self.models = LeafModels(schema, 1, channels, _SOFTMAX_UNIT)

    def forward(self, channels: Tensor, labels: Tensor) -> Prediction:
        return _softmax_prediction(*self.models.of_one_leaf(channels), labels)

    def load(self, head: Head) -> None:
        assert isinstance(head.leaves, ChannelLeaves)
        self.models.load(head.leaves)

    def stored(self) -> Head:
        nothing = self.models.shared[:-1, :0].T
        return Head(Trees.complete(1, 0), _stored_splits(nothing, nothing[:, 0]), self.models.stored())


class ForestHead(nn.Module):
    """A dNDF, or with `crisp` the hybrid that is annealed from one.

    A crisp leaf cannot blend with its neighbours, so a hybrid's leaves have a model for parts as well as for votes.

    `sharpness` is a tensor so that a captured CUDA graph follows it.
    """

    counts: Tensor  # (trees, leaves, labels), a running mean of the leaf update
    new_counts: Tensor  # the last batch's
    sharpness: Tensor

    def __init__(self, schema: Schema, channels: int, trees: int, depth: int, crisp: bool) -> None:
        super().__init__()
        self._trees, self._depth, self._crisp = trees, depth, crisp
        self.splits = nn.Linear(channels, trees * (2**depth - 1))
        self.models = LeafModels(schema, trees * 2**depth, channels, _REFITTED_UNIT if crisp else None)
        # Decisive from the start, so that the leaves differ and the splits get a gradient.
        self.splits.weight.data = (
            functional.normalize(self.splits.weight.data - self.splits.weight.data.mean(1, True)) * 2
        )
        self.register_buffer("counts", torch.full((trees, 2**depth, len(schema.labels)), 1e-3))
        self.register_buffer("new_counts", self.counts.clone())
        self.register_buffer("sharpness", torch.tensor(1.0))
        self.is_hard = False

    @property
    def leaves(self) -> Tensor:
        return functional.normalize(self.counts, p=1, dim=2, eps=1e-30) * (1 - 1e-4 * self.counts.shape[2]) + 1e-4

    def forward(self, channels: Tensor, labels: Tensor) -> Prediction:
        logits = (self.splits(channels) * self.sharpness).view(len(channels), self._trees, -1)
        soft = routing.reach(logits.sigmoid())
        leaves = self.leaves
        added = routing.likelihoods(soft, leaves, labels)
        loss = -added.sum(2).log().mean(1)
        with torch.no_grad():
            self.new_counts.copy_(routing.leaf_counts(added, labels, leaves.shape[2]))
        if not self._crisp:
            parts = soft.detach().flatten(1) @ leaves.flatten(0, 1) / self._trees
            return Prediction(loss, parts, self.models.blended(channels, soft)[0])
        if self.is_hard:  # leaves learn from the cells that inference sends them, and splits from the soft loss
            votes, part_logits = self.models.picked(channels, routing.walk(logits.detach() > 0))
        else:
            votes, part_logits = self.models.blended(channels, soft)
        prediction = _softmax_prediction(votes, part_logits, labels)
        return prediction._replace(part_loss=prediction.part_loss.lerp(loss, _ROUTING_LOSS_SHARE))

    def update_leaves(self) -> None:
        self.counts.lerp_(self.new_counts + 1e-6, _LEAF_RENEWAL)

    def leaf_entropy(self) -> float:
        """The mean over leaves, in bits."""
        return float(-(self.leaves * self.leaves.log2()).sum(2).mean())

    def _file_order(self) -> Tensor:
        """The file lists splits level by level over the whole forest; here they go tree by tree."""
        numbers = torch.arange(len(self.splits.bias)).view(self._trees, -1)
        return torch.cat([numbers[:, 2**level - 1 : 2 ** (level + 1) - 1].flatten() for level in range(self._depth)])

    def load(self, head: Head) -> None:
        """Trees of another shape are started afresh."""
        leaves, splits = head.leaves, head.splits
        assert isinstance(leaves, ChannelLeaves) and isinstance(splits, LinearSplits)
        self.models.load(leaves)
        if (head.trees.count, head.trees.depth, len(splits)) == (self._trees, self._depth, len(self.splits.bias)):
            order = self._file_order()
            self.splits.weight.data[order], self.splits.bias.data[order] = _trainable_splits(splits)
            self.counts = torch.tensor(leaves.part_logits).softmax(1).view_as(self.counts) * 10

    def stored(self) -> Head:
        order = self._file_order()
        # Without the sharpness, which crisp routing ignores and fine-tuning applies afresh.
        splits = _stored_splits(self.splits.weight[order], self.splits.bias[order])
        leaves = self.models.stored(None if self._crisp else self.leaves.log().flatten(0, 1))
        min_reach = None if self._crisp else min(_MIN_REACH, 0.7 * 2.0**-self._depth)
        return Head(Trees.complete(self._trees, self._depth), splits, leaves, min_reach)
