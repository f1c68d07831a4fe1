"""From frames at any rate to ticks at a fixed one."""

from bodyforest.tracking.vectors import Array
from bodyforest_models.gestures import TICK_S

_NEAR_S = 0.004  # a frame this near a tick is taken as it is, as every other one is at 30 frames a second


class Ticker:
    """Resamples one person's snapshots. The first is a tick."""

    def __init__(self, time_s: float, snapshot: Array) -> None:
        self._time_s, self._snapshot, self._due_s = time_s, snapshot, time_s

    def ticks(self, time_s: float, snapshot: Array) -> list[Array]:
        """The snapshots of the ticks since the last frame, up to this one."""
        ticks = []
        while self._due_s < time_s - _NEAR_S:
            share = (self._due_s - self._time_s) / (time_s - self._time_s)
            ticks.append(self._snapshot + share * (snapshot - self._snapshot))
            self._due_s += TICK_S
        if self._due_s <= time_s + _NEAR_S:
            ticks.append(snapshot)
            self._due_s = time_s + TICK_S
        self._time_s, self._snapshot = time_s, snapshot
        return ticks
