"""The shipped gesture model: its events, and training it on generated and captured motion."""

import logging
import tempfile
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import numpy as np
from scipy.ndimage import maximum_filter1d

from bodyforest.gestures.inputs import read_ticks
from bodyforest.gestures.snapshots import FACTS
from bodyforest.tracking.state import HEAD, joint_indices
from bodyforest.validation import within
from bodyforest_models.gestures import BODY_INPUTS, TICK_S, GestureModel
from bodyforest_protocol import InputError
from bodyforest_training.gestures.network import NetworkRecipe, Runs, fit
from bodyforest_training.gestures.noise import tracked
from bodyforest_training.gestures.script import Script
from bodyforest_training.gestures.skeletons import draw_skeleton, world_joints
from bodyforest_training.gestures.stories import draw_story
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array
from bodyforest_training.synthesis.motions import Motions, bvh_files, load_motions

log = logging.getLogger(__name__)

#: Each event, and for how long it must be over before it can come again.
PAUSES_S = {
    **{"wave": 0.8, "swipe_left": 0.2, "swipe_right": 0.2, "push": 0.3, "punch": 0.0, "clap": 0.8, "cross_arms": 0.8},
    **{"raise_hand": 0.6, "jump": 0.0, "kick": 0.2, "squat": 0.3, "sit_down": 1.0, "stand_up": 1.0, "fall": 3.0},
}
_COLUMNS = {name: column for column, name in enumerate(PAUSES_S, 1)}
_TIMES_S = TICK_S * np.arange(120)
#: After a gesture's end: from when its event is due, until when, and until when it is still no mistake.
_DUE_S, _QUICK_DUE_S = (0.13, 0.33, 0.8), (0.03, 0.14, 0.25)
_QUICK = ("punch", "jump")  # these can follow each other at once
_SHOULDERS, _WRISTS, _HIPS, _ANKLES = (joint_indices(kind) for kind in ("shoulder", "wrist", "hip", "ankle"))


@dataclass(frozen=True)
class BuiltInRecipe:
    seed: Annotated[int, *within(0, 2**31, "a whole number")]
    stories: Annotated[int, *within(1, 10**6, "a whole number")]
    ordinary_clips: tuple[str, ...]  # patterns of the names of the motion files that hold no gestures
    network: NetworkRecipe


def _ordinary_motions(path: Path, patterns: tuple[str, ...]) -> Motions:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in bvh_files(path):
            if any(fnmatch(Path(name).stem, pattern) for pattern in patterns):
                Path(folder, name).write_bytes(content)
        if not any(Path(folder).iterdir()):
            raise InputError(f"no file in {path} has a name that the recipe's ordinary_clips lists")
        return load_motions(Path(folder))


def _chance_gestures(joints_m: Array, scale: float) -> dict[str, Array]:
    """The ticks at which other movements happen to look like a gesture, so that its event is no mistake."""
    wrists_m, shoulders_m = joints_m[:, _WRISTS], joints_m[:, _SHOULDERS]
    is_slow = np.linalg.norm(np.gradient(wrists_m, TICK_S, axis=0), axis=2) < 0.4 * scale
    across = ((wrists_m[:, 0] - wrists_m[:, 1]) * (shoulders_m[:, 0] - shoulders_m[:, 1])).sum(axis=1)
    legs_m = joints_m[:, _ANKLES] - joints_m[:, _HIPS]
    is_up = (joints_m[:, HEAD, 1] > 1.25 * scale)[:, None]
    return {
        "raise_hand": ((wrists_m[..., 1] > joints_m[:, HEAD, 1:2]) & is_slow).any(axis=1),
        "cross_arms": (across < 0) & is_slow.all(axis=1),
        "kick": (is_up & (np.hypot(legs_m[..., 0], legs_m[..., 2]) > 0.65 * scale)).any(axis=1),
    }


def right_events(script: Script, joints_m: Array) -> Array:
    """(ticks, 1 + events): which answers are right at each tick."""
    right, is_due = np.zeros((len(_TIMES_S), 1 + len(PAUSES_S)), np.bool_), np.zeros(len(_TIMES_S), np.bool_)
    for name, ticks in _chance_gestures(joints_m, script.body.scale).items():
        if not any(cue.name in (name, "wave") for cue in script.cues):
            right[:, _COLUMNS[name]] = maximum_filter1d(ticks, 9, origin=4)
    for cue in script.cues:
        first_s, last_s, late_s = np.add(_QUICK_DUE_S if cue.name in _QUICK else _DUE_S, cue.end_s)
        right[(cue.earliest_s <= _TIMES_S) & (late_s + cue.lasts_s >= _TIMES_S), _COLUMNS[cue.name]] = True
        is_due |= (first_s <= _TIMES_S) & (last_s + cue.lasts_s >= _TIMES_S) & (not cue.is_optional)
    right[:, 0] = ~is_due
    return right


def draw_stories(count: int, seed: int, motions: Motions | None) -> tuple[Array, Array, Array]:
    """The true joints, the right events and the right postures of each tick of some stories."""
    joints, events, postures = [], [], []
    for number in range(count):
        dice = Dice(f"story {seed} {number}")
        script = draw_story(draw_skeleton(dice), dice, _TIMES_S[-1], motions)
        joints_m = world_joints(script.body, *script.perform(_TIMES_S))
        joints.append((joints_m / script.body.scale).astype(np.float16))
        events.append(right_events(script, joints_m))
        postures.append(script.postures_at(_TIMES_S))
        if (number + 1) % 2000 == 0:
            log.info("%d of %d stories", number + 1, count)
    return np.array(joints), np.array(events), np.array(postures)


def learn(recipe: BuiltInRecipe, joints_m: Array, events: Array, postures: Array) -> GestureModel:
    """Each story is tracked afresh, with other errors, whenever it is drawn."""
    random = np.random.default_rng(recipe.seed)

    def draw(count: int) -> Runs:
        chosen = random.integers(len(joints_m), size=count)
        snapshots = np.array([tracked(joints_m[story], random) for story in chosen])
        right = events[chosen]
        right[..., 0] |= right[..., _COLUMNS["kick"]] & (snapshots[:, :, FACTS, 2] == 0)
        return Runs(np.array([read_ticks(one, BODY_INPUTS) for one in snapshots]), right, postures[chosen])

    return fit(recipe.network, draw, random).export(
        events=tuple(PAUSES_S),
        pauses_s=np.array(list(PAUSES_S.values()), np.float32),
        has_postures=True,
        has_hands=False,
        recipe=asdict(recipe),
    )


def train(recipe: BuiltInRecipe, motions: Path | None) -> GestureModel:
    ordinary = _ordinary_motions(motions, recipe.ordinary_clips) if motions else None
    return learn(recipe, *draw_stories(recipe.stories, recipe.seed, ordinary))
