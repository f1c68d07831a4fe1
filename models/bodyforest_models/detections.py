"""What a back end makes of one frame, knowing nothing of the frames before it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """Candidates for people, weak ones included. The arrays belong to the caller."""

    confidences: NDArray[np.float32]  # (people,): the chance that the candidate is a person
    positions_m: NDArray[np.float32]  # (people, 20, 3), always finite
    joint_confidences: NDArray[np.float32]  # (people, 20): the chance of lying within 10 cm; 0 with no evidence
    parts: NDArray[np.uint8]  # the frame's shape; background wherever person_map is 0
    person_map: NDArray[np.uint8]  # 0 nobody, n is candidate n - 1
