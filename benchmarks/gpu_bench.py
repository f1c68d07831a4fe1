"""What the sections of gpu.py work with: a model on the GPU, frames, and a clock. Or stand-ins for a rehearsal."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from bodyforest.sources import open_source, write_clip
from bodyforest_kernels.window import Window
from bodyforest_models import Model, Pair, backends, load_model, open_backend
from bodyforest_models.backends import cuda
from bodyforest_models.backends.pair import SURE
from bodyforest_protocol import Frame
from bodyforest_server.timing import Timing, first_frames, time_frames

CROWDS = 1, 5
FRAMES, FOCAL_PX = 8, 425
_ROOMS_TRIED = 20


def _synthesise(people: int) -> list[Frame]:
    """People who stand and gesture, in a room where the default model sees them all, so that each costs a window."""
    from bodyforest_training.synthesis import SceneSettings, Synthesiser

    settings = SceneSettings(
        width=848,
        height=480,
        focal_px=FOCAL_PX,
        child_share=0,
        distance_m=(2.2, 2.2),
        camera_height_m=(1.1, 1.1),
        camera_tilt_deg=(0, 5),
        background_removed_share=0,
        sensors=("stereo",),
    )
    backend, synthesiser = open_backend(load_model("default"), "cpu"), Synthesiser(settings, seed=7)
    for index in range(_ROOMS_TRIED):
        frames = (scene.frame for scene in synthesiser.sequence(index, FRAMES, action="gesture", people=people))
        if sum(backend.detect(first := next(frames)).confidences >= SURE) == people:
            return [first, *frames]
    raise SystemExit(f"in none of {_ROOMS_TRIED} rooms does the default model see all {people} people")


def clips_in(folder: Path) -> dict[int, list[Frame]]:
    """By the number of people. Those that the folder lacks are made, and kept there."""
    clips = {}
    for people in CROWDS:
        if not (clip := folder / f"people-{people}").exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_clip(clip, _synthesise(people))
        clips[people] = first_frames(open_source(clip))
    return clips


class Bench:
    """One model on the GPU."""

    torch_device, threads = "cuda", 64

    def __init__(self, model: Model | Pair, clips: dict[int, list[Frame]]) -> None:
        self.model, self.clips, self.crowd = model, clips, clips[max(clips)][0]

    @cached_property
    def backend(self) -> backends.Backend:
        return open_backend(self.model, "cuda")

    def windows(self, frame: Frame) -> list[Window]:
        """Those that a tracker would pass to a pair for this frame."""
        found = self.backend.detect(frame)
        return [Window.on(one, self.model.schema) for one in found.positions_m[found.confidences >= SURE]]

    def time(self, work: Callable[[Frame], object], frames: Sequence[Frame], seconds: float) -> Timing:
        return time_frames(work, frames, seconds)

    def median_ms(self, work: Callable[[], object], seconds: float = 0.2) -> float:
        return self.time(lambda _: work(), [self.crowd] * 10, seconds).median_ms


class Rehearsal(Bench):
    """A small random model of the same kind, on the tests' emulator. Everything runs once, and no figure counts."""

    torch_device, threads = "cpu", 2

    def __init__(self, model: Model | Pair) -> None:
        sys.path.append(str(Path(__file__).parents[1] / "tests"))
        from support.cuda_emulator import EmulatedDevice
        from support.models import random_frame, random_model, random_pair, sure_of_itself

        cuda.Device, backends.require_gpu = EmulatedDevice, lambda: SimpleNamespace(name="the emulator")
        small = random_pair() if isinstance(model, Pair) else random_model(model.kind, focal_px=32)
        if isinstance(small, Pair):
            small = Pair(small.finder, sure_of_itself(small.look))
        frame, patch = random_frame(48, 36, seed=4), np.pad(np.ones((14, 14), np.uint16), [(11, 11), (17, 17)])
        super().__init__(small, {max(CROWDS): [replace(frame, depth=frame.depth * patch)]})

    def windows(self, frame: Frame) -> list[Window]:
        return [proposal.window for proposal in self.backend.find(frame)[:2]]

    def time(self, work: Callable[[Frame], object], frames: Sequence[Frame], seconds: float) -> Timing:
        start_s = time.perf_counter()
        work(frames[0])
        time_ms = 1000 * (time.perf_counter() - start_s)
        return Timing(1, time_ms, time_ms)
