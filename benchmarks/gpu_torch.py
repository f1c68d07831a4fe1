"""A network model in plain PyTorch, as far as Evidence: the peer that gpu.py measures against.

It is given every advantage: scales are folded into the weights, activations are not rounded, tensors are channels-last,
cuDNN tries all its algorithms, and the head is told beforehand how many cells will pass the gates. A look
is handed its windows cut and encoded, as one batch.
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
    def __init__(self, model: Model, grid: Grid | None, head_cells: int, device: str, dtype: torch.dtype) -> None:
        """A look has no grid."""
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
        if grid:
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

    def _encode(self, work: Tensor, own_mm: Tensor) -> Tensor:
        other_mm = functional.pad(work, (_MARGIN,) * 4, value=FAR_MM).take(self.neighbours)
        steps = (other_mm - own_mm[..., None]).clamp_(-codes.STEP_LIMIT_MM, codes.STEP_LIMIT_MM)
        steps = self.step_codes[steps + codes.STEP_LIMIT_MM].masked_fill_(other_mm == FAR_MM, codes.MISSING_CODE)
        return torch.cat([steps, self.range_codes[own_mm >> codes.RANGE_SHIFT]], 2)

    def _channels(self, encoded: Tensor) -> Tensor:
        tensors = [encoded.permute(0, 3, 1, 2)]
        for layer in self.layers:
            source = tensors[layer.source]
            if isinstance(layer, Conv):
                result = functional.conv2d(source, *self.filters[layer], layer.stride, layer.weights.shape[1] // 2)
            else:
                coarse = functional.interpolate(tensors[layer.coarse], scale_factor=2)
                result = source + coarse[..., : source.shape[2], : source.shape[3]]
            tensors.append(result.clamp_(0, 255))
        return tensors[-1].permute(0, 2, 3, 1).flatten(0, 2)

    def _leaves(self, channels: Tensor, stage: Stage) -> Tensor:
        weights, bias, roots, splits, lefts, is_split, leaves = self.stages[stage]
        right = functional.linear(channels, weights, bias) > 0
        nodes = roots.expand(len(channels), -1)
        for _ in range(stage.trees.depth):
            nodes = torch.addcmul(lefts[nodes], is_split[nodes], right.gather(1, splits[nodes]))
        return leaves[nodes]

    @torch.inference_mode()
    def read_frame(self, depth_mm: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From int32 depth."""
        work = depth_mm.take(self.sources)
        work.masked_fill_(work == 0, FAR_MM)
        own_mm = work[::CELL_PX, ::CELL_PX]
        return self.read(self._encode(work, own_mm)[None], (own_mm >= MIN_RANGE_MM) & (own_mm <= MAX_RANGE_MM))

    @torch.inference_mode()
    def read(self, encoded: Tensor, in_range: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Cells, counted through all the images, with their parts and votes. Those that passed the gates come first."""
        channels, alive = self._channels(encoded), in_range.flatten()
        for gate, presence in zip(self.model.gates, self.presences, strict=True):
            alive = alive & (presence[self._leaves(channels, gate)].sum(1) >= gate.keep_from)
        cells = torch.argsort(alive.view(torch.uint8), descending=True, stable=True)[: self.head_cells]
        channels = channels[cells]
        leaves, x = self._leaves(channels, self.model.head), (channels / 255)[:, None, None]
        logits = self.part_logits[leaves]
        if self.part_weights.shape[1]:
            logits += (x @ self.part_weights[leaves])[:, :, 0]
        votes = (self.vote_bias[leaves] + (x @ self.vote_weights[leaves])[:, :, 0]).mean(1).unflatten(1, (-1, 4))
        votes[..., 3].sigmoid_()
        return cells, logits.softmax(2).mean(1), votes
