"""The sizes and shapes of a model's pieces, in figures.

`most_visited` is the most parameters that can bear on one cell. All of a backbone's do.
"""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from bodyforest_kernels.structures import Backbone, Conv, Gate, Head


def _parameters(piece: object) -> int:
    """The numbers in all the arrays of a piece and of the pieces within it."""
    if isinstance(piece, np.ndarray):
        return piece.size
    if is_dataclass(piece):
        return sum(_parameters(getattr(piece, field.name)) for field in fields(piece))
    return sum(map(_parameters, piece)) if isinstance(piece, tuple) else 0


def _describe_stage(stage: Gate | Head) -> dict[str, Any]:
    trees = stage.trees
    leaf_parameters = _parameters(stage.leaves) if isinstance(stage, Head) else stage.presence.size
    split_parameters = _parameters(stage.splits)
    soft = isinstance(stage, Head) and stage.min_reach is not None
    one_path = split_parameters / max(trees.split_count, 1) * trees.depth + leaf_parameters / trees.leaf_count
    return {
        "role": "head" if isinstance(stage, Head) else "gate",
        "splits": type(stage.splits).__name__,
        "leaves": type(stage.leaves).__name__ if isinstance(stage, Head) else "Presence",
        "routing": "soft" if soft else "crisp",
        "trees": trees.count,
        "depth": trees.depth,
        "leaf_count": trees.leaf_count,
        "parameters": split_parameters + leaf_parameters,
        "most_visited": split_parameters + leaf_parameters if soft else round(one_path * trees.count),
    }


def _describe_backbone(backbone: Backbone) -> dict[str, int]:
    layers = zip(backbone.layers, backbone.tensors[1:], strict=True)
    products = [layer.weights.size / 4**level for layer, (level, _) in layers if isinstance(layer, Conv)]
    return {
        "layers": len(backbone.layers),
        "channels": backbone.channels,
        "parameters": _parameters(backbone),
        "multiplications_a_cell": int(np.sum(products)),
    }


def describe_pieces(backbone: Backbone | None, stages: Sequence[Gate | Head]) -> dict[str, Any]:
    described = [_describe_stage(stage) for stage in stages]
    sums = {
        name: _parameters(backbone) + sum(one[name] for one in described) for name in ("parameters", "most_visited")
    }
    return {**sums, "backbone": backbone and _describe_backbone(backbone), "stages": described}
