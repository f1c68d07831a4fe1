"""A model: an optional backbone, gates, a head, and the decoder's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bodyforest_kernels.arrays import expect_number
from bodyforest_kernels.structures import Backbone, ChannelLeaves, Decoder, Gate, Head, LinearSplits
from bodyforest_models.names import KINDS
from bodyforest_protocol import InputError

MIN_FOCAL_PX, MAX_FOCAL_PX = 32, 320
MAX_GATES = 8


@dataclass(frozen=True, eq=False)
class Model:
    """Never changed once built, so any number of trackers share one."""

    kind: str
    focal_px: int  # of the work image
    backbone: Backbone | None
    gates: tuple[Gate, ...]
    head: Head
    decoder: Decoder
    recipe: Mapping[str, Any] = field(default_factory=dict)  # how it was trained, seed included

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {self.kind!r}")
        expect_number("focal_px", self.focal_px, int, MIN_FOCAL_PX, MAX_FOCAL_PX)
        expect_number("the number of gates", len(self.gates), int, 0, MAX_GATES)
        widths = {stage.splits.weights.shape[1] for stage in self.stages if isinstance(stage.splits, LinearSplits)}
        if isinstance(self.head.leaves, ChannelLeaves):
            widths.add(self.head.leaves.vote_weights.shape[1])
        if widths != ({self.backbone.channels} if self.backbone else set()):
            raise InputError("the stages do not read the channels that the backbone gives")

    @property
    def stages(self) -> tuple[Gate | Head, ...]:
        return (*self.gates, self.head)

    def describe(self) -> dict[str, Any]:
        """Facts for people to read, as JSON values."""
        from bodyforest_models.summary import describe

        return describe(self)
