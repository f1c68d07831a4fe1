"""The sensor effects that OpenCV lacks. Images are contiguous (height, width); depth is float32 inverse metres."""

import math

import numpy as np

from bodyforest_kernels.jit import kernel
from bodyforest_training.synthesis.geometry import Array

#: A reading farther than this from every surface near it is a flying pixel, and belongs to nobody.
_FLYING_M = 0.4
_CHANGED_M = np.float32(0.03)


@kernel
def warp(images: tuple[Array, Array, Array], right: Array, down: Array, amount_px: float) -> tuple[Array, Array, Array]:
    """Take each pixel of three images from the same displaced pixel, never from a mixture."""
    height, width = right.shape
    out = np.empty_like(images[0]), np.empty_like(images[1]), np.empty_like(images[2])
    inverse, light, labels = images[0].ravel(), images[1].ravel(), images[2].ravel()
    amount, half = np.float32(amount_px), np.float32(0.5)
    sources = np.empty(width, np.uint32)
    for row in range(height):
        for column in range(width):  # apart from the loads, so that it vectorises
            y = min(max(np.int32(np.float32(row) + amount * down[row, column] + half), 0), height - 1)
            x = min(max(np.int32(np.float32(column) + amount * right[row, column] + half), 0), width - 1)
            sources[column] = y * width + x
        for column in range(width):
            at = sources[column]
            out[0][row, column], out[1][row, column], out[2][row, column] = inverse[at], light[at], labels[at]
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

    It looks along eight spokes, and only where `near_people` is set and the change is over _CHANGED_M.
    """
    true, light, labels = exact
    height, width = true.shape
    out_light, out_labels = light.copy(), labels.copy()
    stride, one, least = max(1, reach_px // 8), np.float32(1), np.float32(1e-3)
    true_m = one / np.maximum(true, least)
    for row in range(height):
        for column in range(width):
            if not near_people[row, column]:
                continue
            depth_m = one / max(measured[row, column], least)
            best_m, best_y, best_x = abs(true_m[row, column] - depth_m), row, column
            if best_m <= _CHANGED_M:
                continue
            for step in range(1, reach_px + 1, stride):
                aside_m = _CHANGED_M + np.float32(0.5 * step / focal_px) * depth_m
                if aside_m >= best_m:
                    break
                for y in (max(row - step, 0), row, min(row + step, height - 1)):
                    for x in (max(column - step, 0), column, min(column + step, width - 1)):
                        cost_m = abs(true_m[np.uint32(y), np.uint32(x)] - depth_m) + aside_m
                        if cost_m < best_m:
                            best_m, best_y, best_x = cost_m, y, x
            out_light[row, column] = light[best_y, best_x]
            out_labels[row, column] = labels[best_y, best_x] if best_m <= _FLYING_M else 0
    return out_light, out_labels


@kernel
def shadows(inverse: Array, focal_baseline: float) -> Array:
    """Pixels hidden from a second viewpoint to the right (or left, if negative): one running minimum a row."""
    height, width = inverse.shape
    hidden = np.zeros((height, width), np.bool_)
    shift = np.float32(abs(focal_baseline))
    for row in range(height):
        edge = np.float32(np.inf)
        for step in range(width):
            column = np.uint32(width - 1 - step if focal_baseline > 0 else step)
            seen_at = np.float32(-step) - shift * inverse[row, column]
            hidden[row, column] = seen_at > edge - np.float32(0.25)
            edge = seen_at if seen_at < edge else edge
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


@kernel
def to_metres(inverse: Array, quantum: float) -> Array:
    """Depth, from inverse depth that is first rounded to multiples of `quantum` unless that is 0."""
    depth_m, step = np.empty_like(inverse), np.float32(quantum)
    for row in range(inverse.shape[0]):
        for column in range(inverse.shape[1]):
            value = np.rint(inverse[row, column] / step) * step if step > 0 else inverse[row, column]
            depth_m[row, column] = np.float32(1) / (value if value > np.float32(1e-3) else np.float32(1e-3))
    return depth_m


@kernel
def read_out(depth_m: Array, labels: Array, lost: Array, near_m: float, far_m: float) -> tuple[Array, Array]:
    """Millimetres and labels, both 0 where a pixel is lost or out of range."""
    depth_mm, kept_labels = np.empty(depth_m.shape, np.uint16), np.empty_like(labels)
    for row in range(depth_m.shape[0]):
        for column in range(depth_m.shape[1]):
            z = depth_m[row, column]
            kept = (not lost[row, column]) & (z > np.float32(near_m)) & (z < np.float32(far_m))
            depth_mm[row, column] = np.int32(z * np.float32(1000) + np.float32(0.5)) * kept
            kept_labels[row, column] = labels[row, column] * kept
    return depth_mm, kept_labels
