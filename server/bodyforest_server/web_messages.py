"""What the WebSocket and /info send, as docs/web.md lists it."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from bodyforest.outputs.drawing import label_colours
from bodyforest.tracking.mounting import Mounting
from bodyforest_kernels.lens import Straightening, lens_of
from bodyforest_kernels.reference.window import gather
from bodyforest_protocol import HAND_JOINTS, HAND_PARENTS, PARTS, Camera, Frame, Result
from bodyforest_protocol.cursors import Cursor
from bodyforest_protocol.records import result_to_record
from bodyforest_server.feeds import Update
from bodyforest_server.service import TrackingService

type MapName = Literal["depth", "parts", "person_map", "silhouettes"]
type Record = dict[str, Any]

_LONGEST_SIDE_PX = 960  # of upright maps


def server_info(service: TrackingService) -> Record:
    """The first model is the server's own."""
    return {
        "sources": [_source_record(service, name) for name in service.feeds.sources],
        "models": [_model_record(service, name) for name in service.engine.models],
    }


def stream_info(service: TrackingService, source: str, model: str) -> Record:
    return {
        "type": "info",
        "source": _source_record(service, source),
        "model": _model_record(service, model),
        "hand": {"joints": HAND_JOINTS, "parents": HAND_PARENTS},
        "backend": service.engine.backend_name,
    }


def _source_record(service: TrackingService, name: str) -> Record:
    rig = service.rig
    return {"name": name, "cameras": list(rig.mountings) if rig and name == rig.camera.name else []}


def _model_record(service: TrackingService, name: str) -> Record:
    schema = service.engine.models[name].schema
    return {
        "name": name,
        "labels": schema.labels,
        "has_body_parts": schema.labels == PARTS,
        "colours": label_colours(schema.labels).tolist(),
        "joints": schema.joints,
        "parents": schema.parents,
        "radius_m": schema.radius_m,
    }


def result_message(update: Update, result: Result, cursors: Sequence[Cursor]) -> Record:
    """`result` is the update's, with what this reader has missed."""
    return {
        "type": "result",
        **result_to_record(result),
        "cursors": [
            {name: round(value, 4) if isinstance(value, float) else value for name, value in vars(cursor).items()}
            for cursor in cursors
        ],
        "inference_ms": round(update.inference_s * 1000, 2),
        "latency_ms": round((time.time() - update.frame.timestamp) * 1000, 2),
    }


def pack_maps(
    names: Collection[MapName], result: Result, frame: Frame, camera_name: str | None, upright: Mounting | None
) -> tuple[Record, bytes]:
    """A result's "maps", and the bytes that they point into.

    frame: the one that the maps are of; in a rig, that of the camera with `camera_name`.
    upright: that camera's mounting, to have the maps upright and undistorted, or None to have them as given.
    """
    view = result if camera_name is None else result.views[camera_name]
    images: dict[str, NDArray[Any]] = {"depth": frame.depth, "parts": view.parts, "person_map": view.person_map}
    camera = frame.camera if upright is None else _made_upright(frame.depth, frame.camera, upright)[0]
    chunks: list[bytes] = []

    def add(image: NDArray[Any], left: int = 0, top: int = 0) -> Record:
        offset, (height, width) = sum(map(len, chunks)), image.shape
        chunks.append(image.astype(image.dtype.newbyteorder("<"), copy=False).tobytes())
        return {"offset": offset, "left": left, "top": top, "width": width, "height": height}

    def shown(image: NDArray[Any]) -> NDArray[Any]:
        return image if upright is None else _made_upright(image, frame.camera, upright)[1]

    record: Record = {"camera": asdict(camera)}
    if view.camera_to_world is not None:
        record["camera_to_world"] = view.camera_to_world.tolist()
    if camera_name is not None:
        record["camera_name"] = camera_name
    # Depth comes first, since a Uint16Array must start on an even byte.
    record |= {name: add(shown(image)) for name, image in images.items() if name in names}
    if "silhouettes" in names:
        record["silhouettes"] = {}
        for person in result.people:
            mask = shown(result.silhouette(person.id, camera_name).view(np.uint8))
            left, top, width, height = cv2.boundingRect(mask)
            if width:
                record["silhouettes"][person.id] = add(mask[top : top + height, left : left + width] * 255, left, top)
    return record, b"".join(chunks)


def _made_upright(image: NDArray[Any], camera: Camera, mounting: Mounting) -> tuple[Camera, NDArray[Any]]:
    """The image as an upright pinhole of at most _LONGEST_SIDE_PX would have taken it, and that pinhole."""
    dtype = image.dtype
    if mounting.rotation or mounting.mirror:
        turned = mounting.upright(Frame(image.astype(np.uint16, copy=False), camera))
        camera, image = turned.camera, turned.depth
    if not camera.is_pinhole:
        straight = _straightening(camera)
        camera, image = straight.camera, gather(image.astype(np.uint16, copy=False), straight.sources)
    step = math.ceil(max(camera.width, camera.height) / _LONGEST_SIDE_PX)
    image = image[::step, ::step].astype(dtype, copy=False)
    fx, fy, cx, cy = (max(value / step, -0.5) for value in (camera.fx, camera.fy, camera.cx, camera.cy))
    height, width = image.shape
    return Camera(width, height, fx, fy, min(cx, width - 0.5), min(cy, height - 0.5)), image


@lru_cache(8)
def _straightening(camera: Camera) -> Straightening:
    return lens_of(camera).straightened(camera.fx * min(1.0, _LONGEST_SIDE_PX / max(camera.width, camera.height)))
