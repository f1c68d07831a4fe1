"""Pictures of depth, parts and skeletons. Colour tables are RGB; images are BGR, as OpenCV wants them."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol import HAND_PARENTS, PARTS, Frame, Hand, Person, Result

_Colour = tuple[int, int, int]

NEAR_MM, FAR_MM = 400, 8000
_SHADES = ((0.9, 1.0), (0.5, 1.0), (0.9, 0.7))  # saturation and value
_LUMA = (0.299, 0.587, 0.114)  # how bright red, green and blue look
_SUBPIXEL_BITS = 4
_PIXEL_LIMIT = 30_000  # joints may project far outside the image; OpenCV's coordinates are 32-bit
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_BLACK, _WHITE, _GREY = (0, 0, 0), (255, 255, 255), (150, 150, 150)


def _rgb(hue: float, saturation: float, value: float) -> list[int]:
    return [round(255 * channel) for channel in colorsys.hsv_to_rgb(hue % 1, saturation, value)]


def _part_colours() -> NDArray[np.uint8]:
    """The left side is warm and the right cool, and parts that follow each other differ in hue and brightness."""
    a_side = (len(PARTS) - 2) // 2
    sides = [
        _rgb(first_hue + 0.4 * (part * 7 % a_side) / a_side, *_SHADES[part % len(_SHADES)])
        for first_hue in (0.84, 0.33)
        for part in range(a_side)
    ]
    return np.array([_BLACK, (235, 235, 235), *sides], np.uint8)


#: (32, 3) RGB, a row for each of PARTS.
PART_COLOURS = _part_colours()


@lru_cache(16)
def label_colours(labels: tuple[str, ...]) -> NDArray[np.uint8]:
    """RGB, a row for each label. Steps of the golden ratio keep nearby labels apart."""
    if labels == PARTS:
        return PART_COLOURS
    shades = (*_SHADES, (0.45, 0.75))  # four, since hues nearly repeat after 13, 21, 34 and 55 steps
    colours = (_rgb(0.08 + 0.618034 * n, *shades[n % len(shades)]) for n in range(len(labels) - 1))
    return np.array([_BLACK, *colours], np.uint8)


_nearness = np.log(FAR_MM / np.clip(np.arange(1 << 16), NEAR_MM, FAR_MM)) / np.log(FAR_MM / NEAR_MM)
_DEPTH_SHADES = np.rint(30 + 225 * _nearness).astype(np.uint8)
_DEPTH_SHADES[0] = 0
_STEP_DARKENING = np.clip(8 * (np.arange(256) - 1), 0, 45).astype(np.uint8)


def person_colour(person_id: int) -> _Colour:
    """RGB. Steps of the golden ratio keep nearby ids apart."""
    red, green, blue = _rgb(0.14 + person_id * 0.618034, 0.55, 1.0)
    return red, green, blue


def colour_depth(depth_mm: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """A grey BGR image: near is light, far is dark and no reading is black. The scale is fixed, so video is steady.

    Steps in depth are outlined, since a person near a wall differs from it by only a few shades.
    """
    shades = cv2.LUT(depth_mm, _DEPTH_SHADES)
    steps = cv2.morphologyEx(shades, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return cast(
        "NDArray[np.uint8]", cv2.cvtColor(cv2.subtract(shades, cv2.LUT(steps, _STEP_DARKENING)), cv2.COLOR_GRAY2BGR)
    )


def draw(frame: Frame, result: Result) -> NDArray[np.uint8]:
    """A BGR image of the depth with parts, skeletons, ids and hands over it. Inferred joints are thin and grey.

    Labels other than the body's parts are named in a corner.
    """
    image = colour_depth(frame.depth)
    line_px = max(1, round(min(image.shape[:2]) / 240))
    if result.parts.size:
        labels = result.schema.labels
        _draw_parts(image, result.parts, labels)
        if labels != PARTS:
            _draw_legend(image, result.parts, labels, line_px)
    for person in result.people:
        _draw_skeleton(image, person, person.schema.parents, person_colour(person.id), line_px)
    for hand in result.hands:
        _draw_skeleton(image, hand, HAND_PARENTS, _hand_colour(hand), line_px // 2)
    for person in result.people:
        _tag_above(image, str(person.id), person.pixels, person_colour(person.id), 16 * line_px, line_px)
    for hand in result.hands:
        text = hand.side[0].upper() + ("" if hand.state == "unknown" else f" {hand.state}")
        _tag_above(image, text, hand.pixels, _hand_colour(hand), 6 * line_px, max(1, line_px // 2))
    return image


def _draw_parts(image: NDArray[np.uint8], parts: NDArray[np.uint8], labels: tuple[str, ...]) -> None:
    left, top, width, height = cv2.boundingRect(parts)
    if width:
        box = np.s_[top : top + height, left : left + width]
        table = np.zeros((256, 1, 3), np.uint8)
        table[: len(labels), 0] = label_colours(labels)[:, ::-1]
        colours = cv2.applyColorMap(parts[box], table)
        cv2.copyTo(cv2.addWeighted(colours, 0.8, image[box], 0.2, 0), parts[box], image[box])


def _hand_colour(hand: Hand) -> _Colour:
    return _WHITE if hand.person_id is None else person_colour(hand.person_id)


def _draw_skeleton(
    image: NDArray[np.uint8], owner: Person | Hand, parents: tuple[int, ...], rgb: _Colour, line_px: int
) -> None:
    """Of a hand, only the joints that the sensor resolves."""
    points = np.rint(np.clip(owner.pixels, -_PIXEL_LIMIT, _PIXEL_LIMIT) * (1 << _SUBPIXEL_BITS)).astype(int).tolist()
    seen, line_px = owner.tracked.tolist(), max(1, line_px)
    joints = np.flatnonzero(owner.confidences).tolist() if isinstance(owner, Hand) else range(len(parents))
    for joint, parent in ((joint, parents[joint]) for joint in joints if joint):
        strokes = [(_BLACK, line_px + 2), (_WHITE, line_px)] if seen[joint] and seen[parent] else [(_GREY, 1)]
        for colour, width_px in strokes:
            cv2.line(image, points[parent], points[joint], colour, width_px, cv2.LINE_AA, _SUBPIXEL_BITS)
    for joint in joints:
        dots = [(_BLACK, line_px + 2), (rgb[::-1], line_px + 1)] if seen[joint] else [(_GREY, line_px)]
        for colour, radius_px in dots:
            radius = radius_px << _SUBPIXEL_BITS
            cv2.circle(image, points[joint], radius, colour, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_legend(image: NDArray[np.uint8], parts: NDArray[np.uint8], labels: tuple[str, ...], line_px: int) -> None:
    """The labels that are in the map, in columns from the top left."""
    margin, line_height = line_px + 1, _text_size("A", line_px)[1] + 3 * (line_px + 1)
    present = np.flatnonzero(np.bincount(parts.ravel())[1:]) + 1
    rows, left = max(1, len(image) // line_height), margin
    for first in range(0, len(present), rows):
        column = present[first : first + rows].tolist()
        for row, label in enumerate(column, 1):
            rgb = label_colours(labels)[label].tolist()
            _tag(image, labels[label], (left, row * line_height - 2 * margin), rgb, line_px)
        left += max(_text_size(labels[label], line_px)[0] for label in column) + 3 * margin


def _tag_above(
    image: NDArray[np.uint8], text: str, pixels: NDArray[np.float32], rgb: _Colour, gap_px: int, line_px: int
) -> None:
    """A tag above the highest of the joints, kept inside the image."""
    (width, height), margin = _text_size(text, line_px), line_px + 1
    column, row = pixels[pixels[:, 1].argmin()]
    left = int(np.clip(column - width / 2, margin, image.shape[1] - width - margin))
    _tag(image, text, (left, int(np.clip(row - gap_px, height + margin, image.shape[0] - margin))), rgb, line_px)


def _tag(image: NDArray[np.uint8], text: str, start: tuple[int, int], rgb: _Colour, line_px: int) -> None:
    """Text on a box of colour. `start` is the left end of its baseline."""
    (width, height), (left, base), margin = _text_size(text, line_px), start, line_px + 1
    corners = (left - margin, base - height - margin), (left + width + margin, base + margin)
    cv2.rectangle(image, *corners, rgb[::-1], cv2.FILLED)
    ink = _BLACK if np.dot(rgb, _LUMA) > 100 else _WHITE
    cv2.putText(image, text, start, _FONT, _font_scale(line_px), ink, 1, cv2.LINE_AA)


def _text_size(text: str, line_px: int) -> Sequence[int]:
    return cv2.getTextSize(text, _FONT, _font_scale(line_px), 1)[0]


def _font_scale(line_px: int) -> float:
    return 0.2 + 0.2 * line_px
