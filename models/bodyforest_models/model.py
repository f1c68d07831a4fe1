"""What a model file holds: one model, or a finder paired with a look."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bodyforest_kernels.arrays import expect_number
from bodyforest_kernels.grid import CELL_PX, MAX_RANGE_MM, MIN_RANGE_MM
from bodyforest_kernels.structures import Backbone, ChannelLeaves, Decoder, Gate, Head, LinearSplits
from bodyforest_kernels.structures.decoder import MAX_CANDIDATES
from bodyforest_models.names import KINDS, PAIR_KIND
from bodyforest_models.summary import describe_pieces
from bodyforest_protocol import BODY, InputError, Schema

MIN_FOCAL_PX, MAX_FOCAL_PX = 32, 320
MIN_WINDOW_PX, MAX_WINDOW_PX = 16, 512
MAX_GATES = 8
_FURTHEST_MM = 20_000


@dataclass(frozen=True, eq=False)
class Model:
    """An optional backbone, gates, a head, and the decoder's settings.

    It reads whole frames or, as a look, windows. It never changes once built, so any number of trackers share one.
    """

    kind: str
    focal_px: int  # of the work image; for a look, of a window one metre from its anchor
    backbone: Backbone | None
    gates: tuple[Gate, ...]
    head: Head
    decoder: Decoder | None  # None if the schema has no joints
    recipe: Mapping[str, Any] = field(default_factory=dict)  # how it was trained, seed included
    schema: Schema = BODY
    max_range_mm: int = MAX_RANGE_MM  # of a whole frame's cells
    window_px: tuple[int, int] | None = None  # a look's rows and columns

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {self.kind!r}")
        expect_number("focal_px", self.focal_px, int, MIN_FOCAL_PX, MAX_FOCAL_PX)
        expect_number("max_range_mm", self.max_range_mm, int, MIN_RANGE_MM, _FURTHEST_MM)
        expect_number("the number of gates", len(self.gates), int, 0, MAX_GATES)
        widths = {stage.splits.weights.shape[1] for stage in self.stages if isinstance(stage.splits, LinearSplits)}
        if isinstance(self.head.leaves, ChannelLeaves):
            widths.add(self.head.leaves.vote_weights.shape[1])
        if widths != ({self.backbone.channels} if self.backbone else set()):
            raise InputError("the stages do not read the channels that the backbone gives")
        self.head.leaves.check_fits(self.schema)
        if (self.decoder is None) != (not self.schema.joints):
            raise InputError("a model has a decoder if, and only if, its schema has joints")
        if self.decoder:
            self.decoder.judge.check_fits(self.schema)
        if self.window_px is not None:
            check_window(self.window_px)
            if not (self.decoder and all(isinstance(stage.splits, LinearSplits) for stage in self.stages)):
                raise InputError("a look needs joints, and splits that all read its backbone")

    @property
    def labels(self) -> tuple[str, ...]:
        """What each value of `Result.parts` stands for."""
        return self.schema.labels

    @property
    def stages(self) -> tuple[Gate | Head, ...]:
        return (*self.gates, self.head)

    @property
    def max_candidates(self) -> int:
        """A window is meant for one."""
        return 1 if self.window_px else MAX_CANDIDATES

    def describe(self) -> dict[str, Any]:
        """Facts for people to read, as JSON values."""
        return {
            "kind": self.kind,
            "focal_px": self.focal_px,
            "window_px": self.window_px and list(self.window_px),
            "labels": list(self.schema.labels),
            "joints": list(self.schema.joints),
            **describe_pieces(self.backbone, self.stages),
            "decoder": self.decoder and {name: value for name, value in vars(self.decoder).items() if name != "judge"},
            "recipe": dict(self.recipe),
        }


def check_window(window_px: tuple[int, ...]) -> None:
    for side in window_px:
        expect_number("a window's side", side, int, MIN_WINDOW_PX, MAX_WINDOW_PX)
    if len(window_px) != 2 or any(side % CELL_PX for side in window_px):
        raise InputError(f"a window has an even number of rows and of columns, not {list(window_px)}")


@dataclass(frozen=True, eq=False)
class Pair:
    """A finder, which reads the whole frame coarsely and proposes windows, and the look that reads each of them."""

    finder: Model
    look: Model

    def __post_init__(self) -> None:
        if self.finder.window_px or not self.finder.decoder or not self.look.window_px:
            raise InputError("a pair is a finder, which places joints in whole frames, and a look, which has a window")

    @property
    def kind(self) -> str:
        return PAIR_KIND

    @property
    def schema(self) -> Schema:
        return self.look.schema

    @property
    def labels(self) -> tuple[str, ...]:
        return self.look.labels

    def describe(self) -> dict[str, Any]:
        """Facts for people to read, as JSON values."""
        finder, look = self.finder.describe(), self.look.describe()
        sums = {name: finder[name] + look[name] for name in ("parameters", "most_visited")}
        return {"kind": self.kind, **sums, "finder": finder, "look": look}
