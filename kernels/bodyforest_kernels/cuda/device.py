"""One stream on the GPU: its memory, and the steps that it runs. Only `start` leaves the stream at work."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bodyforest_kernels.cuda.compile import Kernel, load
from bodyforest_kernels.cuda.driver import require_gpu
from bodyforest_protocol import UnavailableError
from bodyforest_protocol.errors import how_to_install

#: A contiguous CuPy array.
DeviceArray = Any
WARP = 32
#: In bytes, of arrays that share a buffer.
ALIGNMENT = 256

# Loading a module may wait for the whole GPU, which would break another thread's capture.
_LOADING = threading.Lock()
_functions: dict[tuple[str, str], Any] = {}
_UPLOADING = threading.Lock()
_constants: WeakKeyDictionary[Any, dict[object, tuple[DeviceArray, ...]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Launch:
    """One run of a kernel.

    Arguments are device arrays, pinned arrays, None for a null pointer, `int` and `float` for C's, or NumPy scalars.
    """

    kernel: Kernel
    blocks: tuple[int, ...]
    threads: tuple[int, ...]
    arguments: tuple[Any, ...]
    shared_bytes: int = 0

    @property
    def typed_arguments(self) -> tuple[Any, ...]:
        c_types: dict[type, Callable[[Any], Any]] = {int: np.int32, bool: np.int32, float: np.float32}
        c_types[np.ndarray] = lambda pinned: np.uint64(address(pinned))  # The GPU sees it at the host's address.
        return tuple(c_types[type(one)](one) if type(one) in c_types else one for one in self.arguments)


@dataclass(frozen=True, eq=False)
class Copy:
    """Between a contiguous host array and a device array of the same size. In a graph, the host's must be pinned."""

    target: Any
    source: Any


Step = Launch | Copy


class Graph(NamedTuple):
    """Recorded steps. Calling it runs them and waits."""

    start: Callable[[], None]
    wait: Callable[[], None]
    steps: tuple[Step, ...]  # which keep their arrays alive

    def __call__(self) -> None:
        self.start()
        self.wait()


class Memory(Protocol):
    """Where launches get their arrays: a `Device`, or a `Batch` on one."""

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray: ...

    def upload(self, array: NDArray[Any]) -> DeviceArray: ...

    def constants[Owner](
        self, owner: Owner, pack: Callable[[Owner], Sequence[NDArray[Any]]]
    ) -> tuple[DeviceArray, ...]: ...


def blocks_for(count: int, per_block: int) -> int:
    return -(-count // per_block)


@cache
def _pool() -> Any:
    """Apart from CuPy's own, whose blocks may be handed out while work on another stream still uses them."""
    import cupy

    return cupy.cuda.MemoryPool()


class Device:
    """Serves one caller at a time. Any number may work at once, each in its own thread."""

    def __init__(self) -> None:
        gpu = require_gpu()
        self.name = gpu.name
        self._remedy = f"keep one CuPy: remove the others and, {how_to_install(gpu.extra)}"
        try:
            import cupy

            self._cupy = cupy
            with cupy.cuda.Device(0):
                self.stream = cupy.cuda.Stream(non_blocking=True)
        except (ImportError, RuntimeError) as error:
            raise UnavailableError(f"CuPy cannot use the GPU ({_one_line(error)}); {self._remedy}") from error

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        try:
            with self._cupy.cuda.Device(0):
                return self._cupy.ndarray(shape, dtype, _pool().malloc(max(size, 1)))
        except MemoryError as error:
            raise UnavailableError(f"the GPU's memory is full: {_one_line(error)}") from error

    def pinned(self, size_bytes: int) -> NDArray[np.uint8]:
        """Host memory that the GPU copies to and from directly, and that kernels may read and write."""
        return np.frombuffer(self._cupy.cuda.alloc_pinned_memory(size_bytes), np.uint8, size_bytes)

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        target = self.empty(array.shape, array.dtype)
        self.run([Copy(target, np.ascontiguousarray(array))])
        return target

    def constants[Owner](
        self, owner: Owner, pack: Callable[[Owner], Sequence[NDArray[Any]]]
    ) -> tuple[DeviceArray, ...]:
        """The arrays `pack(owner)`, uploaded once for all streams and kept as long as `owner` lives."""
        with _UPLOADING:
            known, key = _constants.setdefault(owner, {}), (type(self), pack)
            if key not in known:
                known[key] = tuple(map(self.upload, pack(owner)))
            return known[key]

    def download(self, array: DeviceArray) -> NDArray[Any]:
        target = np.empty(array.shape, array.dtype)
        self.run([Copy(target, array)])
        return target

    def run(self, steps: Sequence[Step]) -> None:
        with self._cupy.cuda.Device(0):
            self._enqueue(steps, self.load(steps))
            self.stream.synchronize()

    def start(self, copy: Copy) -> None:
        """Queue a copy, without waiting for it. Its pinned array must be left alone until something has waited."""
        self._enqueue([copy], [None])

    def record(self, steps: Sequence[Step]) -> Graph:
        stream = self.stream
        with self._cupy.cuda.Device(0):
            functions = self.load(steps)
            with _LOADING:
                stream.begin_capture()
                try:
                    self._enqueue(steps, functions)
                finally:
                    graph = stream.end_capture()
        return Graph(partial(graph.launch, stream), stream.synchronize, tuple(steps))

    def load(self, steps: Sequence[Step]) -> list[Any]:
        """Compile the steps' kernels, if that is still to do. Gives each step's function, and None for a copy."""
        try:
            with self._cupy.cuda.Device(0):
                return [_function(step.kernel) if isinstance(step, Launch) else None for step in steps]
        except Exception as error:  # CuPy has no common type for a missing NVRTC, missing headers or an old driver.
            raise UnavailableError(f"CuPy cannot compile kernels ({_one_line(error)}); {self._remedy}") from error

    def _enqueue(self, steps: Sequence[Step], functions: list[Any]) -> None:
        runtime = self._cupy.cuda.runtime
        for step, function in zip(steps, functions, strict=True):
            if isinstance(step, Launch):
                function(
                    step.blocks, step.threads, step.typed_arguments, shared_mem=step.shared_bytes, stream=self.stream
                )
            elif size := step.source.nbytes:
                # CuPy's own copies refuse to be captured.
                kind = runtime.memcpyHostToDevice if isinstance(step.source, np.ndarray) else runtime.memcpyDeviceToHost
                runtime.memcpyAsync(address(step.target), address(step.source), size, kind, self.stream.ptr)


def _function(kernel: Kernel) -> Any:
    key = kernel.source, kernel.name
    if key not in _functions:
        with _LOADING:
            _functions[key] = load(kernel)
    return _functions[key]


def address(array: Any) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:400]
