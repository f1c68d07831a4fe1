"""Moving scenes, in which people keep their ids."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.spatial.transform import Rotation

from bodyforest_protocol import InputError
from bodyforest_training.synthesis import arms, clutter, furniture, poses, rig
from bodyforest_training.synthesis.capture import Noise
from bodyforest_training.synthesis.clothing import Figure
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.falls import draw_fall
from bodyforest_training.synthesis.geometry import Array, transform
from bodyforest_training.synthesis.motions import FRAME_S, Motions
from bodyforest_training.synthesis.people import Actor, draw_figure, posed
from bodyforest_training.synthesis.photograph import Setup, photograph
from bodyforest_training.synthesis.resting import Rest
from bodyforest_training.synthesis.rooms import build_room
from bodyforest_training.synthesis.scene import Scene
from bodyforest_training.synthesis.sensors import draw_sensor
from bodyforest_training.synthesis.settings import MAX_PEOPLE, SceneSettings
from bodyforest_training.synthesis.things import Thing, draw_design, joined
from bodyforest_training.synthesis.view import Aim, View, draw_ceiling_view, draw_view

#: How many people each action has unless told.
ACTIONS = {"crossing": (2, 5), "gesture": (1, 2), "turn": (1, 1), "captured": (1, 1), "fall": (1, 1)}
TURN_S = 4.0
_LANE_M = 0.65
_ROBOT_TRAVEL_M = 0.4

#: Someone's pose and place at a time in seconds.
Performance = Callable[[float], Actor]


def _between(first: Array, second: Array, share: float) -> Array:
    start = Rotation.from_rotvec(first)
    step = (start.inv() * Rotation.from_rotvec(second)).as_rotvec()
    return np.asarray((start * Rotation.from_rotvec(step * share)).as_rotvec())


def _walker(figure: Figure, view: View, distance_m: float, phase: float, dice: Dice) -> Performance:
    """Walks to and fro across the view, slowing to turn at each end."""
    (left, z), (right, _) = view.spot(0.15, distance_m), view.spot(0.85, distance_m)
    half_m = min((right - left) / 2, 1.8)
    speed = min(dice.uniform(0.9, 1.4), 1.1 * half_m)
    rate, turning, first_step = speed / half_m, dice.sign(), dice.uniform(0, math.tau)

    def perform(time_s: float) -> Actor:
        angle = phase + rate * time_s
        laps = math.floor(angle / math.pi + 0.5)
        walked_m = half_m * (2 * laps + math.sin(angle - laps * math.pi))
        steps = first_step + math.tau * (0.45 * walked_m / figure.body.scale + 0.4 * time_s)
        pose = poses.gait(steps, 0.15 + 0.65 * speed * math.cos(angle) ** 2)
        yaw = turning * math.pi / 2 * math.tanh(3 * math.cos(angle)) + (math.pi if turning < 0 else 0)
        return posed(figure, pose).at((left + right) / 2 + half_m * math.sin(angle), z, yaw)

    return perform


def gesturer(figure: Figure, x_m: float, z_m: float, turn_rate: float, dice: Dice) -> Performance:
    """Stays in place and eases from one arm pose to the next: quickly, or slowly while turning."""
    stance, seed = poses.standing(dice), dice.random()
    poses.curl_fingers(stance, dice)
    beat_s = 2.0 if turn_rate else dice.uniform(0.4, 0.8)
    yaw = math.atan2(-x_m, -z_m) + (0.0 if turn_rate else dice.spread(0.4))

    @lru_cache(maxsize=2)
    def key(beat: int) -> Array:
        own = Dice(f"{seed} {beat}")
        pose = stance.copy()
        pose[rig.LOWER_BACK : rig.HEAD + 1] += own.gauss(0, 0.025), own.gauss(0, 0.05), own.gauss(0, 0.02)
        arms.pose_arms(pose, figure.body, own, arms.STANDING if turn_rate else arms.GESTURING)
        return pose

    def perform(time_s: float) -> Actor:
        beat, share = divmod(time_s / beat_s, 1.0)
        pose = _between(key(int(beat)), key(int(beat) + 1), share * share * (3 - 2 * share))
        return posed(figure, pose).at(x_m, z_m, yaw + turn_rate * time_s)

    return perform


def _replayer(figure: Figure, x_m: float, z_m: float, motions: Motions, dice: Dice) -> Performance:
    """Plays a captured clip on the spot, forwards and then backwards."""
    first = motions.draw_frame(dice)
    clip = int(np.searchsorted(motions.starts, first, side="right")) - 1
    start, last = int(motions.starts[clip]), int(motions.starts[clip + 1]) - 1
    span = max(last - start, 1)

    def perform(time_s: float) -> Actor:
        whole, share = divmod(span - abs((first - start + time_s / FRAME_S) % (2 * span) - span), 1.0)
        a, b = min(start + int(whole), last), min(start + int(whole) + 1, last)
        pose = _between(motions.poses[a].astype(float), motions.poses[b].astype(float), share)
        heading = (1 - share) * motions.headings[a] + share * motions.headings[b] - motions.headings[first]
        return posed(figure, pose).at(x_m, z_m, math.atan2(-x_m, -z_m) + float(heading))

    return perform


def _faller(figure: Figure, x_m: float, z_m: float, dice: Dice) -> Performance:
    """Falls about their feet so as to lie with the pelvis at a place, gets up, and then stands still."""
    keys, yaw = draw_fall(figure, dice), dice.spread(math.pi)
    ends_s = np.cumsum([key.duration_s for key in keys])

    def about_feet(pose: Array) -> Actor:
        actor = posed(figure, pose, "falling", Rest(on_legs=True))
        x, _, z = actor.joints_m[[10, 18]].mean(axis=0).tolist()
        return actor.at(-x, -z, 0.0)

    lying_x, _, lying_z = about_feet(keys[2].pose).world_joints_m[0].tolist()
    to_world = transform((x_m, 0, z_m), yaw) @ transform((-lying_x, 0, -lying_z))

    def perform(time_s: float) -> Actor:
        step = min(int(np.searchsorted(ends_s, time_s, side="right")), len(keys) - 1)
        share = min((time_s - ends_s[step - 1]) / keys[step].duration_s, 1.0)
        eased = share * share * (1.0 if keys[step].accelerating else 3 - 2 * share)
        return about_feet(_between(keys[step - 1].pose, keys[step].pose, eased)).placed(to_world)

    return perform


def _robot_view(view: View, time_s: float) -> View:
    """Drives, steers and shakes about the starting place."""
    x, z = _ROBOT_TRAVEL_M * math.sin(0.7 * time_s), _ROBOT_TRAVEL_M * math.sin(1.1 * time_s)
    tilt, roll = view.tilt + 0.004 * math.sin(17 * time_s), view.roll + 0.003 * math.sin(13 * time_s)
    return replace(view, at_m=(x, view.at_m[1], z), yaw=0.2 * math.sin(0.9 * time_s), tilt=tilt, roll=roll)


def _obstacle(view: View, distance_m: float, dice: Dice) -> Thing:
    """Something to pass behind, narrow enough to hide a walker for well under two seconds."""
    design = draw_design(dice.choice((furniture.cabinet, furniture.shelves, clutter.pillar, furniture.chair)), dice)
    x, z = view.spot(dice.uniform(0.25, 0.75), distance_m)
    size = (min(1.0, 0.22 / design.half_width_m), 1.0, min(1.0, 0.2 / design.half_depth_m))
    return design.thing.placed(transform((x, 0, z), size=size))


class Sequence:
    """One drawn sequence, which can be filmed for any length of time."""

    def __init__(
        self, settings: SceneSettings, motions: Motions | None, dice: Dice, action: str, people: int | None, robot: bool
    ) -> None:
        if action not in ACTIONS:
            raise InputError(f"unknown action {action!r}; the actions are {', '.join(ACTIONS)}")
        if action == "captured" and motions is None:
            raise InputError("the action 'captured' needs motion files")
        count = dice.randint(*ACTIONS[action]) if people is None else people
        if not 0 <= count <= MAX_PEOPLE:
            raise InputError(f"a sequence has 0 to {MAX_PEOPLE} people, not {count}")
        nearest_m = dice.mostly((2.2, 2.8), settings.distance_m, 1.0)
        self._robot, self._seed = robot, dice.random()
        if not robot and dice.chance(settings.ceiling_share):
            view = draw_ceiling_view(settings, dice)
            nearest_m = (view.at_m[1] - 1.0) / math.tan(view.tilt) - 0.25 * max(count - 1, 0)  # in mid-view
        else:
            nearest_m += 0.7 * (action == "fall")  # to hold both the floor and a standing head
            view = draw_view(settings, dice, Aim(nearest_m + 0.4, 0.8 if action == "fall" else 1.0), aim_error_deg=1.5)
        self._view = view
        self._performances: list[Performance] = []
        for n in range(count):
            figure = draw_figure(settings, dice)
            x, z = view.spot((n + 1) / (count + 1), nearest_m + (0.9 * (n % 3) if count > 2 else 0.3 * n))
            if action == "crossing":
                phase = n * math.pi - dice.uniform(0.5, 1.1) + 0.9 * (n // 2)  # neighbours set off towards each other
                self._performances.append(_walker(figure, view, nearest_m + n * _LANE_M, phase, dice))
            elif action == "fall" and n == 0:
                self._performances.append(_faller(figure, *view.spot(0.5, nearest_m + 0.4), dice))
            elif action == "fall":  # the others stand clear
                self._performances.append(gesturer(figure, *view.spot(n / count, nearest_m + 2.2), 0.0, dice))
            elif motions and action == "captured":
                self._performances.append(_replayer(figure, x, z, motions, dice))
            else:
                self._performances.append(gesturer(figure, x, z, math.tau / TURN_S * (action == "turn"), dice))
        self._stage = self._build_stage(settings, dice, nearest_m, obstacle=action == "crossing" and not view.overhead)

    def _build_stage(self, settings: SceneSettings, dice: Dice, nearest_m: float, obstacle: bool) -> Setup:
        times_s = np.arange(0, 13, 0.25).tolist()  # longer than the slowest walk there and back
        free_m = [perform(time_s).world_joints_m for perform in self._performances for time_s in times_s]
        if self._robot:
            free_m.append(np.array([(x, 0.2, z) for x in (-0.5, 0, 0.5) for z in (-0.9, -0.45, 0, 0.5)]))
        removed = dice.chance(settings.background_removed_share) if self._performances else False
        amount = 0.0 if removed else settings.clutter
        room = build_room(np.concatenate([np.empty((0, 3)), *free_m]), self._view, nearest_m, amount, dice, 0.0)
        if obstacle and amount:
            room = joined([room, _obstacle(self._view, nearest_m - 0.6, dice)])
        return Setup(room, draw_sensor(settings.sensors, removed, dice), removed)

    def film(self, frames: int, fps: float) -> Iterator[Scene]:
        for frame in range(frames):
            time_s = frame / fps
            view = _robot_view(self._view, time_s) if self._robot else self._view
            noise = Noise(view, Dice(self._seed), Dice(f"{self._seed} {frame}"))
            yield photograph(self._stage, [perform(time_s) for perform in self._performances], view, noise, time_s)
