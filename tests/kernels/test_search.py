"""The split search on every device, against the reference, which is held to scikit-learn's mutual information."""

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score
from support.cuda_emulator import DEVICE_TYPES
from support.searches import random_search

from bodyforest_kernels.cpu import search as cpu
from bodyforest_kernels.cuda.compile import compile_cubin
from bodyforest_kernels.cuda.search import SEARCH, Searcher
from bodyforest_kernels.reference import search as reference
from bodyforest_kernels.search import MAX_NODE_SAMPLES, UNITS_PER_NAT

REACH_MM = 500
PROBLEMS = {
    "one candidate": ([9, 1, 30], 1, 1, 5),
    "odd sizes": ([1, 2, 3, 4, 5, 63, 200], 37, 5, 5),
    "more thresholds than a thread holds": ([50, 7], 20, 19, 3),
    "more features than a block holds": ([21, 10], 700, 8, 4),
    "pairs of labels": ([300], 16, 8, 1024),
    "one label, so all candidates tie": ([40, 3], 33, 9, 1),
    "the largest node": ([MAX_NODE_SAMPLES], 3, 2, 2),
}
problems = pytest.mark.parametrize("problem", PROBLEMS.values(), ids=list(PROBLEMS))


def test_the_reference_maximises_mutual_information():
    images, batch, candidates = random_search(1, [150], 6, 3)

    def information(winner):
        x0, y0, x1, y1, threshold_mm = candidates.splits(np.array([winner]))[0].astype(np.int32)
        readings = reference.read_probes(images, batch.samples, np.array([x0, x1]), np.array([y0, y1]), REACH_MM)
        return 150 * mutual_info_score(batch.samples["label"], readings[:, 0] - readings[:, 1] > threshold_mm)

    nats = [information(winner) for winner in range(18)]
    gains, winners = reference.best_splits(images, batch, candidates, REACH_MM)
    assert winners[0] == np.argmax(nats)
    assert gains[0] / UNITS_PER_NAT == pytest.approx(max(nats), abs=0.01)


@problems
def test_the_cpu_chooses_as_the_reference(problem):
    search = *random_search(2, *problem), REACH_MM
    np.testing.assert_array_equal(cpu.best_splits(*search), reference.best_splits(*search))


@problems
@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_the_gpu_chooses_as_the_cpu(problem, device_type):
    images, batch, candidates = random_search(3, *problem)
    searcher = Searcher(device_type(), images)
    again = candidates._replace(centres=-candidates.centres)
    for arguments in (batch, candidates), (batch, again), (batch.part(0, 1), again.part(0, 1)):
        expected = cpu.best_splits(images, *arguments, REACH_MM)
        np.testing.assert_array_equal(searcher.best_splits(*arguments, REACH_MM), expected)


@problems
def test_histograms_of_shards_add_up_to_the_same_choice(problem):
    images, batch, candidates = random_search(4, *problem)
    shards = [cpu.shard_of(batch, batch.samples["image"] % 3 == shard) for shard in range(3)]
    merged = sum(cpu.histograms(images, shard, candidates, REACH_MM) for shard in shards)
    expected = cpu.best_splits(images, batch, candidates, REACH_MM)
    np.testing.assert_array_equal(cpu.choose_from_histograms(merged, batch), expected)


@pytest.mark.parametrize("capability", [75, 90])
def test_the_kernel_compiles_into_registers(capability):
    pytest.importorskip("cupy")
    _, report = compile_cubin(SEARCH.source, capability)
    assert "0 bytes stack frame, 0 bytes spill stores" in report
