"""Several images in each launch. See batch.cuh."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bodyforest_kernels.cuda.device import ALIGNMENT, Device, DeviceArray, Launch, Memory, blocks_for

#: The last argument of a launch that can serve several images: how far apart their arrays lie.
APART_BYTES = np.int32(0)


class Batch:
    """Memory in which each `empty` array has a twin for every further image. Uploaded arrays are common to all."""

    def __init__(self, device: Device, buffer: DeviceArray | None) -> None:
        """Without a buffer, it only counts the bytes that are asked for."""
        self._device, self._buffer, self._used_bytes = device, buffer, 0

    @classmethod
    def of[Built](cls, device: Device, images: int, build: Callable[[Memory], Built]) -> tuple[Batch, Built]:
        """A batch of just the size that `build` needs, and what that makes of it."""
        build(trial := cls(device, None))
        batch = cls(device, device.empty(images * trial._used_bytes, np.uint8))
        return batch, build(batch)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """The first image's array."""
        start, size = self._used_bytes, math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        self._used_bytes += blocks_for(size, ALIGNMENT) * ALIGNMENT
        if self._buffer is None:
            return np.empty(shape, dtype)
        return self._buffer[start : start + size].view(dtype).reshape(shape)

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        return self._device.upload(array)

    def constants[Owner](
        self, owner: Owner, pack: Callable[[Owner], Sequence[NDArray[Any]]]
    ) -> tuple[DeviceArray, ...]:
        return self._device.constants(owner, pack)

    def over(self, images: int, launches: Iterable[Launch]) -> list[Launch]:
        """The launches of one image, widened to the first so many."""
        widened = []
        for launch in launches:
            assert launch.arguments[-1] is APART_BYTES, f"{launch.kernel.name} serves one image only"
            blocks, arguments = (*(*launch.blocks, 1)[:2], images), (*launch.arguments[:-1], self._used_bytes)
            widened.append(replace(launch, blocks=blocks, arguments=arguments))
        return widened
