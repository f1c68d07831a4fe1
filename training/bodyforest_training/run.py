"""What every trainer is given."""

from dataclasses import dataclass
from pathlib import Path

from bodyforest_kernels.structures import Decoder
from bodyforest_models import Model
from bodyforest_training.curves import Curves
from bodyforest_training.scenes import Scenes


@dataclass(frozen=True)
class Run:
    kind: str
    seed: int
    focal_px: int
    decoder: Decoder  # with an undecided judge, which is calibrated afterwards
    scenes: Scenes
    folder: Path  # checkpoints and curves; the same run again resumes from it
    workers: int = 1
    device: str = "cpu"  # or "cuda"
    cluster: str | None = None  # a Ray address
    start: Model | None = None  # to fine-tune

    @property
    def curves(self) -> Curves:
        return Curves(self.folder / "curves.jsonl")
