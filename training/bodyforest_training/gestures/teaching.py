"""Teaching a model a user's own gestures from a few takes of each."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Annotated

import numpy as np

from bodyforest.gestures.forest import Listener
from bodyforest.gestures.inputs import read_ticks
from bodyforest.gestures.snapshots import FACTS, FIRST_HAND, UP
from bodyforest.validation import within
from bodyforest_models.gestures import BODY_INPUTS, HAND_INPUTS, TICK_S, GestureModel
from bodyforest_protocol import InputError
from bodyforest_training.gestures.network import NetworkRecipe, Runs, fit
from bodyforest_training.gestures.noise import Random, resampled, tracked
from bodyforest_training.gestures.skeletons import draw_skeleton, world_joints
from bodyforest_training.gestures.stories import draw_small_talk
from bodyforest_training.gestures.takes import Take
from bodyforest_training.gestures.variations import repaced, reshape
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.geometry import Array

log = logging.getLogger(__name__)

Takes = Mapping[str, Sequence[Take]]
_RUN_TICKS = 72
_SMALL_TALKS, _SMALL_TALK_SHARE = 150, 0.12
#: In ticks from a gesture's end: when its event is no mistake, and when it is due.
_ALLOWED, _DUE = (-5, 12), (0, 5)
_FOLLOWING_SHARE = 0.4
_PAUSE_S = 0.3


@dataclass(frozen=True)
class TeachingRecipe:
    seed: Annotated[int, *within(0, 2**31, "a whole number")]
    network: NetworkRecipe


def small_talks(count: int, seed: int) -> list[Array]:
    """The true joints of people who make no gestures."""
    times_s, dice = TICK_S * np.arange(_RUN_TICKS), Dice(f"small talk {seed}")
    scripts = (draw_small_talk(draw_skeleton(dice), dice, times_s[-1]) for _ in range(count))
    return [world_joints(script.body, *script.perform(times_s)).astype(np.float32) for script in scripts]


def _gesture_run(takes: Takes, random: Random) -> tuple[Array, Array]:
    """The snapshots of one take made anew, often after the end of another, and the right answers."""
    groups, right = list(takes.values()), np.zeros((_RUN_TICKS, 1 + len(takes)), np.bool_)
    right[:, 0] = True

    def draw_take() -> tuple[int, Take]:
        event = int(random.integers(len(groups)))
        return 1 + event, groups[event][int(random.integers(len(groups[event])))]

    (column, take), last = draw_take(), _RUN_TICKS - _DUE[1]
    end = int(random.integers(min(take.end - take.start + 8, last - 1), last))
    rows, start = repaced(take, _RUN_TICKS, end, random)
    right[max(end + _ALLOWED[0], 0) : end + _ALLOWED[1], column] = True
    right[end + _DUE[0] : end + _DUE[1], 0] = False
    if start > 4 and random.random() < _FOLLOWING_SHARE:
        (column, take), end = draw_take(), int(random.integers(start // 2, start))
        earlier = repaced(take, start + 1, end, random)[0]
        rows[:start, :UP] += earlier[:-1, :UP] - earlier[-1, :UP]
        rows[:start, FIRST_HAND:] = earlier[:-1, FIRST_HAND:]
        right[max(end + _ALLOWED[0], 0) : end + _ALLOWED[1], column] = True
    reshape(rows, random)
    return rows, right


def _learn(takes: Takes, has_hands: bool, talks: Sequence[Array], recipe: TeachingRecipe) -> GestureModel:
    random, count = np.random.default_rng(recipe.seed), BODY_INPUTS + has_hands * HAND_INPUTS

    def draw_one() -> tuple[Array, Array]:
        rows, right = _gesture_run(takes, random)
        if random.random() < _SMALL_TALK_SHARE:  # with the take's hands, so that having hands says nothing
            rows[:, :FIRST_HAND] = tracked(talks[int(random.integers(len(talks)))], random)[:, :FIRST_HAND]
            right[:] = np.arange(right.shape[1]) == 0
        rows[:, FACTS, 1] = 0  # a few takes cannot show what the floor has to do with a gesture
        return read_ticks(rows, count), right

    def draw(runs: int) -> Runs:
        inputs, right = zip(*(draw_one() for _ in range(runs)), strict=True)
        return Runs(np.array(inputs), np.array(right), np.zeros((runs, _RUN_TICKS, 0), np.bool_))

    return fit(recipe.network, draw, random).export(
        events=tuple(takes),
        pauses_s=np.full(len(takes), _PAUSE_S, np.float32),
        has_postures=False,
        has_hands=has_hands,
        recipe=asdict(recipe),
    )


def surest_event(model: GestureModel, take: Take) -> str | None:
    """What a model makes of a take, before and after which the person holds still."""
    rows, listener = resampled(take.snapshots, np.arange(-8.0, len(take.snapshots) + _ALLOWED[1])), Listener(model)
    heard = []
    for before, now in pairwise(rows):
        if (event := listener.hear(before, now)) >= 0:
            heard.append((listener.chances[1 + event], model.events[event]))
    return max(heard)[1] if heard else None


def teach(takes: Takes, recipe: TeachingRecipe) -> tuple[GestureModel, dict[str, Counter[str | None]]]:
    """A model of all the takes, and what each gesture's takes were called by models that had not seen them.

    Each of those two learns from every other take, for half as long, so they do worse than the one that is kept.
    """
    every = [take for own in takes.values() for take in own]
    with_hands, without = ([take for take in every if take.has_hands == wanted] for wanted in (True, False))
    if with_hands and without:
        raise InputError(f"{with_hands[0].path} was tracked with hands and {without[0].path} without; all must agree")
    talks, has_hands = small_talks(_SMALL_TALKS, recipe.seed), bool(with_hands)
    quick = replace(recipe, network=replace(recipe.network, steps=max(recipe.network.steps // 2, 10)))
    called: dict[str, Counter[str | None]] = {name: Counter() for name in takes}
    for half in (0, 1):
        log.info("testing on half %d of the takes", half + 1)
        trial = _learn({name: own[1 - half :: 2] for name, own in takes.items()}, has_hands, talks, quick)
        for name, own in takes.items():
            called[name].update(surest_event(trial, take) for take in own[half::2])
    log.info("learning from all %d takes", len(every))
    return _learn(takes, has_hands, talks, recipe), called
