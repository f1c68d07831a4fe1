"""The part map and the person map to and from a gRPC message, as plain bytes or as runs of equal pixels."""

import numpy as np
from numpy.typing import NDArray

from bodyforest_protocol.frames import Camera
from bodyforest_protocol.results import Result, View
from bodyforest_protocol.v1 import bodyforest_pb2 as pb

Map = NDArray[np.uint8]

_RUN_BYTES = 5  # a value and a length


def write_maps(owner: Result | View, message: pb.Result | pb.View, accepts_runs: bool) -> None:
    if not (accepts_runs and _write_runs(owner.parts.ravel(), message.part_runs)):
        message.parts = owner.parts.tobytes()
    if not (accepts_runs and _write_runs(owner.person_map.ravel(), message.person_runs)):
        message.person_map = owner.person_map.tobytes()


def read_maps(message: pb.Result | pb.View, camera: Camera) -> tuple[Map, Map]:
    """The parts and the person map, shaped (0, 0) where the message has none."""
    return _read(message.parts, message.part_runs, camera), _read(message.person_map, message.person_runs, camera)


def _write_runs(pixels: Map, message: pb.Runs) -> bool:
    """False, with nothing written, where runs would be no shorter than the pixels."""
    is_last = np.ones(pixels.size, np.bool_)
    np.not_equal(pixels[:-1], pixels[1:], out=is_last[:-1])
    lasts = np.flatnonzero(is_last)
    if _RUN_BYTES * len(lasts) >= pixels.size:
        return False
    lengths = (lasts + 1).astype("<u4")
    lengths[1:] = lasts[1:] - lasts[:-1]
    message.values, message.lengths = pixels[lasts].tobytes(), lengths.tobytes()
    return True


def _read(plain: bytes, runs: pb.Runs, camera: Camera) -> Map:
    if runs.values:
        pixels = np.frombuffer(runs.values, np.uint8).repeat(np.frombuffer(runs.lengths, "<u4"))
    else:
        pixels = np.frombuffer(plain, np.uint8).copy()
    return pixels.reshape((camera.height, camera.width) if pixels.size else (0, 0))
