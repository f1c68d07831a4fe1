"""What a back end makes of one frame, knowing nothing of the frames before it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """Candidates for people, weak ones included. The arrays belong to the caller."""

    confidences: NDArray[np.float32]  # (people,): the chance that the candidate is a person
    positions_m: NDArray[np.float32]  # (people, joints, 3), always finite
    joint_confidences: NDArray[np.float32]  # (people, joints): the chance of lying within 10 cm; 0 with no evidence
    parts: NDArray[np.uint8]  # the frame's shape; if there are joints, background wherever person_map is 0
    person_map: NDArray[np.uint8]  # 0 nobody, n is candidate n - 1

    @classmethod
    def of(
        cls,
        positions_m: NDArray[np.float32],
        ratings: NDArray[np.float32],
        parts: NDArray[np.uint8],
        person_map: NDArray[np.uint8],
    ) -> Detections:
        """From ratings shaped (people, 1 + joints), the person's first."""
        return cls(ratings[:, 0].copy(), positions_m, ratings[:, 1:].copy(), parts, person_map)


def reweighed[Chance: Any](chance: Chance, odds: Chance) -> Chance:
    """The chance with its odds multiplied. Takes numbers, or a graph's values."""
    result: Chance = odds * chance / (odds * chance + 1 - chance)
    return result
