"""Winograd's minimal filtering (Lavin and Gray, 2016) in whole numbers: ways to convolve a tile with fewer products.

Each scheme is given for one axis, and is applied along both. Its values need only `+`, `-` and `* int`, so that they
may be the kernel's vectors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bodyforest_kernels.structures import Conv

Transform = Callable[..., tuple[Any, ...]]


class Scheme(NamedTuple):
    """gain * convolution = outputs_of(input_points(inputs) * weight_points(taps)), with one product a point."""

    taps: int
    stride: int  # of no matter for a single output
    outputs: int
    gain: int
    input_points: Transform
    weight_points: Transform
    outputs_of: Transform

    @property
    def side(self) -> int:
        """The inputs along an axis, and the points."""
        return self.taps + self.stride * (self.outputs - 1)

    @property
    def lost_bits(self) -> int:
        """Sums wrap round at 32 bits. An odd gain can then still be undone, but each factor of two costs a bit."""
        return 2 * ((self.gain & -self.gain).bit_length() - 1)

    @property
    def inverse(self) -> int:
        """Of the odd part of both axes' gain, modulo 2 ** 32."""
        return pow(self.gain**2 >> self.lost_bits, -1, 1 << 32)


def _six_points(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> tuple[Any, ...]:
    even, odd, wide_even, wide_odd = e - c * 4, d - b * 4, e - c, (d - b) * 2
    first, last = (a - c) * 4 + wide_even, f - d - wide_odd * 2
    return first, even + odd, even - odd, wide_even + wide_odd, wide_even - wide_odd, last


def _six_weights(a: Any, b: Any, c: Any) -> tuple[Any, ...]:
    even, wide_even = a + c, a + c * 4
    return a * 6, (even + b) * -4, (b - even) * 4, wide_even + b * 2, wide_even - b * 2, c * 6


def _four_of_six(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> tuple[Any, ...]:
    even, odd, wide_even, wide_odd = b + c, b - c, d + e, (d - e) * 2
    return a + even + wide_even, odd + wide_odd, even + wide_even * 4, odd + (wide_odd + f) * 4


def _nine_points(*inputs: Any) -> tuple[Any, ...]:
    """With a stride of two, the even inputs meet the outer two taps, and the odd ones only the middle tap."""
    a, b, c, d, e = inputs[::2]
    near, far, wide = c - b, d - c, d - b
    return (a - c) * 2 + wide, far - b * 2, far - near * 2, wide, e - c - wide * 2, *inputs[1::2]


def _nine_weights(a: Any, b: Any, c: Any) -> tuple[Any, ...]:
    return a * 3, (a + c) * -3, c - a, a + c * 2, c * 6, *[b * 6] * 4


def _four_of_nine(a: Any, b: Any, c: Any, d: Any, e: Any, *middle: Any) -> tuple[Any, ...]:
    even, odd = b + c, b - c
    return a + even + d + middle[0], odd + d * 2 + middle[1], even + d * 4 + middle[2], odd + d * 8 + e + middle[3]


def _same(*values: Any) -> tuple[Any, ...]:
    return values


#: With bytes for inputs, and weights up to MAX_WEIGHT, the points of both fit 16 bits.
SCHEMES = (
    Scheme(3, 1, 4, 24, _six_points, _six_weights, _four_of_six),
    Scheme(
        *(3, 1, 2, 2),
        lambda a, b, c, d: (a - c, b + c, c - b, b - d),
        lambda a, b, c: (a * 2, a + c + b, a + c - b, c * 2),
        lambda a, b, c, d: (a + b + c, b - c - d),
    ),
    Scheme(3, 2, 4, 6, _nine_points, _nine_weights, _four_of_nine),
    Scheme(
        *(3, 2, 2, 1),
        lambda a, b, c, d, e: (a - c, c, e - c, b, d),
        lambda a, b, c: (a, a + c, c, b, b),
        lambda a, b, c, d, e: (a + b + d, b + c + e),
    ),
    Scheme(3, 1, 1, 1, _same, _same, lambda a, b, c: (a + b + c,)),
    Scheme(1, 1, 1, 1, _same, _same, _same),
)
MAX_POINTS = max(scheme.side for scheme in SCHEMES) ** 2


def exact_schemes(layer: Conv) -> list[Scheme]:
    """Those that give a layer's sums, whatever its input. The last is the plain sum of products."""
    reach = 255 * int(np.abs(layer.weights).sum((1, 2, 3), np.int32).max())
    return [
        scheme
        for scheme in SCHEMES
        if scheme.taps == layer.weights.shape[1]
        and (scheme.stride == layer.stride or scheme.outputs == 1)
        and reach < 1 << (31 - scheme.lost_bits)
    ]
