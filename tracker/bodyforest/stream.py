"""What a Tracker and a Rig share: a model, its back ends, and one set of people."""

import uuid
from functools import cached_property
from pathlib import Path

import numpy as np

from bodyforest.gestures import Gestures, open_recogniser
from bodyforest.tracking.hand_reporting import Wrists
from bodyforest.tracking.people import People
from bodyforest.tracking.settings import Settings
from bodyforest_models import BACKEND_NAMES, Backend, Model, Pair, load_model, open_backend
from bodyforest_models.backends.pair import PairBackend
from bodyforest_models.names import HAND_MODEL
from bodyforest_protocol import BODY, InputError

AnyModel = str | Path | Model | Pair
Hands = bool | str | Path | Pair | Backend


class Stream:
    def __init__(
        self,
        model: AnyModel,
        backend: str | Backend,
        threads: int,
        settings: Settings,
        hands: Hands,
        gestures: Gestures,
    ) -> None:
        self._model, self._threads, self._settings = model, threads, settings
        #: The model's labels and joints. The default model's file is not read for a back end of the user's own.
        self.schema = BODY if model == "default" else self.model.schema
        self._backend, self._hand_backend = self._open_backends(backend, hands)
        self._recogniser = open_recogniser(gestures, self.schema, has_hands=self._hand_backend is not None)
        #: The seconds that the last call of `track` spent in the back end, and in everything else.
        self.backend_seconds = self.tracking_seconds = 0.0

    @cached_property
    def model(self) -> Model | Pair:
        return load_model(self._model) if isinstance(self._model, str | Path) else self._model

    @property
    def backend_name(self) -> str:
        """The back end in use, which says what "auto" chose."""
        return self._backend.name

    def reset(self) -> None:
        """Begin a new stream: forget the people and the floor, and count frames and ids afresh."""
        self.stream_id = uuid.uuid4().hex
        self._people = People(self._settings, self.schema) if self.schema.joints else None
        self._wrists = Wrists()
        self._frame_number = 0
        if self._recogniser:
            self._recogniser.reset()

    def _open_backends(self, backend: str | Backend, hands: Hands) -> tuple[Backend, PairBackend | None]:
        if isinstance(backend, str):
            check_runs_alone(self.model)
            backend = open_backend(self.model, backend, self._threads)
        return backend, _hand_backend(hands, backend.name, self._threads)


def check_runs_alone(model: Model | Pair) -> None:
    if isinstance(model, Model) and model.window_px:
        raise InputError("this model is a look, which reads windows: it runs only paired with a finder")


def _hand_backend(hands: object, body_backend: str, threads: int) -> PairBackend | None:
    """The back end that the `hands` setting asks for. A model runs where the body's does, if that is a built-in one."""
    if isinstance(hands, bool | np.bool_):
        if not hands:
            return None
        hands = HAND_MODEL
    if isinstance(hands, str | Path):
        hands = load_model(hands)
    if isinstance(hands, Pair):
        hands = open_backend(hands, body_backend if body_backend in BACKEND_NAMES else "auto", threads)
    if not isinstance(hands, PairBackend):
        raise InputError(f"hands must be true, false or a hand's finder and look, not this {type(hands).__name__}")
    return hands
