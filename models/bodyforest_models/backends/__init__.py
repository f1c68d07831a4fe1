"""Choosing a back end. Each lives in its own module, imported only when chosen."""

import logging
from functools import cache
from typing import Protocol

from bodyforest_kernels.arrays import expect_number
from bodyforest_kernels.cuda.driver import require_gpu
from bodyforest_models.detections import Detections
from bodyforest_models.model import Model
from bodyforest_models.names import BACKEND_NAMES
from bodyforest_protocol import Frame, InputError, UnavailableError

MAX_THREADS = 64

log = logging.getLogger("bodyforest")


class Backend(Protocol):
    """Owns working buffers, so it serves one caller at a time. It remembers nothing of earlier frames.

    The built-in back ends also have `evidence(frame) -> Evidence`, for training and for tests.
    """

    @property
    def name(self) -> str: ...

    def detect(self, frame: Frame) -> Detections: ...


def open_backend(model: Model, backend: str = "auto", threads: int = 1) -> Backend:
    """`auto` is `cuda` where that works and otherwise `cpu`. Any other choice that cannot run is an error."""
    if backend not in BACKEND_NAMES:
        raise InputError(f"backend must be one of {', '.join(BACKEND_NAMES)}, not {backend!r}")
    expect_number("threads", threads, int, 1, MAX_THREADS)
    if backend == "onnx":
        from bodyforest_models.backends.onnx import OnnxBackend

        return OnnxBackend(model, threads)
    if backend != "cpu":
        try:
            on_gpu, gpu = _open_cuda(model)
        except UnavailableError as error:
            if backend == "cuda":
                raise UnavailableError(f"the cuda back end cannot run: {error}") from error
            _say_once(f"Using the cpu back end, since {error}")
        else:
            if backend == "auto":
                _say_once(f"Using the cuda back end, on {gpu}")
            return on_gpu
    from bodyforest_models.backends.cpu import CpuBackend

    return CpuBackend(model, threads)


def _open_cuda(model: Model) -> tuple[Backend, str]:
    gpu = require_gpu()  # First, so that a machine without one imports nothing more.
    from bodyforest_models.backends.cuda import CudaBackend

    return CudaBackend(model), gpu.name


@cache
def _say_once(message: str) -> None:
    log.info(message)
