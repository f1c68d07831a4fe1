"""Training recipes: TOML files, read into frozen dataclasses."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bodyforest.validation import from_table
from bodyforest_kernels.arrays import expect_number
from bodyforest_kernels.grid import MAX_RANGE_MM
from bodyforest_kernels.structures import Decoder, Judge
from bodyforest_models.model import MAX_FOCAL_PX, MIN_FOCAL_PX, check_window
from bodyforest_protocol import MAX_SIDE_PX, InputError, Schema
from bodyforest_training.kinds import RECIPE_KINDS, Kind

SHIPPED = Path(__file__).parent / "recipes"
_WIDTH, _HEIGHT = 256, 192


def _check_kind(kind: str) -> None:
    if kind not in RECIPE_KINDS:
        raise InputError(f"kind must be one of {', '.join(RECIPE_KINDS)}, not {kind!r}")


@dataclass(frozen=True)
class Recipe:
    """The file's top level. The tables are kept as written, since the model file records them."""

    kind: str
    seed: int = 0
    focal_px: int = 200
    max_range_m: float = MAX_RANGE_MM / 1000  # of a model that reads whole frames
    window_px: tuple[int, int] | None = None  # a look's rows and columns
    views: int = 1  # of each synthetic scene, for a network that reads whole frames
    calibration_scenes: int = 4000  # held out, to train the judge on
    ghost_cost: float = 1.0  # how many missed people the judge takes one false person to be worth
    scenes: dict[str, Any] | None = None
    clips: dict[str, Any] | None = None
    decoder: dict[str, Any] | None = None
    forest: dict[str, Any] | None = None
    network: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        _check_kind(self.kind)
        if (self.window_px is None) != (self.traits.finder is None):
            raise InputError(f"a {self.kind} {'takes no' if self.window_px else 'needs'} window_px")
        if self.window_px:
            check_window(self.window_px)
        expect_number("max_range_m", self.max_range_m, float, 1, 20)
        if self.max_range_m != Recipe.max_range_m and self.window_px:
            raise InputError(f"a {self.kind} takes no max_range_m")
        expect_number("focal_px", self.focal_px, int, MIN_FOCAL_PX, MAX_FOCAL_PX)
        expect_number("views", self.views, int, 1, 16)
        if self.views > 1 and (self.window_px or not self.traits.is_network):
            raise InputError(f"a {self.kind} takes no views")
        expect_number("ghost_cost", self.ghost_cost, float, 0.01, 100)
        unused = "forest" if self.traits.is_network else "network"
        if getattr(self, unused) is not None:
            raise InputError(f"a {self.kind} takes no [{unused}] table")
        if self.seed < 0 or self.calibration_scenes < 1:
            raise InputError("seed must not be negative, and calibration_scenes must be positive")

    @property
    def traits(self) -> Kind:
        return RECIPE_KINDS[self.kind]

    def scene_table(self) -> dict[str, Any]:
        """Unless the recipe says otherwise, whole frames are rendered at the model's focal length, to save pixels.

        For several views they are rendered twice as finely, so that each view samples other points of the scene.
        """
        if self.window_px:
            return dict(self.scenes or {})
        table = {"width": _WIDTH, "height": _HEIGHT, "focal_px": float(self.focal_px)} | (self.scenes or {})
        if self.views > 1:
            rows, columns = self.image_shape
            table |= {"height": 2 * rows, "width": 2 * columns, "focal_px": 2.0 * self.focal_px}
        return table

    @property
    def image_shape(self) -> tuple[int, int]:
        """The rows and columns of a whole-frame model's training images."""
        sides = {"height": _HEIGHT, "width": _WIDTH} | (self.scenes or {})
        for name in ("height", "width"):
            expect_number(f"scenes.{name}", sides[name], int, 16, MAX_SIDE_PX)
        return sides["height"] // 2 * 2, sides["width"] // 2 * 2

    def undecided_decoder(self, schema: Schema) -> Decoder | None:
        """None for a schema with no joints."""
        decoder = from_table(Decoder, self.decoder or {}, "decoder", judge=Judge.undecided(schema))
        return decoder if schema.joints else None

    def as_table(self) -> dict[str, Any]:
        """Without the keys that this recipe does not use."""
        table = {name: value for name, value in vars(self).items() if value is not None}
        for name in ("max_range_m", "views"):
            if table[name] == getattr(Recipe, name):
                del table[name]
        return table


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A recipe's table with the keys of `changes` replaced, in its inner tables too."""
    both = {name for name in changes if isinstance(base.get(name), dict) and isinstance(changes[name], dict)}
    both.discard("odds")  # one value, since its keys are a model's labels
    return {**base, **changes, **{name: merged(base[name], changes[name]) for name in both}}


def read_table(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def load_recipe(kind: str, *changes: Mapping[str, Any]) -> Recipe:
    """The shipped recipe of a kind, with the keys that each of `changes` names replaced."""
    _check_kind(kind)
    table = read_table(SHIPPED / f"{kind}.toml")
    for change in changes:
        table = merged(table, change)
    if table["kind"] != kind:
        raise InputError(f"the recipe is for {table['kind']!r}, not {kind}")
    return from_table(Recipe, table)
