"""Training recipes: TOML files, read into frozen dataclasses."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

import tomli

from bodyforest_kernels.arrays import expect_number
from bodyforest_kernels.structures import Decoder, Judge
from bodyforest_models.model import MAX_FOCAL_PX, MIN_FOCAL_PX
from bodyforest_models.names import KINDS
from bodyforest_protocol import InputError
from bodyforest_training.synthesis import SceneSettings

T = TypeVar("T")
SHIPPED = Path(__file__).parent / "recipes"
NETWORK_KINDS = ("dndf", "hybrid", "cnn")


def _convert(hint: Any, value: Any, path: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, UnionType):
        return _convert(arguments[0], value, path)  # `X | None`, and TOML has no None
    if isinstance(hint, type) and is_dataclass(hint):
        return from_table(hint, value, path)
    if origin is tuple:
        any_length = arguments[-1] is ...
        if not isinstance(value, list | tuple) or not (any_length or len(value) == len(arguments)):
            raise InputError(f"{path} must be a list{'' if any_length else f' of {len(arguments)}'}, not {value!r}")
        return tuple(_convert(arguments[0 if any_length else i], item, f"{path}[{i}]") for i, item in enumerate(value))
    if origin is Literal:
        if value not in arguments:
            raise InputError(f"{path} must be one of {', '.join(map(str, arguments))}, not {value!r}")
        return value
    if hint is float and type(value) is int:
        return float(value)
    if type(value) is not (origin or hint):
        raise InputError(f"{path} must be of type {(origin or hint).__name__}, not {value!r}")
    return value


def from_table(kind: type[T], table: Any, path: str = "", **given: Any) -> T:
    """Build a dataclass from a table, refusing unknown keys and wrong types. `given` supplies other fields."""
    if not isinstance(table, Mapping):
        raise InputError(f"{path} must be a table, not {table!r}")
    hints = get_type_hints(kind)
    known = {field.name: field for field in fields(cast(Any, kind)) if field.name not in given}
    for name in table:
        if name not in known:
            raise InputError(f"unknown key {f'{path}.{name}'.lstrip('.')}; the keys are {', '.join(known)}")
    for name, field in known.items():
        if name not in table and field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"the key {f'{path}.{name}'.lstrip('.')} is missing")
    values = {name: _convert(hints[name], value, f"{path}.{name}".lstrip(".")) for name, value in table.items()}
    return kind(**values, **given)


@dataclass(frozen=True)
class Recipe:
    """The file's top level. The tables are kept as written, since the model file records them."""

    kind: str
    seed: int = 0
    focal_px: int = 200
    calibration_scenes: int = 4000  # held out, to train the judge on
    ghost_cost: float = 1.0  # how many missed people the judge takes one false person to be worth
    scenes: dict[str, Any] | None = None
    decoder: dict[str, Any] | None = None
    forest: dict[str, Any] | None = None
    network: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {self.kind!r}")
        expect_number("focal_px", self.focal_px, int, MIN_FOCAL_PX, MAX_FOCAL_PX)
        expect_number("ghost_cost", self.ghost_cost, float, 0.01, 100)
        unused = "forest" if self.kind in NETWORK_KINDS else "network"
        if getattr(self, unused) is not None:
            raise InputError(f"a {self.kind} takes no [{unused}] table")
        if self.seed < 0 or self.calibration_scenes < 1:
            raise InputError("seed must not be negative, and calibration_scenes must be positive")

    def scene_settings(self) -> SceneSettings:
        """Unless the recipe says otherwise, scenes are rendered at the model's focal length, which saves pixels."""
        window = {"width": 256, "height": 192, "focal_px": float(self.focal_px)}
        return SceneSettings.from_dict(window | (self.scenes or {}))

    def undecided_decoder(self) -> Decoder:
        return from_table(Decoder, self.decoder or {}, "decoder", judge=Judge.undecided())

    def as_table(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    both = {name for name in changes if isinstance(base.get(name), dict) and isinstance(changes[name], dict)}
    return {**base, **changes, **{name: _merged(base[name], changes[name]) for name in both}}


def read_table(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text("utf-8-sig"))
    except (tomli.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None


def load_recipe(kind: str, *changes: Mapping[str, Any]) -> Recipe:
    """The shipped recipe of a kind, with the keys that each of `changes` names replaced."""
    if kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    table = read_table(SHIPPED / f"{kind}.toml")
    for change in changes:
        table = _merged(table, change)
    if table["kind"] != kind:
        raise InputError(f"the recipe is for {table['kind']!r}, not {kind}")
    return from_table(Recipe, table)
