"""The Kalman filter of a point at constant velocity, which both people's paths and their joints use.

The three axes share one covariance, the `spread`: (position variance, covariance, velocity variance).
"""

from bodyforest.tracking.vectors import Vector
from bodyforest_kernels.jit import helper


@helper
def widened(spread: Vector, step_s: float, agility: float) -> Vector:
    """The spread after `step_s` of white-noise acceleration, whose density is `agility` (m^2/s^3)."""
    position, both, velocity = spread
    return (
        position + step_s * (2 * both + step_s * (velocity + agility * step_s / 3)),
        both + step_s * (velocity + agility * step_s / 2),
        velocity + agility * step_s,
    )


@helper
def narrowed(spread: Vector, variance_m2: float) -> tuple[float, float, Vector]:
    """The gains of position and of velocity for a measurement of this variance, and the spread after it."""
    position, both, velocity = spread
    gain, velocity_gain = position / (position + variance_m2), both / (position + variance_m2)
    return gain, velocity_gain, (position * (1 - gain), both * (1 - gain), velocity - velocity_gain * both)
