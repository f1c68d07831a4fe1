"""scikit-learn's bare walk: what `predict_proba` does, less its input checks, threads and sums of distributions."""

import numpy as np
import sklearn
from forest_job import COLUMNS, MATRICES, TREES, check_and_serve
from sklearn.tree._tree import NODE_DTYPE, Tree


def converted(tree: np.ndarray) -> Tree:
    nodes = np.zeros(len(tree), NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = tree["left"], tree["right"]
    nodes["feature"], nodes["threshold"] = tree["column"], tree["threshold"]
    theirs = Tree(COLUMNS, np.ones(1, np.intp), 1)
    values = np.zeros((len(tree), 1, 1))
    theirs.__setstate__({"max_depth": COLUMNS, "node_count": len(tree), "nodes": nodes, "values": values})
    return theirs


forest = [converted(tree) for tree in TREES]
check_and_serve(
    f"scikit-learn {sklearn.__version__}",
    lambda matrix: [tree.apply(matrix) for tree in forest],
    MATRICES,
    lambda matrix: np.stack([tree["leaf"][one.apply(matrix)] for tree, one in zip(TREES, forest, strict=True)], 1),
)
