"""Steady joints that do not lag.

Each joint has a Kalman filter at constant velocity, so steady motion has no lag at any speed. The filter is stiff
while the joint is still, and loosens with its speed and as soon as measurements keep falling to one side of the
prediction. A measurement counts for less when its confidence is low, when the person's trunk has been shaking, and
when it lies far from the prediction, so that a stray one is damped.
"""

import math
from typing import Any

from bodyforest.tracking.kalman import narrowed, widened
from bodyforest.tracking.state import MAX_BLIND_S, MIN_SUPPORT
from bodyforest.tracking.vectors import ZERO, Array, at, dot, length, minus, plus, put, scaled
from bodyforest_kernels.jit import helper

# Tuned against jitter, jumps and accuracy on real clips, and the lag of a punch in benchmarks/tracking.py.
_REST_AGILITY = 0.0002  # m^2/s^3
_SPEED_AGILITY = 1.15  # what 1 m/s adds to it
_TREND_AGILITY = 0.36  # what a trend as large as the noise adds; it grows with the fourth power
_TREND_S = 0.0245
_COAST_S = 0.21  # in which velocity fades
_SHAKE_SHARE = 0.85  # how much of the trunk's shaking counts as every joint's noise
_STRAY_M = 0.77  # a measurement this far from the prediction counts half
# These are for a person. A smaller thing is measured as much more finely, and moves as fast.
_TREND_LIMIT_M = 0.106  # the most that one measurement tells the trend
_LEAST_NOISE_M = 0.0328
_DOUBT_M = 0.07  # what a confidence of 0 adds to the noise
_FIRST_NOISE_M = 0.012
_SHAKE_S = 0.7  # in which the estimate of a trunk's shaking can change by a factor of e
_FIRST_SPEED_M_S = 0.5
_NEAR_M = 0.12  # a result this far from the measurement keeps about a third of its confidence
_FORGET_S = 0.3  # in which an unconfirmed joint loses confidence


@helper
def _start(track: Any, joint: int) -> None:
    put(track["position_m"], joint, at(track["seen_m"], joint))
    put(track["velocity_m_s"], joint, ZERO)
    put(track["spread"], joint, (_FIRST_NOISE_M**2, 0.0, _FIRST_SPEED_M_S**2))
    put(track["trend_m"], joint, ZERO)
    put(track["surprise_m"], joint, ZERO)
    track["confidence"][joint] = track["support"][joint]


@helper
def _follow(track: Any, joint: int, trunk_share: float, strength: float, size: float) -> None:
    step_s, support, seen_m = track["step_s"], track["support"][joint], at(track["seen_m"], joint)
    fade = math.exp(-step_s / _COAST_S)
    velocity = at(track["velocity_m_s"], joint)
    expected_m = plus(at(track["position_m"], joint), velocity, step_s)
    surprise_m = minus(seen_m, expected_m) if support >= MIN_SUPPORT else ZERO
    distance_m = length(surprise_m)

    if trunk_share and support >= MIN_SUPPORT:  # a trunk cannot accelerate quickly, so its shaking is noise
        shake_m = length(minus(surprise_m, at(track["surprise_m"], joint)))
        change = step_s / _SHAKE_S * trunk_share
        track["shake_m"] = max(track["shake_m"] * math.exp(change if shake_m > track["shake_m"] else -change), 1e-3)
    variance = (size * _LEAST_NOISE_M) ** 2 + (_SHAKE_SHARE * track["shake_m"]) ** 2
    variance += (size * _DOUBT_M * (1 - support)) ** 2

    rate = 1 - math.exp(-step_s / _TREND_S)
    limited = min(1.0, size * _TREND_LIMIT_M / (distance_m + 1e-9))
    trend_m = plus(scaled(at(track["trend_m"], joint), 1 - rate), surprise_m, rate * limited)
    agility = _REST_AGILITY + _SPEED_AGILITY * dot(velocity, velocity)
    agility += _TREND_AGILITY * (dot(trend_m, trend_m) / variance) ** 2

    variance *= strength * (1 + (distance_m / _STRAY_M) ** 2)
    spread = widened(at(track["spread"], joint), step_s, agility)
    gain, velocity_gain, spread = narrowed(spread, variance if support >= MIN_SUPPORT else 1e3)
    put(track["position_m"], joint, plus(expected_m, surprise_m, gain))
    put(track["velocity_m_s"], joint, plus(scaled(velocity, fade), surprise_m, velocity_gain))
    put(track["spread"], joint, spread)
    put(track["trend_m"], joint, trend_m)
    put(track["surprise_m"], joint, surprise_m)

    # The result is right if it is near a measurement that is right, or if it was right before and has held on.
    near = math.exp(-(((1 - gain) * distance_m / _NEAR_M) ** 2)) if support >= MIN_SUPPORT else 0.0
    held = track["confidence"][joint] * math.exp(-step_s / _FORGET_S) * (1 - 0.6 * support)
    track["confidence"][joint] = near * support + (1 - near) * held


@helper
def smooth(tracks: Array, figure: Any, smoothing: float) -> None:
    """Filter the joints of every seen track. `smoothing` runs from 0, which copies the measurements, to 1."""
    strength = (2 * smoothing) ** 4  # a filter's response time goes with the fourth root of its measurement variance
    for slot in range(len(tracks)):
        track = tracks[slot]
        if track["candidate"] < 0:
            continue
        if track["frames"] == 1:
            track["shake_m"] = _FIRST_NOISE_M * figure["size"]
        for joint in range(figure["joints"]):
            blind_s = math.inf if track["frames"] == 1 else track["blind_s"][joint] + track["step_s"]
            has_support = track["support"][joint] >= MIN_SUPPORT
            if blind_s <= MAX_BLIND_S:
                _follow(track, joint, figure["trunk_share"][joint], strength, figure["size"])
            elif has_support or track["frames"] == 1:
                _start(track, joint)
            else:
                track["confidence"][joint] *= math.exp(-track["step_s"] / _FORGET_S)
            track["blind_s"][joint] = 0.0 if has_support else blind_s
