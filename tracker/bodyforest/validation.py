"""Checking a table of settings against annotated types. pydantic checks; this words its findings as one line."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from bodyforest_protocol import InputError

#: In a TOML file's words, by pydantic's kind of error.
_SHAPES = {"dict_type": "a table", "dataclass_type": "a table", "tuple_type": "a list"}


class Must(NamedTuple):
    """In a key's `Annotated` type: what to ask of a wrong value, in place of pydantic's words."""

    wording: str  # such as "be from 0 to 1"


def within(low: float, high: float, what: str = "a number") -> tuple[Any, ...]:
    """Notes for an `Annotated` number."""
    return Field(ge=low, le=high), Must(f"be {what} from {low:.10g} to {high:.10g}")


def span(low: float, high: float, what: str = "numbers") -> tuple[Any, ...]:
    """Notes for an `Annotated` pair of numbers, the lower first."""

    def in_order(pair: tuple[float, float]) -> tuple[float, float]:
        if not low <= pair[0] <= pair[1] <= high:
            raise ValueError
        return pair

    return AfterValidator(in_order), Must(f"be a pair [lowest, highest] of {what} from {low:g} to {high:g}")


def some_of(known: tuple[str, ...]) -> tuple[Any, ...]:
    """Notes for an `Annotated` list of names, which are put in the order of `known`."""

    def in_order(names: tuple[str, ...]) -> tuple[str, ...]:
        if not names or set(names) - set(known):
            raise ValueError
        return tuple(name for name in known if name in names)

    return AfterValidator(in_order), Must(f"list some of {', '.join(known)}")


class Keys:
    """The keys that a table may have, each with its type. Numbers are never read from text, nor from true or false."""

    def __init__(self, types: Mapping[str, Any], required: frozenset[str] = frozenset(), noun: str = "key") -> None:
        self._types, self._noun = types, noun
        entries = {name: kind if name in required else NotRequired[kind] for name, kind in types.items()}
        self._adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(TypedDict("Table", entries))  # type: ignore[operator]

    def check(self, table: Any, path: str = "") -> dict[str, Any]:
        """The table's values, as their types. `path` is where the table stands in its file."""
        if not isinstance(table, Mapping):
            raise InputError(f"{path or f'{self._noun}s'} must be a table, not {table!r:.80}")
        try:
            # As JSON, since strict checks then take a list for a tuple and a table for a dataclass.
            return self._adapter.validate_json(json.dumps(table, default=_plain), strict=True, extra="forbid")
        except ValidationError as error:
            raise InputError(self._one_line(error.errors()[0], table, path)) from None
        except (ValueError, TypeError, RecursionError) as error:  # such as a list that holds itself
            raise InputError(f"{path or f'{self._noun}s'} must hold only numbers, text and lists: {error}") from None

    def _one_line(self, error: ErrorDetails, table: Mapping[str, Any], path: str) -> str:
        kind, place = error["type"], error["loc"]
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        key, name = (path + steps).lstrip("."), str(place[0]) if place else ""
        if kind in ("extra_forbidden", "unexpected_keyword_argument"):
            known = self._types
            for outer in (step for step in place[:-1] if isinstance(step, str)):
                known = _fields_within(known.get(outer))
            named = key if path or len(place) > 1 else repr(key)
            return f"unknown {self._noun} {named:.80}; the {self._noun}s are {', '.join(known)}"
        if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
            return str(cause)
        if kind == "missing" and isinstance(place[-1], str):
            return f"the {self._noun} {key} is missing"
        notes = self._types[name].__metadata__ if get_origin(self._types.get(name)) is Annotated else ()
        if wording := next((note.wording for note in notes if isinstance(note, Must)), None):
            return f"{f'{path}.{name}'.lstrip('.')} must {wording}, not {table[name]!r:.80}"
        if kind in _SHAPES:
            return f"{key} must be {_SHAPES[kind]}, not {error['input']!r:.80}"
        if kind in ("int_type", "float_type", "bool_type", "string_type"):
            return f"{key} must be of type {kind.removesuffix('_type')}, not {error['input']!r:.80}"
        return f"{key} is {error['input']!r:.80}: {error['msg'][0].lower()}{error['msg'][1:]}"


def _fields_within(kind: Any) -> Mapping[str, Any]:
    """Those of the dataclass that a type is, or holds."""
    if is_dataclass(kind):
        return get_type_hints(kind)
    return next(filter(None, map(_fields_within, get_args(kind))), {})


def _plain(value: Any) -> Any:
    """Other libraries' numbers and arrays as Python's; anything else as text, which no number's check takes."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    is_array = hasattr(value, "__array__") or (isinstance(value, Sequence) and not isinstance(value, bytes))
    return np.asarray(value).tolist() if is_array else repr(value)


def keys_of(kind: type, without: frozenset[str] = frozenset(), noun: str = "key") -> Keys:
    """The fields of a dataclass."""
    return _keys_of(kind, without, noun)


@cache
def _keys_of(kind: Any, without: frozenset[str], noun: str) -> Keys:
    types, own = get_type_hints(kind, include_extras=True), [one for one in fields(kind) if one.name not in without]
    required = frozenset(one.name for one in own if one.default is MISSING and one.default_factory is MISSING)
    return Keys({one.name: types[one.name] for one in own}, required, noun)


def from_table[T](kind: type[T], table: Any, path: str = "", **given: Any) -> T:
    """Build a dataclass from a table, refusing unknown keys and wrong values. `given` supplies other fields."""
    return kind(**keys_of(kind, frozenset(given)).check(table, path), **given)
