"""Choosing each node's best threshold split."""

import numpy as np

from bodyforest_kernels.arrays import I32, U16
from bodyforest_kernels.reference.image import read
from bodyforest_kernels.search import MAX_STEPS, N_LOG_N, Batch, Candidates, Choice, Samples
from bodyforest_kernels.structures.trees import PROBE_BITS


def read_probes(images: U16, samples: Samples, xs: I32, ys: I32, reach_mm: int) -> I32:
    """Every sample's reading at every offset, shaped (samples, offsets)."""
    readings = np.empty((len(samples), len(xs)), np.int32)
    for index, (image, scale, row, column, depth_mm, _) in enumerate(samples.tolist()):
        rows = row + ((ys * abs(scale) + (1 << PROBE_BITS - 1)) >> PROBE_BITS)
        columns = column + ((xs * scale + (1 << PROBE_BITS - 1)) >> PROBE_BITS)
        readings[index] = read(images[image], rows, columns) - depth_mm
    return readings.clip(-reach_mm, reach_mm)


def _entropy(counts: I32) -> I32:
    return np.asarray(N_LOG_N[counts.sum(0)] - N_LOG_N[counts].sum(0), np.int32)


def best_splits(images: U16, batch: Batch, candidates: Candidates, reach_mm: int) -> Choice:
    choice = Choice(np.zeros(batch.nodes, np.int32), np.zeros(batch.nodes, np.int32))
    for node, (chosen, centre) in enumerate(zip(candidates.sets, candidates.centres.astype(np.int32), strict=True)):
        samples = batch.part(node, node + 1).samples
        x0, y0, x1, y1 = (candidates.probes[chosen] + centre[:4, None]).clip(-MAX_STEPS, MAX_STEPS)
        features = read_probes(images, samples, x0, y0, reach_mm) - read_probes(images, samples, x1, y1, reach_mm)
        right = features[:, :, None] > candidates.thresholds_mm[chosen].T + centre[4]
        classes = (np.unique(samples["label"])[:, None] == samples["label"]).astype(np.int32)
        totals, rights = classes.sum(1)[:, None, None], np.tensordot(classes, right, 1)
        gains = _entropy(totals) - _entropy(rights) - _entropy(totals - rights)
        choice.gains[node], choice.winners[node] = gains.max(), gains.argmax()
    return choice
