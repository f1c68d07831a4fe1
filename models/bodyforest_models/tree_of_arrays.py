"""A model's nested pieces as a JSON outline plus flat named arrays, and back."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from bodyforest_kernels import structures
from bodyforest_models.gestures import GestureModel
from bodyforest_models.model import Model, Pair
from bodyforest_protocol import InputError, Schema

Arrays = dict[str, NDArray[Any]]
#: What each class is called in a file. The tags are part of the format, and stay when a class is renamed.
_TAGS: dict[type, str] = {
    Pair: "Pair",
    Model: "Model",
    GestureModel: "GestureModel",
    Schema: "Schema",
    structures.Backbone: "Backbone",
    structures.Conv: "Conv",
    structures.AddUpsampled: "AddUpsampled",
    structures.Gate: "Gate",
    structures.Head: "Head",
    structures.Trees: "Trees",
    structures.ThresholdSplits: "ThresholdSplits",
    structures.MlpSplits: "MlpSplits",
    structures.LinearSplits: "LinearSplits",
    structures.SparseLeaves: "SparseLeaves",
    structures.PatchLeaves: "PatchLeaves",
    structures.ChannelLeaves: "ChannelLeaves",
    structures.SparseVotes: "SparseVotes",
    structures.Decoder: "Decoder",
    structures.Judge: "Judge",
}


def _tag(kind: Any) -> str:
    """A trainer's checkpoints also hold classes of its own, which are no part of the format."""
    return _TAGS.get(kind) or str(kind.__name__)


def flatten(piece: object) -> tuple[Any, Arrays]:
    """An array is named by its path, such as `gates.0.splits.probes`, and is absent from the outline."""
    arrays: Arrays = {}

    def outline(value: Any, prefix: str) -> Any:
        if isinstance(value, tuple):
            return [outline(item, f"{prefix}{index}.") for index, item in enumerate(value)]
        if not is_dataclass(value):
            return value
        entries = {"type": _tag(type(value))}
        for name in (field.name for field in fields(value)):
            member = getattr(value, name)
            if isinstance(member, np.ndarray):
                arrays[prefix + name] = member
            else:
                entries[name] = outline(member, f"{prefix}{name}.")
        return entries

    return outline(piece, ""), arrays


def rebuild(outline: Any, arrays: Arrays, kind: Any = Model | Pair) -> Any:
    """The inverse of `flatten`. Only the types that the annotations name are ever built."""
    unused = dict(arrays)

    def build(expected: Any, value: Any, path: str) -> Any:
        choices = get_args(expected) if isinstance(expected, UnionType) else (expected,)
        if value is None and type(None) in choices:
            return None
        if get_origin(choices[0]) is tuple:
            if not isinstance(value, list):
                raise InputError(f"{path} must be a list")
            return tuple(build(get_args(choices[0])[0], item, f"{path}.{index}") for index, item in enumerate(value))
        if get_origin(expected) is Mapping and not isinstance(value, dict):
            raise InputError(f"{path} must be a table")
        classes = {_tag(choice): choice for choice in choices if isinstance(choice, type) and is_dataclass(choice)}
        if not classes:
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
    return built
