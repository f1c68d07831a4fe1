"""A backbone with its heads, and the loss that trains them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from bodyforest_kernels.grid import MAX_RANGE_MM, MIN_RANGE_MM
from bodyforest_kernels.structures import Decoder
from bodyforest_kernels.structures.decoder import ANCHOR
from bodyforest_models import Model
from bodyforest_protocol import JOINTS, PARTS
from bodyforest_training.networks.backbone import TorchBackbone
from bodyforest_training.networks.feed import Batch
from bodyforest_training.networks.heads import GATE_LOGIT, ForestHead, GateHead, SoftmaxHead
from bodyforest_training.networks.recipe import NetworkRecipe
from bodyforest_training.scenes import MAX_PEOPLE, vote_offsets

#: The figures that `Network.forward` returns after the loss.
FIGURES = ("gate_loss", "part_loss", "vote_loss", "part_accuracy", "vote_error_m")
#: Votes are fitted as Laplace distributions. One of weight 1 has this scale,
_SHARPEST_VOTE_M = 0.005
#: and weight falls with this power of the scale. Independent errors would call for 2, but the many vague votes of a
#: torso for a wrist err together, and would drown the few sharp ones. Grouping does want vague votes for the anchor.
_WEIGHT_POWERS = [2.0 if joint == ANCHOR else 4.0 for joint in range(len(JOINTS))]
#: Cells within about this of a joint decide where it is put, so their errors are also charged by the metre.
_NEAR_M, _NEAR_LOSS_PER_M = 0.22, 12.0
#: The summed worth of the cells of a usual person, and how far the others are brought towards it.
_USUAL_WORTH, _RARITY_POWER = 2000.0, 0.7
#: The gate's loss is a mean over all cells, most of them easy, so it is small beside the others.
_GATE_LOSS_WEIGHT = 6.0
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
_JOINT_EMPHASIS = {"wrist": 1.5, "elbow": 1.25, JOINTS[ANCHOR]: 2.5}


def _emphasis(names: tuple[str, ...], table: dict[str, float]) -> Tensor:
    return torch.tensor([float(table.get(name.split("_")[-1], 1)) for name in names])


class Network(nn.Module):
    part_emphasis: Tensor
    joint_emphasis: Tensor
    weight_powers: Tensor

    def __init__(self, kind: str, recipe: NetworkRecipe, start: Model | None) -> None:
        super().__init__()
        self._kind, self._recipe = kind, recipe
        stored = start.backbone if start else None
        self.backbone = TorchBackbone.of(stored) if stored else TorchBackbone.u_net(recipe)
        self.backbone_share = recipe.backbone_share if stored else 1.0
        if self.backbone_share < 1:
            self.backbone.hold_statistics()
            self.backbone.requires_grad_(self.backbone_share > 0)
        channels = stored.channels if stored else recipe.channels
        self.gate = GateHead(channels)
        self.head = (
            SoftmaxHead(channels)
            if kind == "cnn"
            else ForestHead(channels, recipe.trees, recipe.depth, kind == "hybrid")
        )
        if start:
            for gate in start.gates:
                self.gate.load(gate)
            self.head.load(start.head)
        self.register_buffer("part_emphasis", _emphasis(PARTS, _PART_EMPHASIS))
        self.register_buffer("joint_emphasis", functional.normalize(_emphasis(JOINTS, _JOINT_EMPHASIS), p=1, dim=0))
        self.register_buffer("weight_powers", torch.tensor(_WEIGHT_POWERS))

    def stored(self, focal_px: int, decoder: Decoder) -> Model:
        return Model(self._kind, focal_px, self.backbone.stored(), (self.gate.stored(),), self.head.stored(), decoder)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss, and FIGURES. Nothing here waits for the device or changes shape, so it can be a CUDA graph."""
        with torch.autocast(batch.encoded.device.type, torch.bfloat16, cache_enabled=False):
            channels = self.backbone(batch.encoded).flatten(0, 2)
            presence = self.gate(channels)
        depth_mm, parts = batch.depth_mm.flatten().float(), batch.parts.flatten().long()
        is_person = parts > 0
        # Between counting cells, which would favour near people, and counting area.
        worth = (depth_mm / 1000).clamp(1, 4) ** 1.5 * ((depth_mm >= MIN_RANGE_MM) & (depth_mm <= MAX_RANGE_MM))
        worth = worth * _rarity(batch, worth)
        gate_losses = functional.binary_cross_entropy_with_logits(presence, is_person.float(), reduction="none")
        gate_loss = (gate_losses * worth * (1 + is_person)).sum() / worth.sum().clamp_min(1)

        # The head sees people, and the background that the gate lets through or nearly does.
        lets_through = (presence.detach() - GATE_LOGIT + 1).sigmoid().square() + 1e-3
        cells = _draw(
            worth * torch.where(is_person, self.part_emphasis[parts], lets_through),
            len(batch.parts) * self._recipe.cells_an_image,
        )
        labels, on_person = parts[cells], is_person[cells].float()
        prediction = self.head(channels.index_select(0, cells).float(), labels)

        true_m = _true_votes(batch, cells)
        errors_m = (prediction.votes[..., :3] - true_m).square().sum(2).add(1e-6).sqrt()
        log_weights = functional.logsigmoid(prediction.votes[..., 3])
        log_precisions = log_weights / self.weight_powers
        surprise = errors_m * log_precisions.exp() / _SHARPEST_VOTE_M - 3 * log_precisions
        near_errors_m = errors_m * (-true_m.square().sum(2) / _NEAR_M**2).exp()
        vote_losses = (surprise + len(JOINTS) * _NEAR_LOSS_PER_M * near_errors_m) @ self.joint_emphasis
        persons = on_person.sum().clamp_min(1)
        part_loss, vote_loss = prediction.part_loss.mean(), on_person @ vote_losses / persons
        loss = _GATE_LOSS_WEIGHT * gate_loss + part_loss + self._recipe.vote_loss_weight * vote_loss
        accuracy = (prediction.parts.argmax(1) == labels).float() @ on_person / persons
        weights = log_weights.exp() * on_person[:, None]
        vote_error_m = ((weights * errors_m).sum(0) / weights.sum(0).clamp_min(1e-9)).mean()
        return loss, torch.stack([gate_loss, part_loss, vote_loss, accuracy, vote_error_m]).detach()

    def anneal(self, progress: float) -> None:
        """Steepen a hybrid's sigmoids, then harden its routing."""
        if isinstance(self.head, ForestHead) and self._kind == "hybrid":
            annealed = min(progress / self._recipe.crisp_from, 1)
            self.head.sharpness.fill_(math.pow(self._recipe.final_sharpness, annealed))
            self.head.hardness.fill_(float(annealed == 1))


def _rarity(batch: Batch, worth: Tensor) -> Tensor:
    """A factor for each cell, so that a child or someone half hidden counts for nearly as much as a whole adult."""
    people = batch.people.flatten(1).long()
    totals = worth.new_zeros(len(people), MAX_PEOPLE + 1).scatter_add_(1, people, worth.view_as(people))
    factors = (_USUAL_WORTH / totals.clamp_min(1)).pow(_RARITY_POWER).clamp(0.5, 3)
    return torch.where(people > 0, factors.gather(1, people), 1.0).flatten()


def _draw(weights: Tensor, count: int) -> Tensor:
    """`count` indices, evenly spaced by weight from a random start."""
    running = weights.double().cumsum(0)
    places = (torch.arange(count, device=weights.device) + torch.rand_like(running[:1])) * running[-1] / count
    return torch.searchsorted(running, places).clamp_max(len(weights) - 1)


def _true_votes(batch: Batch, cells: Tensor) -> Tensor:
    _, rows, columns = batch.parts.shape
    image, row, column = cells // (rows * columns), cells // columns % rows, cells % columns
    joints_m = batch.joints_m[image, (batch.people.flatten()[cells].long() - 1).clamp_min(0)]
    sight = batch.slopes_x[image, column], batch.slopes_y[image, row], batch.depth_mm.flatten()[cells] / 1000
    return torch.stack(vote_offsets(joints_m, *(value[:, None] for value in sight)), dim=2)
