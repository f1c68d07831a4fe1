"""The split search on the GPU."""

from functools import cached_property

import numpy as np

from bodyforest_kernels.arrays import U16
from bodyforest_kernels.cuda.compile import Kernel
from bodyforest_kernels.cuda.device import WARP, Device, DeviceArray, Launch, blocks_for
from bodyforest_kernels.grid import FAR_MM
from bodyforest_kernels.search import MAX_STEPS, N_LOG_N, Batch, Candidates, Choice
from bodyforest_kernels.structures.trees import PROBE_BITS

#: Thresholds that one thread counts for, at four registers each.
_GROUP = 8
_MAX_THREADS = 512
SEARCH = Kernel(
    "search.cu",
    "search",
    {"GROUP": _GROUP, "MAX_THREADS": _MAX_THREADS, "MAX_STEPS": MAX_STEPS, "PROBE_BITS": PROBE_BITS, "FAR_MM": FAR_MM},
)


class Searcher:
    """Keeps every image on the GPU from the first search on, and the latest batch, which is searched several times."""

    def __init__(self, device: Device, images: U16) -> None:
        self._device, self._host_images = device, images
        self._n_log_n = device.upload(N_LOG_N)
        self._batch: Batch | None = None
        self._batch_arrays: tuple[DeviceArray, ...] = ()

    @cached_property
    def _images(self) -> DeviceArray:
        return self._device.upload(self._host_images)

    def best_splits(self, batch: Batch, candidates: Candidates, reach_mm: int) -> Choice:
        device, (height, width) = self._device, self._host_images.shape[1:]
        if batch is not self._batch:
            self._batch_arrays = device.upload(batch.samples.view(np.int32)), device.upload(batch.starts)
            self._batch = batch
        thresholds, features = candidates.thresholds_mm.shape[1:]
        tasks = features * blocks_for(thresholds, _GROUP)
        blocks = blocks_for(tasks, _MAX_THREADS)
        threads = WARP * blocks_for(tasks, blocks * WARP)
        best = device.upload(np.zeros(batch.nodes, np.uint64))
        arrays = *self._batch_arrays, *map(device.upload, candidates._asdict().values())
        arguments = self._images, width, height, *arrays, features, thresholds, reach_mm, blocks, self._n_log_n, best
        device.run([Launch(SEARCH, (batch.nodes * blocks,), (threads,), arguments)])
        winners, gains = device.download(best).view(np.int32).reshape(-1, 2).T
        return Choice(gains ^ np.int32(-(2**31)), ~winners)
