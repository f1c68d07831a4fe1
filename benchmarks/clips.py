"""The benchmarks' synthetic clips, made once."""

from pathlib import Path

from race import CACHE

from bodyforest.sources import write_clip
from bodyforest_training.synthesis import SceneSettings, Synthesiser
from bodyforest_training.synthesis.synthesiser import SYNTHESIS_VERSION

#: Sizes, with how wide a RealSense D435's depth image is at each.
VIEW_DEG = {(320, 240): 79.5, (640, 480): 79.5, (848, 480): 87.0, (1280, 720): 90.0}
#: How many people, and the distance of the nearest in metres.
SCENES = {
    "nobody": (0, 2.5),
    "one person": (1, 2.5),
    "two people": (2, 2.5),
    "six people": (6, 2.0),
    "one filling the frame": (1, 0.55),
}
#: Two more, for the race against MediaPipe: one in which the whole scene moves, and one near enough for fingers.
FROM_A_ROBOT, WITH_HANDS = "one person, from a moving robot", "one person at 1.5 m"
_OTHERS = {FROM_A_ROBOT: (1, 2.5), WITH_HANDS: (1, 1.5)}
FRAMES = 30
_SEED = 7


def clip_of(size: tuple[int, int], scene: str, frames: int = FRAMES) -> Path:
    folder = (
        CACHE
        / f"clips-{SYNTHESIS_VERSION}"
        / f"{size[0]}x{size[1]} {scene} {frames}".replace(",", "").replace(" ", "-")
    )
    if not folder.exists():
        people, distance_m = (SCENES | _OTHERS)[scene]
        settings = SceneSettings(
            *size,
            field_of_view_deg=(VIEW_DEG[size],) * 2,
            child_share=0,
            distance_m=(distance_m, distance_m),
            camera_height_m=(1.1, 1.1),
            camera_tilt_deg=(0, 5),
            background_removed_share=0,
            sensors=("stereo",),
        )
        scenes = Synthesiser(settings, _SEED).sequence(
            0, frames, action="gesture", people=people, robot=scene == FROM_A_ROBOT
        )
        folder.parent.mkdir(parents=True, exist_ok=True)
        write_clip(folder, (one.frame for one in scenes))
    return folder
