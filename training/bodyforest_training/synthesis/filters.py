"""The sensor effects that OpenCV lacks. Images are contiguous (height, width); depth is float32 inverse metres."""

import math

import numpy as np

from bodyforest_kernels.jit import kernel
from bodyforest_training.synthesis.geometry import Array

#: A reading farther than this from every surface near it is a flying pixel, and belongs to nobody.
_FLYING_M = 0.4


@kernel
def warp(images: tuple[Array, Array, Array], right: Array, down: Array, amount_px: float) -> tuple[Array, Array, Array]:
    """Take each pixel of three images from the same displaced pixel, never from a mixture."""
    inverse, light, labels = images
    height, width = inverse.shape
    out = np.empty_like(inverse), np.empty_like(light), np.empty_like(labels)
    amount, half = np.float32(amount_px), np.float32(0.5)
    for row in range(height):
        for column in range(width):
            y = np.uint32(min(max(int(np.float32(row) + amount * down[row, column] + half), 0), height - 1))
            x = np.uint32(min(max(int(np.float32(column) + amount * right[row, column] + half), 0), width - 1))
            out[0][row, column], out[1][row, column], out[2][row, column] = inverse[y, x], light[y, x], labels[y, x]
    return out


@kernel
def smear_down(inverse: Array, sigma_px: float, largest_step: float) -> Array:
    """A vertical Gaussian blur that ignores pixels over `largest_step` away. Whole rows are summed, in vectors."""
    height, width = inverse.shape
    reach, limit = math.ceil(2 * sigma_px), np.float32(largest_step)
    out, weights = np.zeros_like(inverse), np.empty(width, np.float32)
    taps = np.exp(-0.5 * (np.arange(reach + 1) / sigma_px) ** 2).astype(np.float32)
    for row in range(height):
        own, total = inverse[row], out[row]
        weights[:] = 0
        for other_row in range(max(row - reach, 0), min(row + reach + 1, height)):
            other, tap = inverse[other_row], taps[abs(other_row - row)]
            for column in range(width):
                weight = tap if abs(other[column] - own[column]) <= limit else np.float32(0)
                total[column] += weight * other[column]
                weights[column] += weight
        for column in range(width):
            total[column] /= weights[column]
    return out


@kernel
def follow_depth(
    exact: tuple[Array, Array, Array], measured: Array, near_people: Array, reach_px: int, focal_px: float
) -> tuple[Array, Array]:
    """Give each pixel whose depth was changed the light and label of the nearby surface closest to its new depth.

    It looks along eight spokes, and only where `near_people` is set and the change is over 3 cm.
    """
    true, light, labels = exact
    height, width = true.shape
    out_light, out_labels = light.copy(), labels.copy()
    stride = max(1, reach_px // 8)
    for row in range(height):
        for column in range(width):
            if not near_people[row, column]:
                continue
            depth_m = 1 / max(measured[row, column], 1e-3)
            best_m = abs(1 / max(true[row, column], 1e-3) - depth_m)
            for step in range(1, reach_px + 1, stride):
                aside_m = 0.03 + 0.5 * step * depth_m / focal_px
                if aside_m >= best_m:
                    break
                for y in range(row - step, row + step + 1, step):
                    for x in range(column - step, column + step + 1, step):
                        if 0 <= y < height and 0 <= x < width:
                            cost_m = abs(1 / max(true[y, x], 1e-3) - depth_m) + aside_m
                            if cost_m < best_m:
                                best_m = cost_m
                                out_light[row, column], out_labels[row, column] = light[y, x], labels[y, x]
            if best_m > _FLYING_M:
                out_labels[row, column] = 0
    return out_light, out_labels


@kernel
def shadows(inverse: Array, focal_baseline: float) -> Array:
    """Pixels hidden from a second viewpoint to the right (or left, if negative): one running minimum a row."""
    height, width = inverse.shape
    hidden = np.zeros((height, width), np.bool_)
    shift = abs(focal_baseline)
    for row in range(height):
        edge = np.inf
        for step in range(width):
            column = width - 1 - step if focal_baseline > 0 else step
            seen_at = -step - shift * inverse[row, column]
            hidden[row, column] = seen_at > edge - 0.25
            edge = min(edge, seen_at)
    return hidden


@kernel
def fill_from_left(inverse: Array, labels: Array, lost: Array) -> None:
    """Fill holes in place with the last reading in their row, as RealSense's hole filter can."""
    for row in range(inverse.shape[0]):
        for column in range(1, inverse.shape[1]):
            owner = labels[row, column - 1] // 256  # a person is never spread beyond their own outline
            if lost[row, column] and not lost[row, column - 1] and owner in (0, labels[row, column] // 256):
                inverse[row, column], labels[row, column] = inverse[row, column - 1], labels[row, column - 1]
                lost[row, column] = False
