"""The trees and feature matrices that the forest peers are given, and the check of their answers.

A tree's nodes are in depth-first order. A split goes left where its column is at most its threshold. A leaf has
children of -1, and its number as its value.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from worker import JOB, serve

_job = np.load(JOB / "job.npz")
TREES = [_job[f"tree_{index}"] for index in range(len(_job["leaves"]))]
MATRICES = [np.ascontiguousarray(rows) for rows in np.split(_job["features"], _job["frame_ends"][:-1])]
COLUMNS = MATRICES[0].shape[1]


def nodes(tree: Any) -> Iterator[tuple[int, int, int, int, float, int]]:
    """Each node's index, left child, right child, column, threshold and leaf number."""
    return ((index, *node) for index, node in enumerate(tree.tolist()))


def treelite_model(outputs: int) -> Any:
    """With one output a tree, or one that is their sum."""
    from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

    count = len(TREES)
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=Metadata(COLUMNS, "kRegressor", False, outputs, [1] * outputs, (1, 1)),
        tree_annotation=TreeAnnotation(count, [tree % outputs for tree in range(count)], [0] * count),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0] * outputs,
    )
    for tree in TREES:
        builder.start_tree()
        for index, left, right, column, threshold, leaf in nodes(tree):
            builder.start_node(index)
            if left < 0:
                builder.leaf(float(leaf))
            else:
                builder.numerical_test(
                    column, threshold, default_left=False, opname="<", left_child_key=left, right_child_key=right
                )
            builder.end_node()
        builder.end_tree()
    return builder.commit()


def check_and_serve(
    description: str, walk: Callable[[Any], Any], inputs: list[Any], leaves_of: Callable[[Any], Any] | None = None
) -> None:
    """`walk` is timed. `leaves_of` gives an input's leaf numbers, a row a pixel, if `walk` returns something else."""
    leaves = np.concatenate([np.reshape((leaves_of or walk)(one), (-1, len(TREES))) for one in inputs])
    if not np.array_equal(leaves.T, _job["leaves"]):
        raise SystemExit("it reaches other leaves")
    serve(description, walk, inputs)
