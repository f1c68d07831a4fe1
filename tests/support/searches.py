"""Random problems for the split search."""

import numpy as np

from bodyforest_kernels.grid import FAR_MM
from bodyforest_kernels.search import SAMPLE, Batch, Candidates


def random_search(seed, sizes, features, thresholds, classes=5):
    """Images with holes and odd sides, and samples of every range, mirrored or not, right up to the borders."""
    random = np.random.default_rng(seed)
    images = random.integers(200, 1500, (7, 23, 37), dtype=np.uint16)
    images[random.random(images.shape) < 0.2] = FAR_MM
    places = np.argwhere(images != FAR_MM)
    samples = np.zeros(sum(sizes), SAMPLE)
    samples["image"], samples["row"], samples["column"] = random.choice(places, len(samples)).T
    samples["depth_mm"] = images[samples["image"], samples["row"], samples["column"]]
    samples["scale"] = random.choice([-1, 1], len(samples)) * ((4 * 40 << 12) // samples["depth_mm"].astype(int))
    samples["label"] = np.concatenate([np.sort(random.integers(classes, size=size)) for size in sizes])
    candidates = Candidates(
        random.integers(-127, 128, (3, 4, features), dtype=np.int8),
        random.integers(-700, 700, (3, thresholds, features), dtype=np.int16),
        random.integers(3, size=len(sizes), dtype=np.int32),
        random.integers(-40, 40, (len(sizes), 5), dtype=np.int16),
    )
    return images, Batch(samples, np.cumsum([0, *sizes]).astype(np.int32)), candidates
