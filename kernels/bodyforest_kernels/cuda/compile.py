"""From a `.cu` file and its constants to machine code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

SOURCES = Path(__file__).parent
OPTIONS = ("--std=c++17",)
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class Double(float):
    """A define in double precision. Other floats become single."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """An `extern "C" __global__` function. Each define is a number, or an array that becomes an initialiser list."""

    file: str
    name: str
    defines: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def source(self) -> str:
        """One self-contained text, so that a change to a header or a constant is a change to the cache's key."""
        text = _with_headers(self.file)
        used = set(re.findall(r"\w+", text))
        defines = (f"#define {name} {_literal(value)}\n" for name, value in self.defines.items() if name in used)
        return "".join(sorted(defines)) + text


def _literal(value: Any) -> str:
    if np.ndim(value):
        return "{" + ", ".join(map(_literal, value)) + "}"
    if isinstance(value, Double):
        return f"({float(value)!r})"
    return f"({float(value)!r}f)" if isinstance(value, float | np.floating) else f"({int(value)})"


@cache
def _with_headers(file: str) -> str:
    """Headers have include guards, so pasting one twice does no harm."""
    text = (SOURCES / file).read_text(encoding="utf-8")

    def paste(include: re.Match[str]) -> str:
        line = text.count("\n", 0, include.end()) + 2
        return f'{_with_headers(include[1])}#line {line} "{Path(file).name}"'

    return f'#line 1 "{Path(file).name}"\n{_INCLUDE.sub(paste, text)}'


def load(kernel: Kernel) -> Any:
    """The kernel as a `cupy.RawKernel`. CuPy compiles each source once a device, and keeps the result on disk."""
    import cupy

    return cupy.RawModule(code=kernel.source, options=OPTIONS).get_function(kernel.name)


def compile_cubin(source: str, capability: int) -> tuple[bytes, str]:
    """Machine code for, say, capability 75, with the assembler's report of registers and spills. Needs no GPU."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*OPTIONS, f"-arch=sm_{capability}", "-ftz=true", "--ptxas-options=-v"])
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
