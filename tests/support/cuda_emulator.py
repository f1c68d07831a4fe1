"""A stand-in for `bodyforest_kernels.cuda.device.Device` that runs the kernels' own source on the CPU.

g++ compiles each `.cu` file against cuda_runtime.hpp, and each CUDA thread is a fibre. It is stricter than a GPU:
fresh and shared memory are poisoned, arrays end at an unreadable page, alignment and argument types are checked,
blocks, warps and lanes take turns in both orders, and work that is started is done only when someone waits for it. It
says nothing of speed, or of the three instructions in intrinsics.cuh, which it replaces.
"""

import ctypes
import hashlib
import mmap
import os
import re
import shutil
import subprocess
import sys
import threading
import weakref
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

from bodyforest_kernels.cuda.device import Copy, Device, Graph
from bodyforest_kernels.cuda.driver import require_gpu
from bodyforest_protocol import UnavailableError

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build" / "cuda-emulator"
_FLAGS = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-fno-gnu-unique"]
_CHECKS = ["-fsanitize=alignment,bounds,integer-divide-by-zero", "-fsanitize-undefined-trap-on-error"]
#: A GPU rounds a product and the sum that takes it once, and not twice. g++ fuses them wherever the processor can.
_FUSING = ["-ffp-contract=fast", "-fexpensive-optimizations"]
if sys.platform == "linux" and "fma" in Path("/proc/cpuinfo").read_text().split():
    _FUSING.append("-mfma")
_LETTERS = {
    "i1": "b",
    "u1": "b",
    "i2": "h",
    "u2": "h",
    "i4": "i",
    "u4": "i",
    "i8": "l",
    "u8": "l",
    "f4": "f",
    "f8": "d",
}
_ONE_LAUNCH_AT_A_TIME = threading.Lock()
_PINNED = weakref.WeakValueDictionary()


def _no_gpu():
    try:
        require_gpu()
    except UnavailableError as error:
        return str(error)
    return ""


_NO_GPU = _no_gpu()
needs_gpu = pytest.mark.skipif(bool(_NO_GPU), reason=_NO_GPU)
needs_emulator = pytest.mark.skipif(
    sys.platform != "linux" or shutil.which("g++") is None, reason="the CUDA emulator needs Linux and g++"
)


class KernelFault(AssertionError):
    pass


def _build(source, flags, mode=ctypes.RTLD_LOCAL):
    key = repr((source, flags, (HERE / "cuda_runtime.hpp").read_text()))
    path = BUILD / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_suffix(f".{os.getpid()}")
        command = ["g++", *flags, f"-I{HERE}", "-x", "c++", "-", "-o", partial_path]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            raise KernelFault(done.stderr)
        partial_path.replace(path)
    return ctypes.CDLL(str(path), mode)


@cache
def _runtime():
    runtime = _build(
        (HERE / "cuda_runtime.cpp").read_text(),
        [*_FLAGS, "-O2", "-fno-semantic-interposition", "-fcf-protection=none"],
        ctypes.RTLD_GLOBAL,
    )
    runtime.launch.restype = ctypes.c_char_p
    return runtime


@cache
def _module(source):
    names = re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", source)
    source = re.sub(r"extern __shared__ (.+?) (\w+)\[\];", r"\1* \2 = (\1*)emulator::dynamic_shared;", source)
    entries = "".join(
        f'extern "C" void run_{name}(void** values) {{ emulator::call({name}, values); }}\n'
        f'extern "C" const char* signature_{name}() {{ return emulator::signature({name}); }}\n'
        for name in names
    )
    marker = 'extern "C" char* shared_marker() { __shared__ char marker; return &marker; }\n'
    return _build(f'#include "cuda_runtime.hpp"\n{source}\n{entries}{marker}', _FLAGS + _CHECKS + _FUSING)


class EmulatedArray(np.ndarray):
    """Device memory, told apart from the host's as on a GPU."""


def _guarded(shape, dtype):
    count = int(np.prod(shape))
    size = -(-count * np.dtype(dtype).itemsize // 16) * 16
    end = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    memory[:end] = 0xFF
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    return memory[end - size : end].view(dtype)[:count].reshape(shape)


def _is_pinned(array):
    return type(array) is np.ndarray and id(array.base) in _PINNED


class EmulatedDevice(Device):
    def __init__(self):
        self.name, self._queued = "emulator", []

    def empty(self, shape, dtype):
        return _guarded(shape, dtype).view(EmulatedArray)

    def pinned(self, size_bytes):
        memory = _guarded(size_bytes, np.uint8)
        _PINNED[id(memory.base)] = memory.base
        return memory

    def load(self, steps):
        """Each kernel is compiled when it is first run."""

    def start(self, copy):
        assert _is_pinned(copy.source)
        self._queued.append(copy)

    def run(self, steps):
        steps, self._queued = [*self._queued, *steps], []
        for step in steps:
            if isinstance(step, Copy):
                assert isinstance(step.target, EmulatedArray) != isinstance(step.source, EmulatedArray)
                assert step.target.flags.c_contiguous and step.source.flags.c_contiguous
                assert step.target.nbytes == step.source.nbytes
                ctypes.memmove(step.target.ctypes.data, step.source.ctypes.data, step.source.nbytes)
            else:
                with _ONE_LAUNCH_AT_A_TIME:
                    _launch(step)

    def record(self, steps):
        return Graph(lambda: self._queued.extend(steps), partial(self.run, ()), tuple(steps))


def _launch(step):
    runtime, module, name = _runtime(), _module(step.kernel.source), step.kernel.name
    values, letters = [], ""
    for given, argument in zip(step.arguments, step.typed_arguments, strict=True):
        if _is_pinned(given):
            values.append(np.array(argument))
            letters += "p"
        elif isinstance(argument, np.generic) and not isinstance(given, np.ndarray):
            values.append(np.array(argument))
            letters += _LETTERS[argument.dtype.str[1:]]
        elif argument is None or (isinstance(argument, EmulatedArray) and argument.flags.c_contiguous):
            values.append(np.array(0 if argument is None else argument.ctypes.data, np.uintp))
            letters += "p"
        else:
            raise KernelFault(f"{name} was given a {type(given).__name__} that is not contiguous device memory")
    signature = module[f"signature_{name}"]
    signature.restype = ctypes.c_char_p
    if signature().decode() != letters:
        raise KernelFault(f"{name} takes {signature().decode()} but was given {letters}")
    pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    shape = (ctypes.c_uint * 7)(*(*step.blocks, 1, 1)[:3], *(*step.threads, 1, 1)[:3], step.shared_bytes)
    if failure := runtime.launch(module[f"run_{name}"], module.shared_marker, pointers, shape):
        raise KernelFault(f"{name}: {failure.decode()}")


def _obey(mark):
    if mark.args[0]:
        pytest.skip(mark.kwargs["reason"])


def gpu_or_skip():
    _obey(needs_gpu)


def emulator_or_skip():
    _obey(needs_emulator)
    return EmulatedDevice()


#: For `pytest.mark.parametrize("device_type", DEVICE_TYPES)`.
DEVICE_TYPES = [
    pytest.param(EmulatedDevice, id="emulated", marks=needs_emulator),
    pytest.param(Device, id="gpu", marks=needs_gpu),
]
