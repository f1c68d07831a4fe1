"""A backbone with its heads, and the loss that trains them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from bodyforest_kernels.structures import Decoder
from bodyforest_models import Model
from bodyforest_protocol import BODY, InputError, Schema
from bodyforest_training.networks.backbone import TorchBackbone
from bodyforest_training.networks.heads import GATE_LOGIT, ForestHead, GateHead, SoftmaxHead
from bodyforest_training.networks.images import Batch
from bodyforest_training.networks.losses import VoteLosses, emphasis, lengths
from bodyforest_training.networks.odds import with_odds, without_odds
from bodyforest_training.networks.precision import quickest_products
from bodyforest_training.networks.recipe import NetworkRecipe
from bodyforest_training.networks.renaming import renamed
from bodyforest_training.scenes import vote_offsets

#: The figures that `Network.forward` returns after the loss.
FIGURES = ("gate_loss", "part_loss", "vote_loss", "joint_loss", "part_accuracy", "joint_error_m")
#: The summed worth of the cells of a usual person, and how far the others are brought towards it.
_USUAL_WORTH, _RARITY_POWER = 2000.0, 0.7
#: The gate's loss is a mean over all cells, most of them easy, so it is small beside the others.
_GATE_LOSS_WEIGHT = 6.0
#: With no joints: the share of the labels' frequencies that each step renews, and the least that one counts as.
_FREQUENCY_RENEWAL, _LEAST_FREQUENCY = 0.02, 0.002
#: How much more often small parts are drawn than the torso, by the last word of their names.
_PART_EMPHASIS = {
    "wrist": 5,
    "hand": 3.5,
    "elbow": 3,
    "arm": 2,
    "ankle": 3,
    "foot": 2,
    "knee": 1.5,
    "shoulder": 2,
    "neck": 2,
}


class Network(nn.Module):
    """With a schema that has no joints there is nothing to gate or vote for, and every labelled cell may be drawn."""

    part_emphasis: Tensor
    frequencies: Tensor  # of the labels, as a running mean; only with no joints

    def __init__(self, kind: str, recipe: NetworkRecipe, start: Model | None, schema: Schema = BODY) -> None:
        super().__init__()
        self._kind, self._recipe, self._schema = kind, recipe, schema
        if unknown := set(recipe.odds or ()) - set(schema.labels):
            raise InputError(f"odds names {min(unknown)!r}, but the labels are {', '.join(schema.labels)}")
        stored = start.backbone if start else None
        self.backbone = TorchBackbone.of(stored) if stored else TorchBackbone.u_net(recipe)
        self.backbone_share = recipe.backbone_share if stored else 1.0
        if stored and (self.backbone_share < 1 or recipe.hold_statistics):
            self.backbone.hold_statistics()
            self.backbone.requires_grad_(self.backbone_share > 0)
        channels = stored.channels if stored else recipe.channels
        self.gate = GateHead(channels)
        self.head = (
            SoftmaxHead(schema, channels)
            if kind == "cnn"
            else ForestHead(schema, channels, recipe.trees, recipe.depth, kind == "hybrid")
        )
        if start:
            start = without_odds(start)
            for gate in start.gates:
                self.gate.load(gate)
            self.head.load(renamed(start.head, start.schema, schema))
        self.vote_losses = VoteLosses(schema)
        self.register_buffer("part_emphasis", emphasis(schema.labels, _PART_EMPHASIS))
        if not schema.joints:
            self.register_buffer("frequencies", torch.full((len(schema.labels),), 1 / len(schema.labels)))

    def stored(self, focal_px: int, decoder: Decoder | None) -> Model:
        pieces = self.backbone.stored(), (self.gate.stored(),) if self._schema.joints else (), self.head.stored()
        return with_odds(Model(self._kind, focal_px, *pieces, decoder, schema=self._schema), self._recipe.odds or {})

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and FIGURES. Nothing here waits for the device or changes shape, so it can be a CUDA graph."""
        return self._with_joints(batch) if self._schema.joints else self._labels_only(batch)

    def _labels_only(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with quickest_products(batch.encoded.device.type):
            channels = self.backbone(batch.encoded).flatten(0, 2)
        parts, worth = batch.parts.flatten(1).long(), batch.worth.flatten(1).float()
        totals = worth.new_zeros(len(parts), len(self.frequencies)).scatter_add_(1, parts, worth).sum(0)
        self.frequencies.lerp_(totals / totals.sum().clamp_min(1), _FREQUENCY_RENEWAL)
        chances = worth * self.frequencies.clamp_min(_LEAST_FREQUENCY).pow(-self._recipe.balance)[parts]
        cells = _draw(chances.flatten(), len(parts) * self._recipe.cells_an_image)
        labels = parts.flatten()[cells]
        prediction = self.head(channels.index_select(0, cells).float(), labels)
        loss = prediction.part_loss.mean() * (totals.sum() > 0)
        accuracy, nothing = (prediction.parts.argmax(1) == labels).float().mean(), torch.zeros_like(loss)
        return loss, torch.stack([nothing, loss, nothing, nothing, accuracy, nothing]).detach()

    def _with_joints(self, batch: Batch) -> tuple[Tensor, Tensor]:
        recipe, size = self._recipe, self._schema.size
        with quickest_products(batch.encoded.device.type):
            channels = self.backbone(batch.encoded).flatten(0, 2)
            presence = self.gate(channels)
        parts, worth = batch.parts.flatten().long(), _worth(batch)
        is_person = parts > 0
        gate_losses = functional.binary_cross_entropy_with_logits(presence, is_person.float(), reduction="none")
        gate_loss = (gate_losses * worth * (1 + is_person)).sum() / worth.sum().clamp_min(1)

        # The head sees people, and the background that the gate lets through or nearly does.
        lets_through = (presence.detach() - GATE_LOGIT + 1).sigmoid().square() + 1e-3
        chances = worth * torch.where(is_person, self.part_emphasis[parts], lets_through)
        cells = _draw(chances, len(batch.parts) * recipe.cells_an_image)
        labels, on_person = parts[cells], is_person[cells].float()
        prediction = self.head(channels.index_select(0, cells).float(), labels)
        persons = on_person.sum().clamp_min(1)
        part_loss = prediction.part_loss.mean()
        accuracy = (prediction.parts.argmax(1) == labels).float() @ on_person / persons

        owners, true_m = _true_votes(batch, cells)
        offsets_m, weight_logits = prediction.votes.split([3, 1], 2)
        misses_m, true_m = (offsets_m - true_m.nan_to_num()) / size, true_m / size
        log_weights = functional.logsigmoid(weight_logits[..., 0].contiguous())
        errors_m = lengths(misses_m)
        vote_loss = on_person @ self.vote_losses.of_cells(errors_m, log_weights, true_m) / persons
        masses = log_weights.exp() * (on_person / self.part_emphasis[labels])[:, None]
        joint_loss, error_m = self.vote_losses.of_people(
            misses_m, errors_m, masses, owners, batch.joints_m.flatten(0, 1) / size
        )
        loss = _GATE_LOSS_WEIGHT * gate_loss + part_loss + recipe.vote_loss_weight * vote_loss
        if recipe.joint_loss_weight:
            loss = loss + recipe.joint_loss_weight * joint_loss
        return loss, torch.stack([gate_loss, part_loss, vote_loss, joint_loss, accuracy, error_m * size]).detach()

    def anneal(self, progress: float) -> bool:
        """Steepen a hybrid's sigmoids, then harden its routing. Returns whether `forward` now does other work."""
        if not (isinstance(self.head, ForestHead) and self._kind == "hybrid"):
            return False
        was_hard, self.head.is_hard = self.head.is_hard, progress >= self._recipe.crisp_from
        annealed = 1.0 if self.head.is_hard else progress / self._recipe.crisp_from
        self.head.sharpness.fill_(math.pow(self._recipe.final_sharpness, annealed))
        return self.head.is_hard != was_hard


def _worth(batch: Batch) -> Tensor:
    """Each cell's, raised so that a child or someone half hidden counts for nearly as much as a whole adult."""
    people, worth = batch.people.flatten(1).long(), batch.worth.flatten(1).float()
    totals = worth.new_zeros(len(people), batch.joints_m.shape[1] + 1).scatter_add_(1, people, worth)
    factors = (_USUAL_WORTH / totals.clamp_min(1)).pow(_RARITY_POWER).clamp(0.5, 3)
    return (worth * torch.where(people > 0, factors.gather(1, people), 1.0)).flatten()


def _draw(weights: Tensor, count: int) -> Tensor:
    """`count` indices, evenly spaced by weight from a random start."""
    running = weights.double().cumsum(0)
    places = (torch.arange(count, device=weights.device) + torch.rand_like(running[:1])) * running[-1] / count
    return torch.searchsorted(running, places).clamp_max(len(weights) - 1)


def _true_votes(batch: Batch, cells: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's person, numbered over the batch, and the votes that would hit their joints."""
    _, rows, columns = batch.parts.shape
    image, row, column = cells // (rows * columns), cells // columns % rows, cells % columns
    owners = image * batch.joints_m.shape[1] + (batch.people.flatten()[cells].long() - 1).clamp_min(0)
    sight = batch.slopes_x[image, column], batch.slopes_y[image, row], batch.depth_mm.flatten()[cells] / 1000
    joints_m = batch.joints_m.flatten(0, 1).index_select(0, owners)
    return owners, torch.stack(vote_offsets(joints_m, *(value[:, None] for value in sight)), dim=2)
