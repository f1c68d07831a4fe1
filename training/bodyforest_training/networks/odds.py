"""A recipe's `odds`: making a trained network readier, or slower, to give some labels."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bodyforest_kernels.structures import ChannelLeaves, Gate, LinearSplits
from bodyforest_models import Model


def _shifted(gate: Gate, logit: float) -> Gate:
    if not isinstance(splits := gate.splits, LinearSplits):
        return gate
    return replace(gate, splits=replace(splits, bias=np.rint(splits.bias + logit / splits.scales).astype(np.int32)))


def with_odds(model: Model, odds: Mapping[str, float]) -> Model:
    """The model with its odds of each named label multiplied. Those of the background move its gate too."""
    if not odds:
        return model
    leaves = model.head.leaves
    assert isinstance(leaves, ChannelLeaves)
    logits = np.log([odds.get(label, 1) for label in model.schema.labels], dtype=np.float32)
    head = replace(model.head, leaves=replace(leaves, part_logits=leaves.part_logits + logits))
    return replace(model, gates=tuple(_shifted(gate, -float(logits[0])) for gate in model.gates), head=head)


def without_odds(model: Model) -> Model:
    """The model as training left it. Fine-tuning would otherwise spend its steps on undoing the odds."""
    odds = model.recipe.get("network", {}).get("odds", {})
    return with_odds(model, {label: 1 / factor for label, factor in odds.items()})
