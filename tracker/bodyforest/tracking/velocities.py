"""The velocities that are reported: the rate of change of the reported positions, without their jitter.

The smoothing filter's own velocities will not do: they fade, and they are mere noise where smoothing is off.
"""

import math
from typing import Any

from bodyforest.tracking.state import MAX_BLIND_S
from bodyforest.tracking.vectors import ZERO, Array, at, dot, minus, plus, put
from bodyforest_kernels.jit import helper

# Tuned against standing people and walkers in benchmarks/robots.py.
_QUICK_S = 0.05  # over which the change of a position is averaged first
_CALM_S = 0.4  # and then while that agrees with the velocity
_CHANGE_M_S = 0.15  # a disagreement of this much halves that time, which goes on falling with its square


@helper
def measure_velocities(tracks: Array, figure: Any) -> None:
    """Fill `reported_m_s` of every seen track. A joint that is placed by the skeleton moves with its parent."""
    for slot in range(len(tracks)):
        track = tracks[slot]
        if track["candidate"] < 0:
            continue
        step_s, quick_m_s, reported_m_s = track["step_s"], track["quick_m_s"], track["reported_m_s"]
        is_fresh = track["frames"] == 1 or step_s > MAX_BLIND_S
        rate = -math.expm1(-step_s / _QUICK_S)
        for joint in range(figure["joints"]):
            parent, place_m = figure["parent"][joint], at(track["fitted_m"], joint)
            is_blind = track["blind_s"][joint] > MAX_BLIND_S
            if is_fresh:
                quick = reported = ZERO
            elif parent >= 0 and (is_blind or track["was_blind"][joint] > 0):
                quick, reported = at(quick_m_s, parent), at(reported_m_s, parent)
            elif is_blind != (track["was_blind"][joint] > 0):  # it jumps between a guess and a measurement
                quick, reported = at(quick_m_s, joint), at(reported_m_s, joint)
            else:
                surprise_m = plus(minus(place_m, at(track["earlier_m"], joint)), at(quick_m_s, joint), -step_s)
                quick = plus(at(quick_m_s, joint), surprise_m, rate / step_s)
                change = minus(quick, at(reported_m_s, joint))
                haste = step_s / _CALM_S * (1 + dot(change, change) / _CHANGE_M_S**2)
                reported = plus(at(reported_m_s, joint), change, haste / (1 + haste))
            put(quick_m_s, joint, quick)
            put(reported_m_s, joint, reported)
            put(track["earlier_m"], joint, place_m)
            track["was_blind"][joint] = is_blind
