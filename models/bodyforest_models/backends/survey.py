"""A look's work on one frame: seeing through windows, and painting those who were seen into the frame's maps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bodyforest_kernels.arrays import F32, I32, U8
from bodyforest_kernels.window import Window
from bodyforest_models.detections import Detections, reweighed
from bodyforest_protocol import Schema

#: A sighting with more than this share of its cells on pixels that are already painted is a copy of another.
TAKEN_SIGHTING = 0.5
#: How far in depth from its cell a pixel is still painted, as a share of the schema's stray_m. More would take in the
#: readings that a sensor smears between a body and the wall behind it.
_GAP_SHARE = 0.3


def paint_gap_mm(schema: Schema) -> int:
    return round(1000 * _GAP_SHARE * schema.stray_m)


class Sighting(NamedTuple):
    """What one look made of the person meant."""

    positions_m: F32  # (joints, 3), in the camera's frame
    confidences: F32  # the person's, then each joint's
    cells: Any  # what its own survey paints from: on the CPU, LabelledCells with parts as labels
    traits: F32  # what the judge saw

    def with_odds(self, odds: float) -> Sighting:
        """With the odds of being a person multiplied."""
        confidences = self.confidences.copy()
        confidences[0] = reweighed(confidences.item(0), odds)
        return self._replace(confidences=confidences)


class Survey(ABC):
    """One frame under a look. It is good until its back end starts another."""

    #: How many windows cost hardly more time than one. So many proposals are looked at before it is known whether
    #: an earlier one has taken their pixels.
    breadth = 1
    #: The maps, which need to exist only once something is painted or `detections` is called.
    parts: U8
    person_map: U8

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.painted: list[Sighting] = []

    @abstractmethod
    def sight(self, windows: Sequence[Window]) -> list[Sighting | None]:
        """One look through each window; None where nobody is seen."""

    @abstractmethod
    def paint(self, sightings: Sequence[Sighting]) -> None:
        """Paint each in turn, unless it is a copy or MAX_CANDIDATES are painted. A pixel goes to the first."""

    def taken(self, pixels: I32) -> float:
        """The share of these flat indices that is painted."""
        return np.count_nonzero(self.person_map.take(pixels)) / max(len(pixels), 1) if self.painted else 0.0

    def detections(self) -> Detections:
        count, joints = len(self.painted), len(self.schema.joints)
        positions_m = np.array([one.positions_m for one in self.painted], np.float32).reshape(count, joints, 3)
        confidences = np.array([one.confidences for one in self.painted], np.float32).reshape(count, 1 + joints)
        return Detections.of(positions_m, confidences, self.parts, self.person_map)
