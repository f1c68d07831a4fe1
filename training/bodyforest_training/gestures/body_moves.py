"""What whole bodies do. Each move adds keys and cues to a script, and returns the place in which it leaves the person.

Angles are in degrees.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from bodyforest_training.gestures.script import Cue, Script
from bodyforest_training.synthesis import arms, floor_poses, poses, rig
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array
from bodyforest_training.synthesis.poses import set_leg, trunk

Place = Literal["feet", "seat", "floor_seat", "knees", "floor", "bed"]
Move = Callable[[Script], Place]
_BOTH = (0, rig.RIGHT)
_LOW = ("sitting", "crouching", "lying")


def _either_way(pose: Array, dice: Dice) -> Array:
    return rig.mirrored(pose) if dice.chance(0.5) else pose


def _swing_arms(pose: Array, dice: Dice, forward: float, bend: float, raised: float = 8) -> Array:
    for side in _BOTH:
        own = raised + dice.gauss(0, 4), forward + dice.gauss(0, 5), dice.uniform(-40, 10), abs(dice.gauss(bend, 6))
        arms.set_arm(pose, side, arms.swung(*own))
        pose[rig.HAND + side] = dice.spread(1.0), dice.gauss(0, 0.25), dice.gauss(0, 0.35)
    return pose


def _with_arms_of(pose: Array, other: Array) -> Array:
    for side in _BOTH:
        pose[side:][rig.ARM] = other[side:][rig.ARM]
    return pose


def _bent_legs(pose: Array, dice: Dice, thigh: float, knee: float, apart: float) -> Array:
    for side in _BOTH:
        set_leg(pose, side, thigh + dice.gauss(0, 2), knee + dice.gauss(0, 3), apart, dice.uniform(0, 12))
    return pose


def standing(dice: Dice) -> Array:
    pose = poses.standing(dice)
    pose[: rig.NECK] *= dice.uniform(0.3, 1)
    return _swing_arms(pose, dice, 0, dice.triangular(5, 45, 10))


def seated(dice: Dice) -> Array:
    u = dice.uniform
    pose = trunk(u(-25, 8), dice.triangular(0, 35, 10), dice.gauss(0, 6), dice.gauss(0, 3))
    _bent_legs(pose, dice, dice.triangular(58, 98, 82), dice.triangular(45, 112, 88), u(-2, 22))
    return _swing_arms(pose, dice, u(-5, 30), u(15, 80))


def floor_seated(dice: Dice) -> Array:
    u = dice.uniform
    pose, lift = trunk(u(-35, -5), u(10, 40), dice.gauss(0, 8), dice.gauss(0, 5)), u(0, 50) * dice.chance(0.6)
    is_cross_legged = dice.chance(0.35)
    for side in _BOTH:
        if is_cross_legged:
            set_leg(pose, side, u(100, 115), u(125, 145), u(35, 50), u(60, 78), 50)
        else:
            set_leg(pose, side, 88 + lift, 2 * lift, u(0, 22), u(0, 25))
    return _swing_arms(pose, dice, u(-35, 35), u(5, 70), u(8, 25))


def crouched(script: Script) -> Array:
    """Squatting deep, kneeling or on all fours."""
    dice, u = script.dice, script.dice.uniform
    if dice.chance(0.4):
        return _either_way(dice.choice((floor_poses.half_kneeling, floor_poses.crawling))(script.body, dice)[0], dice)
    thigh, knee = (u(0, 68), 90) if dice.chance(0.45) else (u(85, 108), u(35, 46))
    pose = _bent_legs(trunk(u(0, 25) if knee == 90 else u(15, 45), u(0, 30)), dice, thigh, thigh + knee, u(2, 25))
    return _swing_arms(pose, dice, u(10, 60), u(5, 70))


def lying(script: Script) -> Array:
    return _either_way(script.dice.pick(floor_poses.STANCES["lying"])(script.body, script.dice)[0], script.dice)


def rest(script: Script) -> Place:
    dice = script.dice
    script.key(standing(dice), dice.uniform(0.6, 1.5), "standing", turn_deg=dice.gauss(0, 50) * dice.chance(0.5))
    return "feet"


def walk(script: Script, seconds: float = 0.0) -> Place:
    """Or run, along a curve."""
    dice = script.dice
    stride = dice.uniform(1.2, 1.7) if dice.chance(0.2) and not seconds else dice.uniform(0.3, 1.1)
    key_s, turn_deg = dice.uniform(0.85, 1.2) * (1.45 - 0.45 * stride) / 8, dice.gauss(0, 7) * dice.chance(0.6)
    first, bounce_m = dice.choice((2, 6)), dice.uniform(0.02, 0.12) * (stride > 1.2)
    for step in range(math.ceil((seconds or dice.uniform(1, 4)) / key_s)):
        phase = (first + step) * math.tau / 8
        pose = poses.gait(phase, stride * min((step + 2) / 5, 1))
        script.key(pose, key_s if step else 0.3, "standing", lift_m=bounce_m * math.cos(phase) ** 2, turn_deg=turn_deg)
    if not seconds and dice.chance(0.12):
        return fall(script)
    script.key(standing(dice), 0.45, "standing")
    return "feet"


def march(script: Script) -> Place:
    """Walking or jogging on the spot."""
    dice, u = script.dice, script.dice.uniform
    is_jog, thigh, swing = dice.chance(0.55), u(12, 75), u(8, 45)
    step_s, bend, bounce_m = (u(0.26, 0.42), u(55, 115), u(0, 0.07)) if is_jog else (u(0.4, 0.7), u(10, 80), 0.0)
    knee, first, twist = thigh * u(1.2, 1.8) + is_jog * u(0, 30), dice.randrange(2), u(-45, 0)
    for step in range(first, first + dice.randint(3, 9)):
        side = _BOTH[step % 2]
        both_down, pose = trunk(u(0, 6), 3), trunk(u(0, 6), 3, dice.gauss(0, 5), dice.gauss(0, 2))
        _swing_arms(_bent_legs(both_down, dice, 8, 16, 2), dice, 0, bend)
        script.key(both_down, step_s / 2 if step > first else 0.3, "standing", lift_m=bounce_m)
        set_leg(pose, side, thigh * u(0.85, 1.15), min(knee, 125), 2, 5, 15)
        set_leg(pose, rig.RIGHT - side, 3 + 10 * is_jog, 6 + 20 * is_jog, 1, 5)
        arms.set_arm(pose, side, arms.swung(10, -swing * u(0.6, 1.1), twist, 0.8 * bend))
        arms.set_arm(pose, rig.RIGHT - side, arms.swung(8, swing * u(0.6, 1.1), twist, 1.15 * bend))
        script.key(pose, step_s / 2, "standing")
    script.key(standing(dice), 0.4, "standing")
    return "feet"


def bend(script: Script) -> Place:
    """Bowing, picking something up, or leaning."""
    dice, u = script.dice, script.dice.uniform
    tip, curl, knee = u(0, 75), u(0, 50), u(0, 45)
    pose = _bent_legs(trunk(tip, curl, dice.gauss(0, 18), dice.gauss(0, 16)), dice, 0.6 * knee + 0.12 * tip, knee, 6)
    script.key(_swing_arms(pose, dice, u(0.2, 0.9) * (tip + curl), 15), u(0.45, 1.4), "standing")
    script.hold(dice.log_uniform(0.05, 2))
    script.key(standing(dice), u(0.5, 1.4), "standing")
    return "feet"


def lunge(script: Script) -> Place:
    dice, u = script.dice, script.dice.uniform
    pose, front = _swing_arms(trunk(u(0, 25), u(-5, 20)), dice, u(-10, 30), u(10, 80)), u(35, 90)
    set_leg(pose, 0, front, front * u(0.85, 1.2), u(0, 12))
    set_leg(pose, rig.RIGHT, u(-35, -8), max(front * u(0.3, 1.0) - 15, 0), u(0, 10))
    stepping, flip = standing(dice), rig.mirrored if dice.chance(0.5) else np.copy
    set_leg(stepping, 0, u(20, 55), u(45, 80))
    set_leg(stepping, rig.RIGHT, u(-15, 0), u(0, 12))
    script.key(flip(stepping), u(0.3, 0.6), "standing")
    script.key(flip(pose), u(0.35, 0.8), "standing", "crouching")
    script.hold(u(0.05, 0.8))
    script.key(flip(stepping), u(0.3, 0.7), "standing")
    script.key(standing(dice), u(0.25, 0.6), "standing")
    return "feet"


def squat(script: Script) -> Place:
    """Down and up again, often with the arms held out."""
    dice, u = script.dice, script.dice.uniform
    knee, apart, holds_out = u(62, 140), u(2, 28), dice.chance(0.55)
    top, forward = standing(dice), u(70, 100) if holds_out else u(0, 50)
    if holds_out and dice.chance(0.7):
        script.key(_swing_arms(top, dice, forward, u(0, 25), u(-8, 12)), u(0.3, 0.8), "standing")
        script.hold(u(0.02, 0.4))
    for _ in range(dice.choice((1, 1, 2))):
        tip, curl = knee * u(0.08, 0.4), u(0, 25)
        pose = _bent_legs(trunk(tip, curl), dice, knee * u(0.6, 0.76), knee, apart)
        _swing_arms(pose, dice, forward + 0.8 * (tip + curl), u(0, 25 if holds_out else 110), u(-8, 15))
        script.key(pose, u(0.35, 1.3), "crouching", *["standing"] * (knee < 80))
        script.hold(dice.log_uniform(0.02, 0.9))
        script.key(top, up_s := u(0.35, 1.1), "standing")
        script.cues.append(Cue("squat", script.now_s - 0.7 * up_s, script.now_s - 0.1))
        script.hold(u(0.05, 0.6))
    script.key(standing(dice), u(0.35, 0.8), "standing")
    return "feet"


def jump(script: Script) -> Place:
    dice, u = script.dice, script.dice.uniform
    height_m, knee = u(0.12, 0.5) * script.body.scale, u(30, 95)
    rise_s, arms_up, tuck = math.sqrt(2 * height_m / 9.81), u(0, 160) * dice.chance(0.6), u(0, 70) * dice.chance(0.3)

    def posed(knee: float, arms_forward: float, toe: float = 0.0) -> Array:
        pose = _bent_legs(trunk(0.3 * knee, 0.1 * knee), dice, 0.6 * knee, knee, 4)
        pose[[rig.FOOT, rig.FOOT + rig.RIGHT], 0] += math.radians(toe)
        return _swing_arms(pose, dice, arms_forward, u(10, 70))

    script.key(posed(knee, u(-45, 10)), u(0.3, 0.7), "standing", "crouching")
    for _ in range(dice.choice((1, 1, 1, 2, 3))):
        script.key(posed(5, 0.6 * arms_up, 25), u(0.15, 0.3), "standing")
        takeoff_s = script.now_s
        for share, bent in ((0.75, 0.6 * tuck), (1, tuck), (0.75, 0.6 * tuck), (0, 0)):
            lift_m = share * height_m + 0.002 * bent
            script.key(posed(8 + bent, arms_up * (0.5 + 0.5 * share), 25), rise_s / 2, "standing", lift_m=lift_m)
        script.cues.append(Cue("jump", takeoff_s, script.now_s - 0.1))
        script.key(posed(knee * u(0.6, 1), u(-10, 30)), u(0.12, 0.28), "standing", "crouching")
    script.key(standing(dice), u(0.3, 0.7), "standing")
    return "feet"


def kick(script: Script) -> Place:
    """To the front or the side, after drawing the knee up or the leg back."""
    dice, u = script.dice, script.dice.uniform
    flip, is_sideways, height = rig.mirrored if dice.chance(0.5) else np.copy, dice.chance(0.25), u(48, 105)

    def key(seconds: float, forward: float, knee: float, effort: float) -> None:
        pose = trunk(-effort * u(0, 20), u(0, 15), dice.gauss(0, 12), is_sideways * effort * u(5, 35))
        set_leg(pose, rig.RIGHT, u(3, 14), u(5, 25), u(-4, 5))
        set_leg(
            pose, 0, forward * (1 - 0.7 * is_sideways), knee, is_sideways * 0.85 * max(forward, 0) + u(-5, 8), 0, 20
        )
        script.key(flip(_swing_arms(pose, dice, u(-20, 40), u(15, 110), u(8, 45))), seconds, "standing")

    key(u(0.25, 0.55), u(-30, -5) if dice.chance(0.45) else height * u(0.6, 1), u(60, 115), 0.3)
    key(u(0.12, 0.32), height, u(0, 22), 1)
    script.cues.append(Cue("kick", script.now_s - 0.1, script.now_s))
    key(u(0.18, 0.4), height * u(0.4, 0.8), u(20, 95), 0.5)
    script.key(standing(dice), u(0.25, 0.55), "standing")
    return "feet"


def _over_feet(seat: Array, dice: Dice, share: float) -> Array:
    """Leaning forward with the legs bent by a `share` of a sitter's, as on the way to or from a seat."""
    u = dice.uniform
    pose = _bent_legs(trunk(u(10, 42), u(3, 28)), dice, 82 * share, 95 * share, u(0, 15))
    return _with_arms_of(pose, seat) if dice.chance(0.5) else _swing_arms(pose, dice, u(0, 50), u(5, 50))


def sit_down(script: Script) -> Place:
    dice, pace = script.dice, script.dice.uniform(0.65, 1.5)
    seat = seated(dice)
    script.key(_over_feet(seat, dice, dice.uniform(0.4, 0.65)), 0.5 * pace, "standing", "crouching", "sitting")
    script.key(_over_feet(seat, dice, dice.uniform(0.85, 1)), 0.35 * pace, "crouching", "sitting")
    script.key(seat, 0.5 * pace, "sitting")
    script.cues.append(Cue("sit_down", script.now_s - 0.3 * pace, script.now_s))
    script.hold(0.5)
    return "seat"


def stand_up(script: Script) -> Place:
    dice, pace, seat = script.dice, script.dice.uniform(0.6, 1.5), script.keys[-1].pose
    script.key(_over_feet(seat, dice, dice.uniform(0.85, 1)), 0.45 * pace, "crouching", "sitting")
    script.key(_over_feet(seat, dice, dice.uniform(0.4, 0.65)), 0.28 * pace, "standing", "crouching", "sitting")
    script.key(standing(dice), 0.45 * pace, "standing")
    script.cues.append(Cue("stand_up", script.now_s - 0.45 * pace, script.now_s - 0.05))
    return "feet"


def shift_on_seat(script: Script) -> Place:
    """Leaning, crossing the legs, or letting them dangle."""
    dice, u = script.dice, script.dice.uniform
    pose = poses.draw_pose("seated", script.body, None, dice)
    if dice.chance(0.7):
        _swing_arms(pose, dice, u(-5, 45), u(15, 90))
    script.key(pose, u(0.7, 1.6), "sitting", lift_m=u(0, 0.15) * dice.chance(0.15))
    script.hold(u(0.3, 2))
    return "seat"


def kneel(script: Script) -> Place:
    script.key(crouched(script), script.dice.uniform(0.9, 1.8), "crouching")
    script.hold(script.dice.uniform(2, 3.5))
    return "knees"


def sit_on_floor(script: Script) -> Place:
    dice, was_up = script.dice, "standing" in script.keys[-1].postures
    if was_up:
        script.key(crouched(script), dice.uniform(0.7, 1.5), *_LOW[:2])
    script.key(floor_seated(dice), dice.uniform(0.6, 1.5), "sitting")
    script.cues.append(Cue("sit_down", script.now_s - 0.5, script.now_s, is_optional=not was_up))
    script.hold(dice.uniform(0.5, 2))
    return "floor_seat"


def lie_down(script: Script) -> Place:
    """At one's own pace, by way of the hands and knees or of sitting."""
    dice, u, body = script.dice, script.dice.uniform, script.body
    if "standing" in script.keys[-1].postures:
        script.key(crouched(script), u(0.8, 1.6), "crouching")
    if "crouching" in script.keys[-1].postures and dice.chance(0.5):
        script.key(floor_poses.crawling(body, dice)[0], u(0.6, 1.2), "crouching")
        script.key(floor_poses.on_front(body, dice)[0], u(0.8, 1.6), "lying", turn_deg=180)
    else:
        script.cues.append(Cue("sit_down", script.now_s, script.now_s + 1.2, is_optional=True))
        script.key(_either_way(floor_poses.propped_on_back(body, dice)[0], dice), u(0.8, 1.6), *_LOW)
        script.key(lying(script), u(0.7, 1.6), "lying")
    script.hold(u(0.5, 2))
    return "floor"


def go_to_bed(script: Script) -> Place:
    """From its edge, or by flopping onto it."""
    dice, u = script.dice, script.dice.uniform
    height_m, was_up = u(0.38, 0.7), "standing" in script.keys[-1].postures
    if was_up:
        script.cues.append(Cue("sit_down", script.now_s + 0.4, script.now_s + 1.2, is_optional=True))
        script.key(_over_feet(seated(dice), dice, 0.9), u(0.6, 1.1), *_LOW)
    turn_deg = dice.sign() * u(20, 45) * dice.chance(0.7)
    propped = _either_way(floor_poses.propped_on_back(script.body, dice)[0], dice)
    script.key(propped, u(0.4, 1.3), *_LOW, lift_m=height_m * 0.85, turn_deg=turn_deg)
    script.key(lying(script), u(0.35, 1.3), "lying", lift_m=height_m, turn_deg=turn_deg)
    script.hold(u(0.5, 2))
    return "bed"


def roll_over(script: Script) -> Place:
    lift_m = script.keys[-1].lift_m
    script.key(lying(script), script.dice.uniform(0.9, 2), "lying", lift_m=lift_m)
    script.hold(script.dice.uniform(0.3, 2))
    return "bed" if lift_m else "floor"


def leave_bed(script: Script) -> Place:
    dice, u, lift_m = script.dice, script.dice.uniform, script.keys[-1].lift_m
    script.key(floor_poses.propped_on_back(script.body, dice)[0], u(0.7, 1.5), *_LOW, lift_m=lift_m)
    script.key(seated(dice), u(0.8, 1.6), "sitting", turn_deg=dice.spread(90))
    script.hold(u(0.3, 1))
    return "seat"


def get_up(script: Script) -> Place:
    """From the floor or the knees."""
    dice, u = script.dice, script.dice.uniform
    if "lying" in script.keys[-1].postures:
        rising = dice.pick(floor_poses.STANCES["rising"])(script.body, dice)[0]
        script.key(_either_way(rising, dice), u(0.8, 1.7), *_LOW)
    if script.keys[-1].postures != ("crouching",):
        script.key(crouched(script), u(0.7, 1.6), *_LOW[:2])
    script.key(standing(dice), up_s := u(0.7, 1.6), "standing")
    script.cues.append(Cue("stand_up", script.now_s - 0.6 * up_s, script.now_s - 0.1))
    return "feet"


def fall(script: Script) -> Place:
    """Any way, stiff as a plank or crumpling, from the feet or off a seat."""
    dice, u, start = script.dice, script.dice.uniform, script.keys[-1]
    towards, took_s = dice.spread(180), u(0.55, 1.25) * (0.8 if start.postures == ("sitting",) else 1)
    on_side = floor_poses.on_side if dice.chance(0.8) else floor_poses.on_back
    stance = floor_poses.on_front if abs(towards) < 50 else floor_poses.on_back if abs(towards) > 130 else on_side
    if stance is floor_poses.on_back and dice.chance(0.15):
        stance = floor_poses.propped_on_back
    down = stance(script.body, dice)[0]
    midway = start.pose if dice.chance(0.5) else dice.pick(poses.UNSTEADY)(dice)
    midway = _with_arms_of(midway.copy(), down if dice.chance(0.5) else _swing_arms(trunk(0), dice, u(0, 110), 40, 30))
    script.key(floor_poses.toppled(midway, u(20, 50), towards), 0.68 * took_s)
    postures = _LOW if stance is floor_poses.propped_on_back else ("lying",)
    script.key(down if towards > 0 else rig.mirrored(down), 0.32 * took_s, *postures, turn_deg=towards - 180)
    script.cues.append(Cue("fall", script.now_s - 0.3, script.now_s, 0.3))
    script.hold(u(1, 3))
    return "floor"


#: The moves that can be made from each place, with how often each is drawn.
MOVES: dict[Place, dict[Move, float]] = {
    "feet": {
        **{rest: 2, walk: 4, march: 2.5, bend: 1.5, lunge: 1.2, squat: 3, jump: 1.7, kick: 1.7, sit_down: 3},
        **{kneel: 0.7, sit_on_floor: 1, lie_down: 1.2, go_to_bed: 0.8, fall: 3.5},
    },
    "seat": {shift_on_seat: 2, stand_up: 5, go_to_bed: 1, fall: 0.5},
    "floor_seat": {sit_on_floor: 1, lie_down: 1, get_up: 1.5},
    "knees": {kneel: 1, sit_on_floor: 0.5, lie_down: 1, get_up: 2},
    "floor": {roll_over: 1.5, get_up: 2, sit_on_floor: 0.5},
    "bed": {roll_over: 1, leave_bed: 1},
}
