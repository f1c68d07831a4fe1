"""What arms do: the built-in gestures, and ordinary movements that look somewhat like them.

Each move adds strokes and cues to a script from its `now_s`, and returns when the arms are back at rest. Places are a
wrist's: metres outward, up and forward from between the shoulders. A shoulder is 0.18 out, and an arm 0.54 long.
"""

import math
from collections.abc import Callable

import numpy as np

from bodyforest_training.gestures.script import Cue, Script, Stroke
from bodyforest_training.synthesis import rig
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array, Triple

ArmMove = Callable[[Script], float]
_BOTH = (0, rig.RIGHT)


def _within(dice: Dice, low: Triple, high: Triple) -> Array:
    return np.array([dice.uniform(a, b) for a, b in zip(low, high, strict=True)])


def _off(dice: Dice, spread_m: float) -> Array:
    return np.array([dice.gauss(0, spread_m) for _ in range(3)])


def _pause_s(dice: Dice, longest_s: float = 0.7) -> float:
    """Mostly none: one movement runs into the next, and may begin before that is over."""
    return dice.uniform(-0.15, 0.05) if dice.chance(0.65) else dice.uniform(0, longest_s)


def _some_arms(dice: Dice, both: float) -> tuple[int, ...]:
    return _BOTH if dice.chance(both) else (dice.choice(_BOTH),)


class _Path:
    """The places of a wrist in time. The arm is first raised to `start_m`."""

    def __init__(
        self, script: Script, start_m: Array, pause_s: float | None = None, raise_s: float | None = None
    ) -> None:
        self._script, dice = script, script.dice
        self._entry_s = script.now_s, script.now_s + (raise_s or dice.uniform(0.35, 0.8))
        self.now_s = self._entry_s[1] + (_pause_s(dice) if pause_s is None else pause_s)
        self._times_s, self._places_m = [self.now_s], [start_m]

    def to(self, place_m: Array, after_s: float) -> None:
        self.now_s += max(after_s, 0.01)
        self._times_s.append(self.now_s)
        self._places_m.append(place_m)

    def stay(self, seconds: float) -> None:
        self.to(self._places_m[-1] + _off(self._script.dice, 0.008), seconds)

    def finish(self, sides: tuple[int, ...], pause_s: float | None = None, elbow_out: float | None = None) -> float:
        """Give the path to these arms, and return when they are lowered again."""
        dice = self._script.dice
        leave_s = self.now_s + (_pause_s(dice) if pause_s is None else pause_s)
        exit_s = leave_s, leave_s + dice.uniform(0.35, 0.85)
        elbow = (dice.triangular(0, 1.3, 0.4) if elbow_out is None else elbow_out, -1.0, dice.uniform(-0.3, 0.1))
        for side in sides:
            places_m, late_s = np.array(self._places_m) + _off(dice, 0.012), dice.gauss(0, 0.015)
            self._script.strokes.append(
                Stroke(side, np.array(self._times_s) + late_s, places_m, elbow, self._entry_s, exit_s)
            )
        return exit_s[1]


def swipe(script: Script) -> float:
    dice, u = script.dice, script.dice.uniform
    height_m, side, is_inward, took_s = (
        u(-0.25, 0.2),
        dice.choice(_BOTH),
        dice.chance(0.5),
        dice.log_uniform(0.25, 0.75),
    )
    outer = np.array([u(0.33, 0.66), height_m + dice.spread(0.08), u(0.12, 0.45)])
    inner = np.array([min(u(-0.33, 0.03), outer[0] - 0.4), height_m + dice.spread(0.08), u(0.12, 0.42)])
    middle = np.array([(outer[0] + inner[0]) / 2, height_m + u(-0.02, 0.13), u(0.28, 0.52)])
    first, last = (outer, inner) if is_inward else (inner, outer)
    path = _Path(script, first - (0, u(0, 0.15) * dice.chance(0.5), 0))
    path.to(middle, took_s / 2)
    path.to(last, took_s / 2)
    is_leftward = is_inward == bool(side)
    script.cues.append(Cue("swipe_left" if is_leftward else "swipe_right", path.now_s - 0.1, path.now_s))
    return path.finish((side,))


def wave(script: Script) -> float:
    dice, u = script.dice, script.dice.uniform
    half_m, strokes = dice.log_uniform(0.04, 0.26), dice.randint(4, 9)
    centre, beat_s = _within(dice, (0.12, -0.05, 0.08), (0.45, 0.42, 0.4)), u(0.13, 0.27) + u(0, 0.8) * half_m
    swing = dice.sign() * half_m * np.array([1, dice.gauss(0, 0.15), dice.gauss(0, 0.25)])
    droop = np.array([0, min(half_m**2 / 0.5, 0.12) * u(0.3, 1.2), 0])  # the forearm turns about the elbow
    path = _Path(script, centre + swing * u(0.5, 1.5) - droop, _pause_s(dice, 0.15))
    start_s = path.now_s
    for stroke in range(strokes):
        path.to(centre, beat_s / 2)
        path.to(centre + swing * (-1) ** (stroke + 1) * u(0.7, 1.2) - droop + _off(dice, 0.01), beat_s / 2)
    script.cues.append(Cue("wave", start_s + 2 * beat_s, start_s + 3 * beat_s, (strokes - 3) * beat_s))
    return path.finish(_some_arms(dice, 0.1), elbow_out=u(0, 0.7))


def clap(script: Script) -> float:
    dice, u = script.dice, script.dice.uniform
    shut, claps = _within(dice, (0.02, -0.28, 0.18), (0.075, 0.1, 0.4)), dice.randint(2, 8)
    gap_m = dice.log_uniform(0.025, 0.2)
    beat_s = u(0.2, 0.36) + gap_m * u(0, 1.5)
    path = _Path(script, np.add(shut, (u(0.06, 0.3), -u(0, 0.12), 0)), _pause_s(dice, 0.2), u(0.25, 0.55))
    path.to(shut, u(0.1, 0.22))
    first_s = path.now_s
    for _ in range(claps - 1):
        path.to(np.add(shut, (gap_m * u(0.7, 1.2), dice.gauss(0, 0.01), 0)), 0.6 * beat_s)
        path.to(shut + _off(dice, 0.006), 0.4 * beat_s)
    script.cues.append(Cue("clap", first_s, first_s + beat_s, (claps - 2) * beat_s))
    return path.finish(_BOTH)


def push(script: Script) -> float:
    dice, u, sides = script.dice, script.dice.uniform, _some_arms(script.dice, 0.7)
    near = _within(dice, (0.1, -0.25, 0.06), (0.28, 0.05, 0.25))
    far = np.array([near[0] + u(-0.06, 0.04), u(-0.12, 0.16), u(0.46, 0.6)])
    path = _Path(script, near, raise_s=u(0.3, 0.7)) if len(sides) > 1 else _Path(script, near, u(0.05, 0.6))
    path.to(far, u(0.22, 0.7) if len(sides) > 1 else u(0.45, 0.8))
    script.cues.append(Cue("push", path.now_s - 0.15, path.now_s))
    path.stay(u(0.02, 0.6) + 0.25 * (len(sides) == 1))
    if dice.chance(0.5):
        path.to(near - (0, 0.05, -0.05), u(0.3, 0.7))
    return path.finish(sides)


def punch(script: Script) -> float:
    dice, u = script.dice, script.dice.uniform
    guard, raise_s, pause_s = _within(dice, (0.06, -0.22, 0.1), (0.22, 0.08, 0.3)), u(0.3, 0.7), _pause_s(dice)
    sides, out_s = _some_arms(dice, 0.75), u(0.13, 0.32)
    paths = {side: _Path(script, guard + _off(dice, 0.025), pause_s, raise_s) for side in sides}
    side, start_s = dice.choice(sides), paths[sides[0]].now_s
    for _ in range(dice.choice((1, 1, 2, 3, 4))):
        path = paths[side]
        path.stay(start_s - path.now_s)
        path.to(_within(dice, (0.0, -0.14, 0.46), (0.2, 0.16, 0.6)), out_s * u(0.85, 1.15))
        script.cues.append(Cue("punch", path.now_s - 0.07, path.now_s))
        start_s = path.now_s + (u(0, 0.12) if dice.chance(0.6) else u(0.1, 0.7))
        path.stay(u(0, 0.08))
        path.to(guard + _off(dice, 0.025), out_s * u(0.9, 1.5))
        side = rig.RIGHT - side if len(sides) > 1 and dice.chance(0.8) else side
    last_s = max(path.now_s for path in paths.values()) + _pause_s(dice)
    return max(path.finish((side,), last_s - path.now_s) for side, path in paths.items())


def cross_arms(script: Script) -> float:
    """Folded, or as an X on the chest."""
    dice, u = script.dice, script.dice.uniform
    crossed = _within(dice, (-0.17, -0.28, 0.1), (-0.02, 0.04, 0.24))
    path = _Path(script, _within(dice, (0.05, -0.35, 0.25), (0.3, -0.05, 0.42)), u(-0.15, 0), u(0.25, 0.6))
    path.to(crossed, u(0.18, 0.5))
    script.cues.append(Cue("cross_arms", path.now_s - 0.1, path.now_s + 0.1))
    path.stay(dice.log_uniform(0.3, 5))
    path.to(_within(dice, (0.0, -0.35, 0.22), (0.2, -0.1, 0.4)), u(0.18, 0.5))
    return path.finish(_BOTH, u(-0.2, 0), u(0.1, 1.3))


def raise_hand(script: Script) -> float:
    """Above the head, and held there for a moment."""
    dice = script.dice
    path = _Path(script, _within(dice, (0.1, 0.34, -0.03), (0.4, 0.6, 0.25)), 0.0, dice.uniform(0.4, 1.1))
    script.cues.append(Cue("raise_hand", path.now_s + 0.05, path.now_s + 0.2))
    path.stay(dice.log_uniform(0.5, 4))
    return path.finish(_some_arms(dice, 0.2), 0.0, dice.uniform(0.5, 2))


def _draw_shape(script: Script) -> float:
    """A ring, a polygon or a star in the air."""
    dice, u = script.dice, script.dice.uniform
    centre, radius_m = _within(dice, (0.05, -0.15, 0.26), (0.3, 0.18, 0.46)), u(0.12, 0.36)
    corners, way = dice.choice((3, 3, 3, 4, 2.5, 10, 10, 10)), dice.sign()
    start = math.pi / 2 + dice.spread(0.3) if dice.chance(0.6) else u(0, math.tau)
    size = radius_m * np.array([u(0.75, 1.2), u(0.85, 1.2), 1])
    steps = max(round(corners * (u(0.9, 1.3) if dice.chance(0.8) else 2)), 3)
    angles = start + way * math.tau / corners * np.arange(steps + 1)
    places_m = centre + size * np.stack([np.cos(angles), np.sin(angles), dice.gauss(0, 0.15) * np.sin(angles)], axis=1)
    path, step_s = _Path(script, places_m[0], _pause_s(dice, 0.15)), u(0.75, 2.0) / max(corners, 3)
    for place_m in places_m[1:]:
        path.to(place_m + _off(dice, 0.1 / corners), step_s * u(0.85, 1.15))
    return path.finish(_some_arms(dice, 0.05), _pause_s(dice, 0.15))


def _curl(script: Script) -> float:
    """The forearms swing up to the shoulders and down again."""
    dice, u = script.dice, script.dice.uniform
    top, out_m = _within(dice, (0.08, -0.15, 0.06), (0.27, 0.12, 0.25)), u(0.14, 0.28)
    level, low = np.array([out_m, u(-0.3, -0.1), u(0.25, 0.45)]), np.array([out_m, -0.48, 0.15])
    path, half_s = _Path(script, low, -0.1, 0.25), u(0.13, 0.5)
    for _ in range(dice.choice((1, 1, 2))):
        path.to(level, half_s)
        path.to(top, half_s)
        path.stay(dice.log_uniform(0.03, 1.2))
        path.to(level, half_s)
        path.to(low, half_s)
    return path.finish(_some_arms(dice, 0.7), -0.15, u(0, 0.4))


def _lift_arms(script: Script) -> float:
    """Straight, to the front or the side: pointing, reaching or exercising."""
    dice, u = script.dice, script.dice.uniform
    around, height = (dice.spread(0.35) if dice.chance(0.65) else u(0, 1.7)), u(-0.7, 0.35)
    direction = np.array([math.sin(around) * math.cos(height), math.sin(height), math.cos(around) * math.cos(height)])
    path = _Path(script, direction * u(0.48, 0.6) + (0.18, 0, 0), 0.0, u(0.3, 1.1))
    path.stay(dice.log_uniform(0.05, 2.5))
    return path.finish(_some_arms(dice, 0.45))


def _touch(script: Script) -> float:
    """The face, the head or the chest: a phone, a cup, a scratch."""
    dice = script.dice
    place_m = _within(dice, (-0.05, -0.2, 0.03), (0.18, 0.24, 0.24))
    path = _Path(script, place_m)
    for _ in range(dice.randint(1, 5)):
        path.to(place_m + _off(dice, 0.015), dice.uniform(0.15, 0.7))
    return path.finish((dice.choice(_BOTH),))


def _hold_thing(script: Script) -> float:
    dice = script.dice
    place_m = _within(dice, (0.03, -0.45, 0.18), (0.22, -0.15, 0.4))
    path = _Path(script, place_m, 0.0, dice.uniform(0.6, 1.2))
    for _ in range(dice.randint(1, 4)):
        path.to(place_m + _off(dice, 0.012), dice.uniform(0.5, 1.2))
    return path.finish(_BOTH)


def talk(script: Script) -> float:
    """Beats and flourishes in front of the body."""
    dice, ends_s = script.dice, []
    centre, seconds = _within(dice, (0.12, -0.38, 0.18), (0.3, -0.1, 0.35)), dice.uniform(1, 4)
    spread_m = dice.uniform(0.03, 0.1)
    for sides in dice.choice(([_BOTH], [(0,), (rig.RIGHT,)], [(0,)], [(rig.RIGHT,)])):
        path = _Path(script, centre + _off(dice, 0.04))
        while path.now_s < script.now_s + seconds:
            path.to(np.maximum(centre + _off(dice, spread_m), (0.06, -1, 0.12)), dice.uniform(0.22, 0.8))
        ends_s.append(path.finish(sides))
    return max(ends_s)


def _throw(script: Script) -> float:
    """Over or under the shoulder."""
    dice, u = script.dice, script.dice.uniform
    is_over = dice.chance(0.6)
    path = _Path(
        script, _within(dice, (0.2, 0.1, -0.15), (0.4, 0.35, 0.1)) - (0, 0.65 * (not is_over), 0), u(-0.1, 0.1)
    )
    path.to(_within(dice, (0.1, 0.1, 0.3), (0.3, 0.35, 0.45)) - (0, 0.6 * (not is_over), 0), u(0.15, 0.35))
    path.to(_within(dice, (-0.05, -0.4, 0.3), (0.2, -0.15, 0.5)) - (0, -0.3 * (not is_over), 0), u(0.12, 0.3))
    return path.finish((dice.choice(_BOTH),))


def _knock(script: Script) -> float:
    """Short beats forward or up and down: knocking, beckoning, shaking a hand."""
    dice, u = script.dice, script.dice.uniform
    place_m, beat_s = _within(dice, (0.05, -0.3, 0.2), (0.3, 0.15, 0.4)), u(0.12, 0.3)
    beat = u(0.02, 0.07) * np.array([0, dice.spread(1), dice.spread(1)])
    path = _Path(script, place_m)
    for step in range(dice.randint(3, 8)):
        path.to(place_m + beat * (-1) ** step, beat_s)
    return path.finish((dice.choice(_BOTH),))


#: Each move with how often it is drawn.
GESTURES: dict[ArmMove, float] = {swipe: 6, wave: 3, clap: 3, push: 3, punch: 3, cross_arms: 2.5, raise_hand: 1.7}
ORDINARY: dict[ArmMove, float] = {
    _draw_shape: 7,
    _curl: 2.5,
    _lift_arms: 3,
    _touch: 2,
    _hold_thing: 1.5,
    talk: 4,
    _throw: 1.5,
    _knock: 1,
}
