"""What the writers of results share."""

import math
from collections.abc import Callable

from bodyforest_protocol import Frame, Result

Write = Callable[[Frame, Result], None]

LONGEST_GAP_S = 10.0


class Timeline:
    """Places frames on a fixed-rate track, so that video and BVH keep time when a camera's frames were skipped."""

    def __init__(self, fps: float) -> None:
        self._fps = fps
        self._due_s = math.inf

    def slots_missed(self, timestamp: float) -> int:
        """How many slots before this frame's are empty. Time that runs backward, or a long gap, is a cut."""
        late_s = timestamp - self._due_s
        if not -1 / self._fps <= late_s <= LONGEST_GAP_S:
            self._due_s, late_s = timestamp, 0.0
        missed = max(0, math.floor(late_s * self._fps + 0.25))  # jitter of up to 3/4 of a frame is not a gap
        self._due_s += (missed + 1) / self._fps
        return missed
