"""The vector steps of a convolution by tiles: inputs and weights to points, their products, and points to outputs.

Each works on 16 channels at a time, in LLVM's generic vector types, and takes its arguments as one tuple. `number`
is a scheme's, and `places` are those of pixels in `tensors`, in units of PLACE_BYTES. The buffers between the steps:

    points    int16 (points, TILES, inputs)
    factors   int16 (points, inputs / 2 + 1, 16, 2): the weights' points. The spare row spreads them over the cache.
    sums      int32 (points, TILES, 16)
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from bodyforest_kernels.cpu.vectors import LANES, addresses, fetch_line, spread, vector_at
from bodyforest_kernels.cpu.winograd import MAX_POINTS, SCHEMES, Scheme

#: Tiles that are multiplied together. Their sums take 12 of AVX2's 16 registers.
TILES = 6
#: The largest unit that an address may have at no cost.
PLACE_BYTES = 8
_BYTES, _SHORTS, _INTS = (ir.VectorType(ir.IntType(bits), LANES) for bits in (8, 16, 32))
_FLOATS, _PAIRS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(16), 2 * LANES)
_INDEX = ir.IntType(64)


@dataclass(frozen=True)
class _Value:
    """A vector, an index or an array's address, whose arithmetic writes instructions."""

    builder: Any
    ir: Any

    def _with(self, operation: Callable[[Any, Any], Any], other: _Value | int) -> _Value:
        return _Value(self.builder, operation(self.ir, self.ir.type(other) if isinstance(other, int) else other.ir))

    def __add__(self, other: _Value | int) -> _Value:
        return self._with(self.builder.add, other)

    def __sub__(self, other: _Value | int) -> _Value:
        return self._with(self.builder.sub, other)

    def __mul__(self, other: _Value | int) -> _Value:
        return self._with(self.builder.mul, other)

    def __rshift__(self, bits: int) -> _Value:
        return self._with(self.builder.ashr, bits)

    def widened(self, kind: Any, signed: bool = False) -> _Value:
        return _Value(self.builder, (self.builder.sext if signed else self.builder.zext)(self.ir, kind))

    def load(self, index: _Value, lanes: int = LANES) -> _Value:
        return _Value(self.builder, self.builder.load(vector_at(self.builder, self.ir, index.ir, lanes), align=1))

    def store(self, index: _Value, vector: Any) -> None:
        self.builder.store(vector, vector_at(self.builder, self.ir, index.ir, LANES), align=1)

    def place(self, index: _Value) -> _Value:
        """In bytes, from this table."""
        entry = _Value(self.builder, self.builder.load(self.builder.gep(self.ir, [index.ir])))
        return entry.widened(_INDEX) * PLACE_BYTES


def _count(builder: Any, stop: _Value | int, step: int = 1) -> Iterator[_Value]:
    """A loop in the kernel. Its body is written once."""
    end = _INDEX(stop) if isinstance(stop, int) else stop.ir
    with cgutils.for_range_slice(builder, _INDEX(0), end, _INDEX(step)) as (index, _):
        yield _Value(builder, index)


def _each_scheme(number: _Value) -> Iterator[Scheme]:
    """The body is written for every scheme, and runs for that of this number."""
    for own, scheme in enumerate(SCHEMES):
        with number.builder.if_then(number.builder.icmp_signed("==", number.ir, _INDEX(own))):
            yield scheme


def _halfway(builder: Any, kind: Any) -> _Value:
    """Room for a tile between the passes along its two axes."""
    return _Value(builder, builder.bitcast(cgutils.alloca_once(builder, kind, MAX_POINTS), kind.element.as_pointer()))


def _input_points(builder: Any, *arguments: _Value) -> None:
    number, tensors, places, first_place, inputs, points, first_point = arguments
    halfway = _halfway(builder, _SHORTS)
    for scheme in _each_scheme(number):
        side = scheme.side
        for channel in _count(builder, inputs, LANES):
            for row in _count(builder, side):
                pixels = (tensors.load(places.place(first_place + row * side + n) + channel) for n in range(side))
                for n, value in enumerate(scheme.input_points(*(pixel.widened(_SHORTS) for pixel in pixels))):
                    halfway.store((row + n * side) * LANES, value.ir)
            for column in _count(builder, side):
                values = (halfway.load((column * side + n) * LANES) for n in range(side))
                for n, value in enumerate(scheme.input_points(*values)):
                    points.store(first_point + (column + n * side) * TILES * inputs + channel, value.ir)


def _weight_points(builder: Any, *arguments: _Value) -> None:
    """`weights` are int8 (inputs / 2, 2, taps, taps, 8, 2): pairs of inputs, for each half of the 16 outputs."""
    number, weights, first_weight, inputs, factors = arguments
    for scheme in _each_scheme(number):
        taps = scheme.taps
        for half in _count(builder, inputs):
            first = first_weight + half * (taps**2 * LANES)
            wide = [weights.load(first + n * LANES).widened(_SHORTS, signed=True) for n in range(taps**2)]
            columns = [scheme.weight_points(*wide[n::taps]) for n in range(taps)]
            for row, values in enumerate(zip(*columns, strict=True)):
                for n, value in enumerate(scheme.weight_points(*values)):
                    factors.store(((inputs + 2) * (row * scheme.side + n) + half) * LANES, value.ir)


def _pair_sums(builder: Any, left: Any, right: Any) -> Any:
    """The products of neighbouring int16, added. x86 has one instruction for it, which LLVM finds."""
    wide = ir.VectorType(_INTS.element, 2 * LANES)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    return builder.add(*(builder.shuffle_vector(products, products, _INTS([*range(n, wide.count, 2)])) for n in (0, 1)))


def _multiply(builder: Any, *arguments: _Value) -> None:
    """The next outputs' weights, from `next_weight` on, are fetched meanwhile."""
    count, inputs, points, first_point, factors, sums, weights, next_weight = arguments
    totals = [cgutils.alloca_once(builder, _INTS) for _ in range(TILES)]
    for point in _count(builder, count):
        for total in totals:
            builder.store(_INTS(None), total)
        for pair in _count(builder, inputs, 2):
            row = factors.load((point * (inputs + 2) + pair) * LANES, 2 * LANES).ir
            fetch_line(builder, weights.ir, (next_weight + (point * inputs + pair) * 8).ir)
            for tile, total in enumerate(totals):
                two = points.load(first_point + (point * TILES + tile) * inputs + pair, 2).ir
                repeated = builder.bitcast(spread(builder, builder.bitcast(two, _INTS.element)), _PAIRS)
                builder.store(builder.add(builder.load(total), _pair_sums(builder, repeated, row)), total)
        for tile, total in enumerate(totals):
            sums.store((point * TILES + tile) * LANES, builder.load(total))


def _as_bytes(builder: Any, total: Any, scales: Any) -> Any:
    """Adding 2 ** 23 leaves a float rounded to a whole number, halves to even, in its lowest bits.

    They are clipped as integers, which x86 does as it packs them. The first limit keeps the float's sign off them, and
    keeps the product from being fused with the sum, which would round otherwise than the reference.
    """
    offset, least = _FLOATS(2.0**23), _FLOATS(-1.0)
    value = builder.fmul(builder.sitofp(total, _FLOATS), scales)
    value = builder.fadd(builder.select(builder.fcmp_ordered(">", value, least), value, least), offset)
    whole = builder.sub(builder.bitcast(value, _INTS), builder.bitcast(offset, _INTS))
    for sign, limit in (">", _INTS(0)), ("<", _INTS(255)):
        whole = builder.select(builder.icmp_signed(sign, whole, limit), whole, limit)
    return builder.trunc(whole, _BYTES)


def _write_outputs(builder: Any, *arguments: _Value) -> None:
    number, sums, tile, biases, scales, output, tensors, places, first_place, channel = arguments
    halfway, bias, scale = _halfway(builder, _INTS), biases.load(output), scales.load(output)
    for scheme in _each_scheme(number):
        side = scheme.side
        for column in _count(builder, side):
            values = (sums.load(((column + n * side) * TILES + tile) * LANES) for n in range(side))
            for n, value in enumerate(scheme.outputs_of(*values)):
                halfway.store((column + n * side) * LANES, value.ir)
        for row in _count(builder, scheme.outputs):
            values = (halfway.load((row * side + n) * LANES) for n in range(side))
            for n, value in enumerate(scheme.outputs_of(*values)):
                total = (value * scheme.inverse >> scheme.lost_bits) + bias
                place = places.place(first_place + row * scheme.outputs + n)
                tensors.store(place + channel, _as_bytes(builder, total.ir, scale.ir))


def _add_pixels(builder: Any, *arguments: _Value) -> None:
    """The two at `first_place`, into the third, stopping at 255."""
    tensors, places, first_place, channels = arguments
    one, other, target = (places.place(first_place + n) for n in range(3))
    add = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_BYTES, [_BYTES] * 2), "llvm.uadd.sat.v16i8")
    for channel in _count(builder, channels, LANES):
        tensors.store(target + channel, builder.call(add, [tensors.load(at + channel).ir for at in (one, other)]))


def _step(write: Callable[..., None]) -> Any:
    """`write` as a function for kernels to call, with a tuple of arrays and whole numbers."""

    def typed(_typing: Any, kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            given = addresses(context, builder, kinds, cgutils.unpack_tuple(builder, arguments[0]))
            values = (_Value(builder, one) for one in given)
            write(builder, *(one.widened(_INDEX) if isinstance(one.ir.type, ir.IntType) else one for one in values))
            return context.get_dummy_value()

        return numba.void(kinds), generate

    return intrinsic(typed)


input_points, weight_points, multiply = _step(_input_points), _step(_weight_points), _step(_multiply)
write_outputs, add_pixels = _step(_write_outputs), _step(_add_pixels)
