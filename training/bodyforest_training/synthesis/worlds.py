"""Sequences that are known in the world: filmed from a robot that drives about, or by several cameras at once.

The world has y up and the floor at y = 0.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bodyforest_protocol.poses import inverse, moved
from bodyforest_training.synthesis import poses
from bodyforest_training.synthesis.capture import Noise
from bodyforest_training.synthesis.clothing import Figure, topology
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array
from bodyforest_training.synthesis.people import Actor, draw_figure, posed
from bodyforest_training.synthesis.photograph import Setup, photograph
from bodyforest_training.synthesis.rooms import build_room
from bodyforest_training.synthesis.scene import Scene
from bodyforest_training.synthesis.sensors import draw_sensor
from bodyforest_training.synthesis.sequences import Performance, gesturer
from bodyforest_training.synthesis.settings import SceneSettings
from bodyforest_training.synthesis.view import View, draw_lens

ROBOT_M_S, ROBOT_RAD_S = 1.0, math.pi / 2
_ROBOT_WAITS_S = 0.7
_CELL_M = 3.2  # from each camera of a rig to the middle of its floor, which is that far along -z
_APART_M = 0.7  # no two people come nearer, nor anyone to a camera
_TIMES_S = np.arange(0, 20, 0.25)  # at which that is checked, and furniture kept out of the way


class Shot(NamedTuple):
    """One camera's frame."""

    scene: Scene
    camera_to_world: Array
    joints_m: Array  # (people, 20, 3) of everyone, in the world. A scene's id is a row here, plus one


class _Path(NamedTuple):
    """An ellipse on the floor, or one spot."""

    middle_m: Array  # x and z
    axes_m: Array  # (2, 2)
    rate: float = 0.0  # radians a second
    phase: float = 0.0

    def at(self, time_s: float | Array) -> Array:
        angle = self.phase + self.rate * np.asarray(time_s)
        return np.asarray(self.middle_m + np.stack([np.cos(angle), np.sin(angle)], -1) @ self.axes_m)


def _draw_path(middle_m: tuple[float, float], half_m: float, dice: Dice) -> _Path:
    turn, width_m = dice.spread(math.pi), half_m * dice.uniform(0.6, 1.0)
    axes_m = np.array([(math.cos(turn), math.sin(turn)), (-math.sin(turn), math.cos(turn))]) * [[half_m], [width_m]]
    rate = dice.sign() * dice.uniform(0.7, 1.2) / half_m if half_m else 0.0
    return _Path(np.array(middle_m), axes_m, rate, dice.spread(math.pi))


def _stroller(figure: Figure, path: _Path) -> Performance:
    speed = abs(path.rate) * float(np.linalg.norm(path.axes_m, axis=1).mean())

    def perform(time_s: float) -> Actor:
        (x, z), (next_x, next_z) = path.at(time_s).tolist(), path.at(time_s + 0.01).tolist()
        steps = path.phase + math.tau * (0.45 * speed / figure.body.scale + 0.4) * time_s
        return posed(figure, poses.gait(steps, 0.15 + 0.65 * speed)).at(x, z, math.atan2(next_x - x, next_z - z))

    return perform


class World:
    """A furnished room with people who stand or stroll. With `cameras` of 0 it has a robot instead."""

    def __init__(self, settings: SceneSettings, dice: Dice, people: int, cameras: int = 0) -> None:
        self._seed, self._has_robot = dice.random(), cameras == 0
        self._pan_rad = math.radians(dice.uniform(70, 150)) if dice.chance(0.7) else math.inf
        self._views = [self._draw_view(settings, dice, n, cameras) for n in range(max(cameras, 1))]
        cameras_m = np.array([[self._view(n, time_s).at_m for time_s in _TIMES_S] for n in range(len(self._views))])
        taken_m = list(cameras_m[..., ::2])
        self.is_standing: list[bool] = []
        self._performances: list[Performance] = []
        for _ in range(1000 * people):
            path = self._draw_place(dice, must_walk=cameras > 0 and not self.is_standing)
            if all(np.linalg.norm(path.at(_TIMES_S) - other_m, axis=1).min() > _APART_M for other_m in taken_m):
                figure, (x, z) = draw_figure(settings, dice), path.middle_m.tolist()
                self._performances.append(_stroller(figure, path) if path.rate else gesturer(figure, x, z, 0.0, dice))
                self.is_standing.append(not path.rate)
                taken_m.append(path.at(_TIMES_S))
            if len(self.is_standing) == people:
                break
        free_m = [perform(time_s).world_joints_m for perform in self._performances for time_s in _TIMES_S[:48:2]]
        for offset_m in ((0.6, 0, 0), (-0.6, 0, 0), (0, 0, 0.6), (0, 0, -0.6), (0, 0, 0)):
            free_m.append(np.unique(cameras_m.reshape(-1, 3), axis=0) * (1, 0.3, 1) + offset_m)
        free_m.append(cameras_m[:, 0])
        room = build_room(np.concatenate(free_m), self._views[0], 2.5, settings.clutter, dice, 0.0)
        self._stages = [Setup(room, draw_sensor(settings.sensors, False, dice), False) for _ in self._views]

    def _draw_view(self, settings: SceneSettings, dice: Dice, number: int, cameras: int) -> View:
        """A rig's cameras stand round its floor, and each looks a little to one side of the middle."""
        if self._has_robot:
            return View(*draw_lens(settings, dice), (0.0, dice.uniform(0.7, 1.3), 0.0), dice.uniform(0.0, 0.1), 0.0)
        bearing = math.tau * number / max(cameras, 3) + (dice.spread(0.3) if number else 0.0)
        at_m = (_CELL_M * math.sin(bearing), dice.uniform(1.2, 2.3), _CELL_M * (math.cos(bearing) - 1))
        tilt = math.atan2(at_m[1] - 0.9, _CELL_M)
        return View(*draw_lens(settings, dice), at_m, tilt, dice.spread(0.05), bearing + dice.spread(0.3))

    def _draw_place(self, dice: Dice, must_walk: bool) -> _Path:
        walks = must_walk or dice.chance(0.5)
        if self._has_robot:
            bearing, distance_m = dice.spread(1.1), dice.uniform(2.5, 4.0)
            middle_m = (-distance_m * math.sin(bearing), -distance_m * math.cos(bearing))
            return _draw_path(middle_m, dice.uniform(0.6, 1.0) * walks, dice)
        reach_m = 0.4 if walks else 1.5
        return _draw_path((dice.spread(reach_m), dice.spread(reach_m) - _CELL_M), dice.uniform(1.2, 1.9) * walks, dice)

    def _view(self, camera: int, time_s: float) -> View:
        """The robot drives round a circle. Its camera turns with it, or else pans away and back as quickly."""
        view = self._views[camera]
        if not self._has_robot:
            return view
        angle, radius_m = ROBOT_RAD_S * max(time_s - _ROBOT_WAITS_S, 0.0), ROBOT_M_S / ROBOT_RAD_S
        yaw = angle if math.isinf(self._pan_rad) else self._pan_rad - abs(angle % (2 * self._pan_rad) - self._pan_rad)
        at_m = (radius_m * (math.cos(angle) - 1), view.at_m[1], -radius_m * math.sin(angle))
        return replace(view, at_m=at_m, yaw=yaw, tilt=view.tilt + 0.004 * math.sin(11 * angle))

    def skins_m(self, time_s: float) -> list[Array]:
        """For each person, the vertices that are drawn, in the world."""
        actors, faces = [perform(time_s) for perform in self._performances], topology().faces
        return [moved(one.vertices_m[np.unique(faces[one.figure.reflectance > 0])], one.to_world) for one in actors]

    def film(self, camera: int, frames: int, fps: float, start_s: float = 0.0) -> Iterator[Shot]:
        for frame in range(frames):
            time_s = start_s + frame / fps
            view, actors = self._view(camera, time_s), [perform(time_s) for perform in self._performances]
            noise = Noise(view, Dice(f"{self._seed} {camera}"), Dice(f"{self._seed} {camera} {frame}"))
            scene = photograph(self._stages[camera], actors, view, noise, time_s)
            yield Shot(scene, inverse(view.from_world), np.array([actor.world_joints_m for actor in actors]))
