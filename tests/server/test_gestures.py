"""Postures and events through a real server."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from support.models import made_up_schema, random_model
from support.serving import PluggableCamera, frames, serving

from bodyforest_client import Client, InputError
from bodyforest_models import save_model
from bodyforest_models.file import load_gesture_model
from bodyforest_server.commands.options import TrackerOptions
from bodyforest_server.server import ServedSource


def test_a_client_or_source_that_asks_for_gestures_gets_those_of_the_servers_own_model(tmp_path):
    shipped = load_gesture_model("gestures")
    always = np.zeros((*shipped.leaves.shape[:2], 2), np.float32) + np.float32([0, 1])
    taught = replace(shipped, events=("<b>",), pauses_s=shipped.pauses_s[:1], has_postures=False, leaves=always)
    save_model(taught, tmp_path / "mine.safetensors")
    defaults = TrackerOptions(gestures_model=tmp_path / "mine.safetensors").settings()
    sources = {"door": ServedSource(PluggableCamera(), {"gestures": True})}
    with serving(defaults=defaults, sources=sources) as server, Client(str(server.address)) as client:
        (tmp_path / "mine.safetensors").unlink()  # the server has read it
        watched = [event.name for result in islice(client.watch(), 60) for event in result.events]
        results = list(client.track(frames(16), gestures=True))
        assert not client.track_frame(frames(1)[0], gestures=False).tracks_gestures
    assert [(event.name, event.number) for result in results for event in result.events] == [("<b>", 1)]
    assert watched == ["<b>"]
    assert results[-1].people[0].posture == "standing"


def test_a_server_with_gestures_still_serves_models_of_other_things_than_bodies():
    shipped = {"room": random_model("forest", schema=made_up_schema(3, 2))}
    config = {"defaults": {"gestures": True}, "extra_models": ["room"]}
    sources = {"door": ServedSource(PluggableCamera())}
    with serving(shipped, sources=sources, **config) as server, Client(str(server.address)) as client:
        for model, has_body in (("default", True), ("room", False)):
            assert client.track_frame(frames(1)[0], model=model).tracks_gestures == has_body
            assert next(client.watch(model=model)).tracks_gestures == has_body
        with pytest.raises(InputError, match="a body's 20 joints"):
            client.track_frame(frames(1)[0], model="room", gestures=True)
