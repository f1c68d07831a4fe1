"""Pictures of depth, parts and skeletons. Colour tables are RGB; images are BGR, as OpenCV wants them."""

import colorsys
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol import PARENTS, PARTS, Frame, Person, Result

NEAR_MM, FAR_MM = 400, 8000
_SUBPIXEL_BITS = 4
_PIXEL_LIMIT = 30_000  # joints may project far outside the image; OpenCV's coordinates are 32-bit
_BLACK, _WHITE, _GREY = (0, 0, 0), (255, 255, 255), (150, 150, 150)


def _rgb(hue: float, saturation: float, value: float) -> list[int]:
    return [round(255 * channel) for channel in colorsys.hsv_to_rgb(hue % 1, saturation, value)]


def _part_colours() -> NDArray[np.uint8]:
    """The left side is warm and the right cool, and parts that follow each other differ in hue and brightness."""
    a_side = (len(PARTS) - 2) // 2
    shades = ((0.9, 1.0), (0.5, 1.0), (0.9, 0.7))
    sides = [
        _rgb(first_hue + 0.4 * (part * 7 % a_side) / a_side, *shades[part % 3])
        for first_hue in (0.84, 0.33)
        for part in range(a_side)
    ]
    return np.array([_BLACK, (235, 235, 235), *sides], np.uint8)


#: (32, 3) RGB, a row for each of PARTS.
PART_COLOURS = _part_colours()
_PART_BGR = np.zeros((256, 1, 3), np.uint8)
_PART_BGR[: len(PARTS), 0] = PART_COLOURS[:, ::-1]

_nearness = np.log(FAR_MM / np.clip(np.arange(1 << 16), NEAR_MM, FAR_MM)) / np.log(FAR_MM / NEAR_MM)
_DEPTH_SHADES = np.rint(30 + 225 * _nearness).astype(np.uint8)
_DEPTH_SHADES[0] = 0
_STEP_DARKENING = np.clip(8 * (np.arange(256) - 1), 0, 45).astype(np.uint8)


def person_colour(person_id: int) -> tuple[int, int, int]:
    """RGB. Steps of the golden ratio keep nearby ids apart."""
    red, green, blue = _rgb(0.14 + person_id * 0.618034, 0.55, 1.0)
    return red, green, blue


def colour_depth(depth_mm: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """A grey BGR image: near is light, far is dark and no reading is black. The scale is fixed, so video is steady.

    Steps in depth are outlined, since a person near a wall differs from it by only a few shades.
    """
    shades = _DEPTH_SHADES.take(depth_mm)
    steps = cv2.morphologyEx(shades, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return cast(
        "NDArray[np.uint8]", cv2.cvtColor(cv2.subtract(shades, cv2.LUT(steps, _STEP_DARKENING)), cv2.COLOR_GRAY2BGR)
    )


def draw(frame: Frame, result: Result) -> NDArray[np.uint8]:
    """A BGR image of the depth with parts, skeletons and ids over it. Inferred joints are thin and grey."""
    image = colour_depth(frame.depth)
    if result.parts.size:
        colours = cv2.LUT(cv2.cvtColor(result.parts, cv2.COLOR_GRAY2BGR), _PART_BGR)
        cv2.copyTo(cv2.addWeighted(colours, 0.8, image, 0.2, 0), result.parts, image)
    line_px = max(1, round(min(image.shape[:2]) / 240))
    for person in result.people:
        _draw_skeleton(image, person, line_px)
    for person in result.people:
        _draw_id(image, person, line_px)
    return image


def _draw_skeleton(image: NDArray[np.uint8], person: Person, line_px: int) -> None:
    points = np.rint(np.clip(person.pixels, -_PIXEL_LIMIT, _PIXEL_LIMIT) * (1 << _SUBPIXEL_BITS)).astype(int).tolist()
    seen = person.tracked.tolist()
    for joint, parent in enumerate(PARENTS[1:], 1):
        strokes = [(_BLACK, line_px + 2), (_WHITE, line_px)] if seen[joint] and seen[parent] else [(_GREY, 1)]
        for colour, width_px in strokes:
            cv2.line(image, points[parent], points[joint], colour, width_px, cv2.LINE_AA, _SUBPIXEL_BITS)
    own = person_colour(person.id)[::-1]
    for point, tracked in zip(points, seen, strict=True):
        for colour, radius_px in [(_BLACK, line_px + 2), (own, line_px + 1)] if tracked else [(_GREY, line_px)]:
            cv2.circle(image, point, radius_px << _SUBPIXEL_BITS, colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_id(image: NDArray[np.uint8], person: Person, line_px: int) -> None:
    """A tag above the person's highest joint, kept inside the image."""
    text, font, scale, margin = str(person.id), cv2.FONT_HERSHEY_SIMPLEX, 0.2 + 0.2 * line_px, line_px + 1
    (width, height), _ = cv2.getTextSize(text, font, scale, 1)
    column, row = person.pixels[person.pixels[:, 1].argmin()]
    left = int(np.clip(column - width / 2, margin, image.shape[1] - width - margin))
    base = int(np.clip(row - 16 * line_px, height + margin, image.shape[0] - margin))
    corners = (left - margin, base - height - margin), (left + width + margin, base + margin)
    cv2.rectangle(image, *corners, person_colour(person.id)[::-1], cv2.FILLED)
    cv2.putText(image, text, (left, base), font, scale, _BLACK, 1, cv2.LINE_AA)
