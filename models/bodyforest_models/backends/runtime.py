"""Sessions of ONNX Runtime. It is imported here alone, after its telemetry has been turned off."""

import io
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import lru_cache
from typing import Any

import numpy as np

from bodyforest_kernels.arrays import I32, U8
from bodyforest_kernels.structures import Backbone
from bodyforest_kernels.structures.backbone import INPUT_CHANNELS
from bodyforest_models.backends import log
from bodyforest_models.model import Model
from bodyforest_models.names import MODEL_NAMES
from bodyforest_models.onnx_graph.backbone import backbone_graph
from bodyforest_models.onnx_graph.builder import Graph

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()  # Windows ignores the variable

CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
_ERRORS_ONLY, _FATAL_ONLY = 3, 4


def _open_session(graph: bytes, threads: int, provider: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _ERRORS_ONLY
    # Its threads spin between layers, which is quick, but stop when the frame is done.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, providers=[provider], enable_fallback=False)


@lru_cache(2 * len(MODEL_NAMES))
def backbone_session(backbone: Backbone, threads: int, grid_shape: tuple[int, int] | None = None) -> Any:
    """Shared by all trackers of a model: a session may be run from many threads at once."""
    return _open_session(backbone_graph(backbone, grid_shape).SerializeToString(), threads, CPU_PROVIDER)


class RuntimeNetwork:
    """A backbone's session with its buffers, for up to so many grids of one shape."""

    def __init__(self, backbone: Backbone, shape: tuple[int, int], grids: int, threads: int, is_fixed: bool) -> None:
        """Unless the shape `is_fixed`, as a look's is, one session serves every camera."""
        self._session = backbone_session(backbone, threads, shape if is_fixed else None)
        self.encoded = np.empty((grids, *shape, INPUT_CHANNELS), np.uint8)
        self._channels = np.empty((grids, shape[0] * shape[1], backbone.channels), np.uint8)
        self._bindings = {count: self._session.io_binding() for count in range(1, grids + 1)}
        for count, binding in self._bindings.items():
            binding.bind_cpu_input("encoded", self.encoded[:count])
            channels_shape = (count, *shape, backbone.channels)
            binding.bind_output("channels", "cpu", 0, np.uint8, channels_shape, self._channels.ctypes.data)

    def run(self, cells: Sequence[I32]) -> U8:
        self._session.run_with_iobinding(self._bindings[len(cells)])
        return self._channels[: len(cells)]


def _cuda_works() -> bool:
    """The GPU build lists its CUDA provider on any machine; only a session shows whether it starts."""
    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        return False
    # It finds the libraries of NVIDIA's wheels only when asked to, and prints what it misses where results may go.
    with redirect_stdout(io.StringIO()) as missed:
        onnxruntime.preload_dlls()
    log.debug("%s", missed.getvalue())
    graph = Graph()
    graph.output("y", graph.input("x", np.float32, (1,)) + 1, (1,))
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    try:
        return (
            CUDA_PROVIDER in _open_session(graph.finish("probe").SerializeToString(), 1, CUDA_PROVIDER).get_providers()
        )
    except Exception as error:  # its errors share no narrower base
        log.info("ONNX Runtime's CUDA provider does not start: %s", str(error).splitlines()[0])
        return False
    finally:
        onnxruntime.set_default_logger_severity(_ERRORS_ONLY)


@lru_cache(len(MODEL_NAMES))
def model_session(model: Model, threads: int) -> Any:
    from bodyforest_models.onnx_graph.export import model_graph

    provider = CUDA_PROVIDER if _cuda_works() else CPU_PROVIDER
    return _open_session(model_graph(model).SerializeToString(), threads, provider)
