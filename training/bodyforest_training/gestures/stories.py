"""Scripts drawn at random: one person who goes about a room, with gestures among ordinary movement."""

from collections.abc import Mapping

import numpy as np

from bodyforest_training.gestures import arm_moves, body_moves
from bodyforest_training.gestures.arm_moves import ArmMove
from bodyforest_training.gestures.body_moves import Place
from bodyforest_training.gestures.script import Script
from bodyforest_training.synthesis import arms, poses, rig
from bodyforest_training.synthesis.bodies import Body
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.motions import FRAME_S, Motions

_FIRST_PLACES: dict[Place, float] = {"feet": 72, "seat": 17, "floor_seat": 2, "knees": 2, "floor": 4, "bed": 3}
#: How often the next move is one of the arms alone.
_ARM_SHARES: dict[Place, float] = {"feet": 0.55, "seat": 0.4, "floor_seat": 0.2}
_EVERY_ARM_MOVE = arm_moves.GESTURES | arm_moves.ORDINARY


def begin(body: Body, dice: Dice, place: Place) -> Script:
    """A script of someone who is already in a place."""
    script = Script(body, dice)
    match place:
        case "feet":
            script.key(body_moves.standing(dice), 0, "standing")
        case "seat" | "floor_seat":
            script.key((body_moves.seated if place == "seat" else body_moves.floor_seated)(dice), 0, "sitting")
        case "knees":
            script.key(body_moves.crouched(script), 0, "crouching")
        case "floor" | "bed":
            script.key(body_moves.lying(script), 0, "lying", lift_m=dice.uniform(0.38, 0.7) * (place == "bed"))
    script.hold(dice.uniform(0.3, 1.2) + (place == "knees"))
    return script


def use_arms(script: Script, moves: Mapping[ArmMove, float], walking_share: float = 0.0) -> None:
    dice = script.dice
    seconds = dice.pick(moves)(script) - script.now_s
    if dice.chance(walking_share):
        body_moves.walk(script, seconds)
    else:
        script.hold(seconds, sway=dice.uniform(0.5, 3))


def _replay(script: Script, motions: Motions) -> None:
    """Some seconds of a captured clip."""
    dice, first = script.dice, motions.draw_frame(script.dice)
    last = min(first + dice.randint(20, 70), int(motions.starts[np.searchsorted(motions.starts, first, side="right")]))
    way, step_s = dice.sign(), FRAME_S * dice.uniform(0.85, 1.25)
    for frame in range(first, last):
        pose = motions.poses[frame].astype(np.float64)
        turn_deg = way * float(np.degrees(motions.headings[frame] - motions.headings[max(frame - 1, first)]))
        is_upright = pose[[rig.SHIN, rig.SHIN + rig.RIGHT], 0].min() < 0.7 and abs(pose[rig.PELVIS, 0]) < 1
        postures = ("standing",) if is_upright else ()
        script.key(
            pose if way > 0 else rig.mirrored(pose), step_s if frame > first else 1, *postures, turn_deg=turn_deg
        )
    script.key(body_moves.standing(dice), 1, "standing")


def _fidget(script: Script) -> None:
    """From one pose of the arms to any other."""
    dice, stance = script.dice, poses.standing(script.dice)
    for _ in range(dice.randint(2, 4)):
        pose = stance.copy()
        arms.pose_arms(pose, script.body, dice, arms.STANDING)
        script.key(pose, dice.uniform(0.7, 1.6), "standing")
    script.key(body_moves.standing(dice), dice.uniform(0.7, 1.4), "standing")


def draw_story(body: Body, dice: Dice, seconds: float, motions: Motions | None) -> Script:
    """Anything that the shipped model is to know. `motions` must hold no gestures."""
    place = dice.pick(_FIRST_PLACES)
    script = begin(body, dice, place)
    while script.now_s < seconds:
        if place == "feet" and motions and dice.chance(0.08):
            _replay(script, motions)
        elif place == "feet" and dice.chance(0.03):
            _fidget(script)
        elif dice.chance(_ARM_SHARES.get(place, 0.0)):
            use_arms(script, _EVERY_ARM_MOVE, 0.1 * (place == "feet"))
        else:
            place = dice.pick(body_moves.MOVES[place])(script)
        script.hold(dice.log_uniform(0.05, 1.2))
    return script


def draw_small_talk(body: Body, dice: Dice, seconds: float) -> Script:
    """Walking about and talking, on the feet or on a seat."""
    is_seated = dice.chance(0.2)
    script = begin(body, dice, "seat" if is_seated else "feet")
    while script.now_s < seconds:
        if dice.chance(0.5):
            use_arms(script, {arm_moves.talk: 1}, 0.0 if is_seated else 0.3)
        elif is_seated:
            body_moves.shift_on_seat(script)
        elif dice.chance(0.7):
            body_moves.walk(script, dice.uniform(1, 3))
        else:
            body_moves.rest(script)
        script.hold(dice.log_uniform(0.05, 1.2))
    return script
