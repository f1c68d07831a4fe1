"""What every trainer is given."""

from dataclasses import dataclass
from pathlib import Path

from bodyforest_kernels.grid import MAX_RANGE_MM
from bodyforest_kernels.structures import Decoder
from bodyforest_models import Model
from bodyforest_protocol import BODY, Schema
from bodyforest_training.curves import Curves
from bodyforest_training.scenes import Scenes

#: What a finished run leaves in its folder.
MODEL_FILE = "model.safetensors"


@dataclass(frozen=True)
class Run:
    kind: str
    seed: int
    focal_px: int
    decoder: Decoder | None  # with an undecided judge, which is calibrated afterwards; None for no joints
    scenes: Scenes
    folder: Path  # checkpoints and curves; the same run again resumes from it
    workers: int = 1
    device: str = "cpu"  # or "cuda"
    cluster: str | None = None  # a Ray address
    start: Model | None = None  # to fine-tune
    schema: Schema = BODY
    max_range_mm: int = MAX_RANGE_MM
    window_px: tuple[int, int] | None = None  # for a look,
    finder: Model | None = None  # which learns from this one's proposals too

    @property
    def curves(self) -> Curves:
        return Curves(self.folder / "curves.jsonl")
