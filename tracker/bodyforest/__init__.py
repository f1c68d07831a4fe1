"""Body part maps and 3D joints from depth cameras. docs/python-api.md is the manual."""

from importlib import import_module
from typing import TYPE_CHECKING

from bodyforest.rig import Rig
from bodyforest.sources import list_cameras, open_source, write_clip
from bodyforest.tracker import Tracker
from bodyforest.tracking.tpose import REST_DIRECTIONS
from bodyforest_models import Backend, Detections, load_model, open_backend
from bodyforest_protocol import (
    HAND_JOINTS,
    HAND_PARENTS,
    JOINTS,
    PARENTS,
    PARTS,
    POSTURES,
    BodyforestError,
    Camera,
    CameraError,
    Event,
    Floor,
    Frame,
    Hand,
    InputError,
    Joint,
    Person,
    Result,
    Schema,
    UnavailableError,
    View,
)
from bodyforest_protocol.cursors import Cursor, Cursors
from bodyforest_protocol.records import result_to_record

if TYPE_CHECKING:
    from bodyforest.outputs import open_output
    from bodyforest.outputs.drawing import draw
else:
    #: Imported when first used, since a program that only tracks would wait for them.
    _OUTPUTS = {"open_output": "bodyforest.outputs", "draw": "bodyforest.outputs.drawing"}

    def __getattr__(name: str) -> object:
        if name not in _OUTPUTS:
            raise AttributeError(f"module 'bodyforest' has no attribute {name!r}")
        return getattr(import_module(_OUTPUTS[name]), name)


__all__ = [
    "HAND_JOINTS",
    "HAND_PARENTS",
    "JOINTS",
    "PARENTS",
    "PARTS",
    "POSTURES",
    "REST_DIRECTIONS",
    "Backend",
    "BodyforestError",
    "Camera",
    "CameraError",
    "Cursor",
    "Cursors",
    "Detections",
    "Event",
    "Floor",
    "Frame",
    "Hand",
    "InputError",
    "Joint",
    "Person",
    "Result",
    "Rig",
    "Schema",
    "Tracker",
    "UnavailableError",
    "View",
    "draw",
    "list_cameras",
    "load_model",
    "open_backend",
    "open_output",
    "open_source",
    "result_to_record",
    "write_clip",
]
