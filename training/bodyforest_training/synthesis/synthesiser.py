"""Labelled depth scenes as a pure function of settings, seed and index."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bodyforest_protocol import InputError
from bodyforest_training.synthesis.bodies import shapes
from bodyforest_training.synthesis.capture import Noise
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.motions import Motions, load_motions
from bodyforest_training.synthesis.people import draw_actor, draw_count, draw_distance, place_actors
from bodyforest_training.synthesis.photograph import Stage, photograph
from bodyforest_training.synthesis.rooms import build_room
from bodyforest_training.synthesis.scene import Scene
from bodyforest_training.synthesis.sensors import draw_sensor
from bodyforest_training.synthesis.sequences import Sequence
from bodyforest_training.synthesis.settings import SceneSettings
from bodyforest_training.synthesis.view import draw_view

#: Raised whenever the same settings, seed and index come to give another scene.
SYNTHESIS_VERSION = 2


class Synthesiser:
    """Making or pickling one costs nothing: bodies and motions are loaded by the first scene."""

    def __init__(self, settings: SceneSettings | None = None, seed: int = 0, motions: Path | None = None) -> None:
        self.settings = settings or SceneSettings()
        self.seed = int(seed)
        self.motions = None if motions is None else Path(motions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Synthesiser, (self.settings, self.seed, self.motions)

    @cached_property
    def _motions(self) -> Motions | None:
        return None if self.motions is None else load_motions(self.motions)

    def describe(self) -> dict[str, Any]:
        """Everything that decides the scenes, as JSON values."""
        return {
            "synthesis_version": SYNTHESIS_VERSION,
            "seed": self.seed,
            "motions": self._motions.digest if self._motions else None,
            "settings": self.settings.to_dict(),
        }

    def prepare(self) -> None:
        """Check the motion files and fill the caches, so that many workers do not each do it."""
        self.describe()
        shapes()
        for index in range(12):  # enough to compile the kernels that most scenes use
            self.scene(index)

    def scene(self, index: int) -> Scene:
        settings, dice = self.settings, Dice(f"scene {self.seed} {index}")
        lot, (fewest, most) = dice.random(), settings.people
        removed = most > 0 and lot < settings.background_removed_share
        empty = most == 0 or (fewest == 0 and not removed and lot > 1 - settings.empty_share)
        count = 0 if empty else draw_count(settings, dice, removed)
        actors = [draw_actor(settings, self._motions, dice) for _ in range(count)]
        if actors:
            distance_m = draw_distance(settings, dice)
            # The nearer someone is, the more a camera is aimed at their chest and not their middle.
            joints_m = actors[0].world_joints_m
            aim_m = joints_m[2 if distance_m < 1.8 else dice.randrange(2), 1] - 0.05
        else:
            distance_m, aim_m = dice.log_uniform(0.9, 5.0), dice.uniform(0.2, 1.2)
        view = draw_view(settings, dice, distance_m, aim_m, aim_error_deg=6.0)
        actors = place_actors(actors, view, distance_m, settings, dice)
        people_m = np.concatenate([np.empty((0, 3)), *(actor.world_joints_m for actor in actors)])
        room = build_room(people_m, view, distance_m, 0.0 if removed else settings.clutter, dice)
        stage = Stage(room, draw_sensor(settings.sensors, removed, dice), removed)
        return photograph(stage, actors, view, Noise(view, dice))

    def sequence(
        self,
        index: int,
        frames: int,
        fps: float = 30.0,
        *,
        action: str = "crossing",
        people: int | None = None,
        robot: bool = False,
    ) -> Iterator[Scene]:
        """Consecutive frames of people `crossing`, making a `gesture`, a `turn` on the spot, or a `captured` motion.

        With `robot` the camera drives about. A longer sequence starts with the frames of a shorter one.
        """
        if not (math.isfinite(fps) and fps > 0):
            raise InputError(f"fps must be a positive number, not {fps}")
        dice = Dice(f"sequence {self.seed} {index}")
        return Sequence(self.settings, self._motions, dice, action, people, robot).film(frames, fps)
