"""nvForest on the CPU, in the layout and chunk size that its own tuner picks for these pixels."""

import numpy as np
import nvforest
from forest_job import MATRICES, check_and_serve, treelite_model

rows = min(map(len, MATRICES))
forest = nvforest.load_from_treelite_model(treelite_model(1), device="cpu", precision="single").optimize(
    data=np.stack([matrix[:rows] for matrix in MATRICES]), timeout=0.05
)
check_and_serve(
    f"nvForest {nvforest.__version__} on the CPU, {forest.layout}, chunks of {forest.default_chunk_size}",
    forest.predict,
    MATRICES,
    forest.predict_per_tree,
)
