"""Small vector operations that LLVM's loop vectoriser does badly on its own.

They are written with LLVM's generic vector types, which it lowers to AVX-512, AVX2, SSE or NEON as the machine allows.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from bodyforest_kernels.jit import inlined

_INT = ir.IntType(32)
#: Every row here is a multiple of this long. LLVM keeps only vectors of a power of two in registers.
LANES = 16
#: The length of a row, as one 0 for each LANES values. numba compiles a kernel for each length of a tuple, so the
#: compiler knows the length whatever the schema.
Width = tuple[int, ...]


def width_for(values: int) -> Width:
    """The least that holds them, and is not empty."""
    return (0,) * max(-(-values // LANES), 1)


def aligned[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    """A copy that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(values.nbytes + 64, np.uint8)
    copy = spare[-spare.ctypes.data % 64 :][: values.nbytes].view(values.dtype).reshape(values.shape)
    copy[:] = values
    return copy


def vector_at(builder: Any, pointer: Any, index: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), ir.VectorType(pointer.type.pointee, lanes).as_pointer())


def addresses(context: Any, builder: Any, kinds: Any, arguments: Any) -> list[Any]:
    """The arguments, with each array replaced by the address of its first element."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, numba.types.Array) else value
        for kind, value in zip(kinds, arguments, strict=True)
    ]


def _dot_bytes(_typing: Any, unsigned: Any, _row: Any, signed: Any, _other_row: Any, _length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, left_row, right, right_row, length = addresses(context, builder, signature.args, arguments)
        wide = ir.VectorType(_INT, LANES)
        total = cgutils.alloca_once_value(builder, ir.Constant(wide, None))
        with cgutils.for_range_slice(builder, length.type(0), length, length.type(LANES)) as (at, _):
            a, b = (
                builder.load(vector_at(builder, data, builder.add(builder.mul(row, length), at), wide.count), align=1)
                for data, row in ((left, left_row), (right, right_row))
            )
            builder.store(
                builder.add(builder.load(total), builder.mul(builder.zext(a, wide), builder.sext(b, wide))), total
            )
        name = f"llvm.vector.reduce.add.v{wide.count}i32"
        reduce = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_INT, [wide]), name)
        return builder.call(reduce, [builder.load(total)])

    return numba.int32(unsigned, numba.intp, signed, numba.intp, numba.intp), generate


def spread(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INT, LANES)(None))


def _add_rows(
    _typing: Any, out: Any, _row: Any, _scale: Any, x: Any, rows: Any, _count: Any, matrix: Any, _first: Any, width: Any
) -> Any:
    values = len(width) * LANES

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        outs, row, scale, factors, picks, count, data, first, _ = addresses(context, builder, signature.args, arguments)

        def pieces(table: Any, index: Any) -> list[Any]:
            start = builder.gep(table, [builder.mul(index, index.type(values))])
            return [vector_at(builder, start, index.type(at), LANES) for at in range(0, values, LANES)]

        def add(total: Any, factor: Any, piece: Any) -> None:
            term = builder.fmul(factor, builder.load(piece, align=4), flags=["contract"])
            builder.store(builder.fadd(builder.load(total, align=4), term, flags=["contract"]), total, align=4)

        targets = pieces(outs, row)
        totals = [cgutils.alloca_once_value(builder, target.type.pointee(None)) for target in targets]
        with cgutils.for_range(builder, count) as loop:
            factor, pick = (builder.load(builder.gep(array, [loop.index])) for array in (factors, picks))
            factor, pick = spread(builder, factor), builder.add(first, builder.zext(pick, first.type))
            for total, piece in zip(totals, pieces(data, pick), strict=True):
                add(total, factor, piece)
        for target, total in zip(targets, totals, strict=True):
            add(target, spread(builder, scale), total)
        return context.get_dummy_value()

    return numba.void(out, numba.intp, numba.float32, x, rows, numba.intp, matrix, numba.intp, width), generate


def _largest(_typing: Any, array: Any, _start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, start = addresses(context, builder, signature.args, arguments)
        vector = builder.load(vector_at(builder, data, start, LANES), align=4)
        kind = ir.FunctionType(ir.FloatType(), [vector.type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmax.v{LANES}f32")
        return builder.call(reduce, [vector], fastmath=["nnan"])

    return numba.float32(array, numba.intp), generate


def _divide_by_weights(_typing: Any, votes: Any, _start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, start = addresses(context, builder, signature.args, arguments)
        target, lanes = vector_at(builder, data, start, LANES), range(LANES)
        sums = builder.load(target, align=4)
        weights = builder.shuffle_vector(sums, sums, ir.VectorType(_INT, LANES)([lane | 3 for lane in lanes]))
        least = sums.type([1.0 if lane % 4 == 3 else 1e-12 for lane in lanes])
        divisors = builder.select(builder.fcmp_ordered(">", weights, least), weights, least)
        builder.store(builder.fdiv(sums, divisors), target, align=4)
        return context.get_dummy_value()

    return numba.void(votes, numba.intp), generate


def fetch_line(builder: Any, data: Any, index: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    fetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
    for_reading, every_cache, as_data = _INT(0), _INT(3), _INT(1)
    address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    builder.call(fetch, [address, for_reading, every_cache, as_data])


def _prefetch(_typing: Any, array: Any, _index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fetch_line(builder, *addresses(context, builder, signature.args, arguments))
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate


#: dot_bytes(uint8 matrix, row, int8 matrix, row, length): the dot product of two rows, a multiple of 16 long.
dot_bytes = intrinsic(_dot_bytes)
#: add_rows(out, row, scale, x, rows, count, matrix, first, width), for rows of a `Width`, summed in registers:
#: out[row] += scale * x[:count] @ matrix[first + rows[:count]].
add_rows = intrinsic(_add_rows)
#: largest(floats, flat index): the largest of the 16 that start there.
largest = intrinsic(_largest)
#: divide_by_weights(votes, flat index): four weighted sums (x, y, z, weight) become means, with weights of at most 1.
divide_by_weights = intrinsic(_divide_by_weights)
#: prefetch(array, flat index): start loading the element's cache line, without waiting for it.
prefetch = intrinsic(_prefetch)


@inlined
def exp(x: np.float32) -> np.float32:
    """Within 2e-5 of the true value for |x| < 24, and clipped beyond. Only arithmetic, so loops of it vectorise."""
    t = min(max(x, np.float32(-24)), np.float32(24)) * np.float32(1 / 32)
    y = np.float32(1 / 720) + t * (np.float32(1 / 5040) + t * np.float32(1 / 40320))
    y = np.float32(1 / 6) + t * (np.float32(1 / 24) + t * (np.float32(1 / 120) + t * y))
    y = np.float32(1) + t * (np.float32(1) + t * (np.float32(1 / 2) + t * y))
    y *= y
    y *= y
    y *= y
    y *= y
    return y * y


@inlined
def sigmoid(x: np.float32) -> np.float32:
    return np.float32(1) / (np.float32(1) + exp(-x))
