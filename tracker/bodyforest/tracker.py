"""The tracker: one stream's frames in, its people out."""

import time
import uuid
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

import bodyforest_models
from bodyforest.tracking import settings
from bodyforest.tracking.mounting import Mounting
from bodyforest_protocol import Frame, InputError, Person, Result

if TYPE_CHECKING:
    from bodyforest_models import Backend, Model


class Tracker:
    """Follows the people of one stream."""

    def __init__(
        self,
        model: "str | Path | Model" = "default",
        backend: "str | Backend" = "auto",
        threads: int = 1,
        *,
        smoothing: float = settings.DEFAULT_SMOOTHING,
        rotation: int = 0,
        mirror: bool = False,
        camera_to_world: ArrayLike | None = None,
        zone: ArrayLike | None = None,
        max_people: int = settings.MAX_PEOPLE,
    ) -> None:
        self._smoothing = settings.checked_smoothing(smoothing)
        self._mounting = Mounting(settings.checked_rotation(rotation), settings.checked_mirror(mirror))
        self._pose = settings.checked_pose(camera_to_world)
        self._zone = settings.checked_zone(zone)
        self._max_people = settings.checked_max_people(max_people)
        self._model = model
        self._backend = (
            bodyforest_models.open_backend(self.model, backend, threads) if isinstance(backend, str) else backend
        )
        self.backend_seconds = 0.0
        self.tracking_seconds = 0.0
        self.reset()

    @cached_property
    def model(self) -> "Model":
        return bodyforest_models.load_model(self._model) if isinstance(self._model, str | Path) else self._model

    @property
    def backend_name(self) -> str:
        return self._backend.name

    def reset(self) -> None:
        self.stream_id = uuid.uuid4().hex
        self._frame_number = 0

    def track(self, frame: Frame) -> Result:
        if not isinstance(frame, Frame):
            raise InputError(f"track takes a bodyforest.Frame, not {type(frame).__name__}")
        upright = self._mounting.upright(frame)
        start = time.perf_counter()
        found = self._backend.detect(upright)
        detected = time.perf_counter()
        kept = np.flatnonzero(found.confidences >= 0.5)[: self._max_people]
        labels = np.zeros(256, np.uint8)
        labels[kept + 1] = np.arange(len(kept)) + 1
        person_map = labels[found.person_map]
        projection = self._mounting.projection(frame.camera)
        people = tuple(
            Person(
                n + 1,
                float(found.confidences[i]),
                (found.positions_m[i] @ self._pose[:3, :3].T + self._pose[:3, 3]).astype(np.float32),
                (found.positions_m[i] / np.maximum(found.positions_m[i, :, 2:], 1e-3) @ projection.T).astype(
                    np.float32
                ),
                np.tile(np.float32([0, 0, 0, 1]), (20, 1)),
                found.joint_confidences[i],
                found.joint_confidences[i] > 0.3,
            )
            for n, i in enumerate(kept)
        )
        parts = self._mounting.as_given(found.parts * (person_map > 0))
        person_map = self._mounting.as_given(person_map)
        result = Result(people, parts, person_map, frame.camera, frame.timestamp, self._frame_number, self.stream_id)
        self._frame_number += 1
        self.backend_seconds, self.tracking_seconds = detected - start, time.perf_counter() - detected
        return result
