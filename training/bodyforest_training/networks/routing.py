"""The mathematics of a deep neural decision forest (Kontschieder et al., 2015), on complete trees."""

import torch
from torch import Tensor


def reach(rights: Tensor, axis: int = 2) -> Tensor:
    """Each leaf's probability (cells, trees, leaves), from each split's of going right (cells, trees, splits).

    Along `axis`, a tree's splits and leaves are in breadth-first order.
    """
    reached = torch.ones_like(rights.narrow(axis, 0, 1))
    while (width := reached.shape[axis]) <= rights.shape[axis]:
        right = reached * rights.narrow(axis, width - 1, width)
        reached = torch.stack([reached - right, right], axis + 1).flatten(axis, axis + 1)
    return reached


def walk(goes_right: Tensor) -> Tensor:
    """The leaf that each cell reaches (trees, cells), numbered over the forest, from each split's decision."""
    cells, trees, splits = goes_right.shape
    node = goes_right.new_zeros((cells, trees, 1), dtype=torch.int64)
    for _ in range(splits.bit_length()):
        node = 2 * node + 1 + goes_right.gather(2, node)
    return (node[..., 0] - splits + (splits + 1) * torch.arange(trees, device=node.device)).T


def likelihoods(reached: Tensor, leaves: Tensor, labels: Tensor) -> Tensor:
    """What each leaf adds to its tree's probability of the true class. `leaves` is (trees, leaves, classes)."""
    return reached * leaves.permute(2, 0, 1)[labels]


def leaf_counts(added: Tensor, labels: Tensor, classes: int) -> Tensor:
    """The step-free leaf update from `likelihoods`: normalised over classes, these are the new distributions."""
    shares = added / added.sum(2, keepdim=True).clamp_min(1e-20)
    return shares.new_zeros(classes, *shares.shape[1:]).index_add_(0, labels, shares).permute(1, 2, 0)
