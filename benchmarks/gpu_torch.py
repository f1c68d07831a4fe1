"""A network model in plain PyTorch, from depth to Evidence: the peer that gpu.py measures against.

It is given every advantage: scales are folded into the weights, activations are not rounded, tensors are channels-last,
cuDNN tries all its algorithms, and the head is told beforehand how many cells will pass the gates.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bodyforest_kernels.grid import CELL_PX, FAR_MM, MAX_RANGE_MM, MIN_RANGE_MM, Grid
from bodyforest_kernels.structures import ChannelLeaves, Conv, LinearSplits
from bodyforest_kernels.structures import backbone as codes
from bodyforest_kernels.structures.stages import Stage
from bodyforest_models import Model

_MARGIN = int(abs(codes.NEIGHBOURS).max())


class TorchModel:
    def __init__(self, model: Model, grid: Grid, head_cells: int, device: str, dtype: torch.dtype) -> None:
        leaves = model.head.leaves
        if model.backbone is None or not isinstance(leaves, ChannelLeaves) or model.head.min_reach is not None:
            raise ValueError("only networks with crisp routing are built in PyTorch")

        def tensor(array: Any, to: torch.dtype = dtype) -> Tensor:
            return torch.tensor(np.asarray(array, np.float64), device=device).to(to)

        def stage(one: Stage) -> tuple[Tensor, ...]:
            """Leaves lead back to themselves, so that every cell takes the same number of steps."""
            assert isinstance(one.splits, LinearSplits)
            links = one.trees.links
            lefts = np.where(links >= 0, one.trees.count + 2 * links, np.arange(len(links)))
            tables = np.arange(one.trees.count)[None], links.clip(0), lefts, links >= 0, ~links
            splits = tensor(one.splits.weights / 256), tensor(one.splits.bias / 256)  # to stay within half precision
            return *splits, *(tensor(table, torch.int64) for table in tables)

        self.model, self.layers, self.head_cells = model, model.backbone.layers, head_cells
        self.sources = tensor(np.add.outer(grid.y.sources * grid.camera.width, grid.x.sources), torch.int64)
        rows, columns = np.indices(grid.shape)[..., None] * CELL_PX + _MARGIN
        padded_width = grid.work_shape[1] + 2 * _MARGIN
        around = (rows + codes.NEIGHBOURS[:, 1]) * padded_width + columns + codes.NEIGHBOURS[:, 0]
        self.neighbours = tensor(around, torch.int64)
        self.step_codes, self.range_codes = tensor(codes.STEP_CODES), tensor(codes.RANGE_CODES)
        self.filters = {
            layer: (
                tensor(layer.weights * layer.scales[:, None, None, None]).permute(0, 3, 1, 2),
                tensor(layer.bias * layer.scales),
            )
            for layer in self.layers
            if isinstance(layer, Conv)
        }
        self.stages = {one: stage(one) for one in model.stages}
        self.presences = [tensor(gate.presence) for gate in model.gates]
        self.part_logits, self.part_weights = tensor(leaves.part_logits), tensor(leaves.part_weights)
        self.vote_bias, self.vote_weights = tensor(leaves.vote_bias), tensor(leaves.vote_weights)

    def _channels(self, work: Tensor, own_mm: Tensor) -> Tensor:
        other_mm = functional.pad(work, (_MARGIN,) * 4, value=FAR_MM).take(self.neighbours)
        steps = (other_mm - own_mm[..., None]).clamp_(-codes.STEP_LIMIT_MM, codes.STEP_LIMIT_MM)
        steps = self.step_codes[steps + codes.STEP_LIMIT_MM].masked_fill_(other_mm == FAR_MM, codes.MISSING_CODE)
        tensors = [torch.cat([steps, self.range_codes[own_mm >> codes.RANGE_SHIFT]], 2)[None].permute(0, 3, 1, 2)]
        for layer in self.layers:
            source = tensors[layer.source]
            if isinstance(layer, Conv):
                result = functional.conv2d(source, *self.filters[layer], layer.stride, layer.weights.shape[1] // 2)
            else:
                coarse = functional.interpolate(tensors[layer.coarse], scale_factor=2)
                result = source + coarse[..., : source.shape[2], : source.shape[3]]
            tensors.append(result.clamp_(0, 255))
        return tensors[-1][0].permute(1, 2, 0).flatten(0, 1)

    def _leaves(self, channels: Tensor, stage: Stage) -> Tensor:
        weights, bias, roots, splits, lefts, is_split, leaves = self.stages[stage]
        right = functional.linear(channels, weights, bias) > 0
        nodes = roots.expand(len(channels), -1)
        for _ in range(stage.trees.depth):
            nodes = torch.addcmul(lefts[nodes], is_split[nodes], right.gather(1, splits[nodes]))
        return leaves[nodes]

    @torch.inference_mode()
    def __call__(self, depth_mm: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Cells, parts and votes, from int32 depth. Cells that passed the gates come first."""
        work = depth_mm.take(self.sources)
        work.masked_fill_(work == 0, FAR_MM)
        own_mm = work[::CELL_PX, ::CELL_PX]
        channels = self._channels(work, own_mm)
        alive = ((own_mm >= MIN_RANGE_MM) & (own_mm <= MAX_RANGE_MM)).flatten()
        for gate, presence in zip(self.model.gates, self.presences, strict=True):
            alive &= presence[self._leaves(channels, gate)].sum(1) >= gate.keep_from
        cells = torch.argsort(alive.view(torch.uint8), descending=True, stable=True)[: self.head_cells]
        channels = channels[cells]
        leaves, x = self._leaves(channels, self.model.head), (channels / 255)[:, None, None]
        logits = self.part_logits[leaves]
        if self.part_weights.shape[1]:
            logits += (x @ self.part_weights[leaves])[:, :, 0]
        votes = (self.vote_bias[leaves] + (x @ self.vote_weights[leaves])[:, :, 0]).mean(1).unflatten(1, (-1, 4))
        votes[..., 3].sigmoid_()
        return cells, logits.softmax(2).mean(1), votes
