"""A model's nested pieces as a JSON outline plus flat named arrays, and back."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol import InputError

T = TypeVar("T")
Arrays = dict[str, NDArray[Any]]


def flatten(piece: object) -> tuple[Any, Arrays]:
    """An array is named by its path, such as `gates.0.splits.probes`, and is absent from the outline."""
    arrays: Arrays = {}

    def outline(value: Any, prefix: str) -> Any:
        if isinstance(value, tuple):
            return [outline(item, f"{prefix}{index}.") for index, item in enumerate(value)]
        if not is_dataclass(value):
            return value
        entries = {"type": type(value).__name__}
        for name in (field.name for field in fields(value)):
            member = getattr(value, name)
            if isinstance(member, np.ndarray):
                arrays[prefix + name] = member
            else:
                entries[name] = outline(member, f"{prefix}{name}.")
        return entries

    return outline(piece, ""), arrays


def rebuild(kind: type[T], outline: Any, arrays: Arrays) -> T:
    """The inverse of `flatten`. Only the types that `kind`'s annotations name are ever built."""
    unused = dict(arrays)

    def build(expected: Any, value: Any, path: str) -> Any:
        if get_origin(expected) is tuple:
            if not isinstance(value, list):
                raise InputError(f"{path} must be a list")
            return tuple(build(get_args(expected)[0], item, f"{path}.{index}") for index, item in enumerate(value))
        if get_origin(expected) is Mapping and not isinstance(value, dict):
            raise InputError(f"{path} must be a table")
        choices = get_args(expected) if isinstance(expected, UnionType) else (expected,)
        classes = {choice.__name__: choice for choice in choices if isinstance(choice, type) and is_dataclass(choice)}
        if not classes or (value is None and type(None) in choices):
            return value
        if not isinstance(value, dict) or str(value.get("type")) not in classes:
            raise InputError(f"{path or 'the outline'} must be of type {' or '.join(classes)}")
        chosen, members = classes[value["type"]], {}
        for name, hint in get_type_hints(chosen).items():
            inner = f"{path}.{name}".lstrip(".")
            if inner in unused and not isinstance(hint, UnionType) and "array" in str(hint).lower():
                members[name] = unused.pop(inner)
            elif name in value:
                members[name] = build(hint, value[name], inner)
            else:
                raise InputError(f"{inner} is missing")
        return chosen(**members)

    built = build(kind, outline, "")
    if unused:
        raise InputError(f"the array {min(unused)!r} belongs to nothing")
    return cast(T, built)
