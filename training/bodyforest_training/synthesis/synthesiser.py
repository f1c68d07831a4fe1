"""Labelled depth scenes as a pure function of settings, seed and index."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bodyforest_protocol import BODY, InputError
from bodyforest_training.synthesis.bodies import shapes
from bodyforest_training.synthesis.capture import Noise
from bodyforest_training.synthesis.cast import draw_cast
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.motions import Motions, load_motions
from bodyforest_training.synthesis.photograph import Setup, photograph
from bodyforest_training.synthesis.placement import FAR_M, draw_aim, place
from bodyforest_training.synthesis.rooms import build_room, with_barrier
from bodyforest_training.synthesis.scene import Scene
from bodyforest_training.synthesis.sensors import draw_sensor, reaching
from bodyforest_training.synthesis.sequences import Sequence
from bodyforest_training.synthesis.settings import SceneSettings
from bodyforest_training.synthesis.view import draw_ceiling_view, draw_view

#: Raised whenever the same settings, seed and index come to give another scene.
SYNTHESIS_VERSION = 4
_BARE_SHARE = 0.06
_BARRIER_SHARE = 0.06


class Synthesiser:
    """Making or pickling one costs nothing: bodies and motions are loaded by the first scene."""

    schema = BODY

    def __init__(self, settings: SceneSettings | None = None, seed: int = 0, motions: Path | None = None) -> None:
        self.settings = settings or SceneSettings()
        self.seed = int(seed)
        self.motions = None if motions is None else Path(motions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Synthesiser, (self.settings, self.seed, self.motions)

    @cached_property
    def loaded_motions(self) -> Motions | None:
        return None if self.motions is None else load_motions(self.motions)

    def describe(self) -> dict[str, Any]:
        """Everything that decides the scenes, as JSON values."""
        return {
            "synthesis_version": SYNTHESIS_VERSION,
            "seed": self.seed,
            "motions": self.loaded_motions.digest if self.loaded_motions else None,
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
        ceiling = dice.chance(settings.ceiling_share)
        groups = (
            [] if empty else draw_cast(settings, self.loaded_motions, dice, background_removed=removed, ceiling=ceiling)
        )
        aim = draw_aim(groups, settings, dice)
        view = draw_ceiling_view(settings, dice) if ceiling else draw_view(settings, dice, aim, aim_error_deg=6.0)
        actors = place(groups, view, aim.distance_m, settings, dice)
        people_m = np.concatenate([np.empty((0, 3)), *(actor.world_joints_m for actor in actors)])
        amount = 0.0 if removed or dice.chance(_BARE_SHARE) else settings.clutter
        room = build_room(people_m, view, aim.distance_m, amount, dice)
        if actors and amount and not view.overhead and dice.chance(_BARRIER_SHARE):
            room = with_barrier(room, dice.choice(actors).world_joints_m, people_m, view, dice)
        sensor = draw_sensor(settings.sensors, removed, dice)
        farthest_m = -people_m[:, 2].min(initial=0.0)
        setup = Setup(room, reaching(sensor, farthest_m) if farthest_m > FAR_M else sensor, removed)
        return photograph(setup, actors, view, Noise(view, dice))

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
        """Consecutive frames of people `crossing`, a `gesture`, a `turn` on the spot, a `fall` or a `captured` motion.

        With `robot` the camera drives about. A longer sequence starts with the frames of a shorter one.
        """
        if not (math.isfinite(fps) and fps > 0):
            raise InputError(f"fps must be a positive number, not {fps}")
        dice = Dice(f"sequence {self.seed} {index}")
        return Sequence(self.settings, self.loaded_motions, dice, action, people, robot).film(frames, fps)
