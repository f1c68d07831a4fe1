"""Who is in a scene, and what they are doing."""

from bodyforest_training.synthesis import floor_poses, props
from bodyforest_training.synthesis.dice import Dice
from bodyforest_training.synthesis.motions import Motions
from bodyforest_training.synthesis.pairs import draw_pair
from bodyforest_training.synthesis.people import Actor, Group, draw_figure, posed
from bodyforest_training.synthesis.poses import draw_pose
from bodyforest_training.synthesis.settings import SceneSettings

_POSTURE_SHARES = {"upright": 63, "crouching": 4, "seated": 14, "floor": 2, "lying": 11, "falling": 3, "rising": 3}
#: A ceiling camera often watches over a bed or for falls.
_CEILING_SHARES = _POSTURE_SHARES | {"lying": 26, "falling": 5, "rising": 5}
#: Of upright people who are alone, and of seated ones.
_LOAD_SHARE, _WALKER_SHARE, _WHEELCHAIR_SHARE = 0.05, 0.02, 0.11


def _posture_weights(settings: SceneSettings, ceiling: bool) -> dict[str, float]:
    shares = _CEILING_SHARES if ceiling else _POSTURE_SHARES
    weights: dict[str, float] = {name: shares[name] for name in settings.postures}
    others = sum(weight for name, weight in weights.items() if name != "lying")
    if settings.lying_share and others and "lying" in weights:
        weights["lying"] = others * settings.lying_share / (1 - settings.lying_share)
    return weights


def _draw_actor(settings: SceneSettings, motions: Motions | None, ceiling: bool, dice: Dice) -> Actor:
    figure, posture = draw_figure(settings, dice), dice.pick(_posture_weights(settings, ceiling))
    if posture in floor_poses.STANCES:
        pose, rest = floor_poses.draw_floor_pose(posture, figure.body, motions, dice)
        return props.supported(posed(figure, pose, posture, rest), dice)
    if posture == "upright" and dice.chance(_WALKER_SHARE):
        return props.behind_walker(figure, dice)
    pose = draw_pose(posture, figure.body, motions, dice)
    if posture == "seated" and dice.chance(_WHEELCHAIR_SHARE):
        return props.in_wheelchair(figure, pose, dice)
    if posture == "upright" and dice.chance(_LOAD_SHARE):
        return props.carrying_load(figure, pose, dice)
    return props.supported(posed(figure, pose, posture), dice)


def draw_cast(
    settings: SceneSettings, motions: Motions | None, dice: Dice, *, background_removed: bool, ceiling: bool
) -> list[Group]:
    """The people of a scene that is not empty: mostly few. A pair who touch come first."""
    low, high = settings.people
    falloff = 2.5 if background_removed else 1.0
    count = dice.pick({count: count**-falloff for count in range(max(low, 1), high + 1)})
    groups: list[Group] = []
    if high > 1 and "upright" in settings.postures and dice.chance(settings.contact_share):
        groups.append(draw_pair(settings.child_share, dice))
        count -= 2
    return groups + [(_draw_actor(settings, motions, ceiling, dice),) for _ in range(count)]
