"""Postures and events through a real server."""

from dataclasses import replace

import numpy as np
from support.serving import frames, serving

from bodyforest_client import Client
from bodyforest_models import save_model
from bodyforest_models.file import load_gesture_model
from bodyforest_server.commands.options import TrackerOptions


def test_a_client_that_asks_for_gestures_gets_those_of_the_servers_own_model(tmp_path):
    shipped = load_gesture_model("gestures")
    always = np.zeros((*shipped.leaves.shape[:2], 2), np.float32) + np.float32([0, 1])
    taught = replace(shipped, events=("<b>",), pauses_s=shipped.pauses_s[:1], has_postures=False, leaves=always)
    save_model(taught, tmp_path / "mine.safetensors")
    defaults = TrackerOptions(gestures_model=tmp_path / "mine.safetensors").settings()
    with serving({"gestures": shipped}, defaults=defaults) as server, Client(str(server.address)) as client:
        results = list(client.track(frames(16), gestures=True))
        assert not client.track_frame(frames(1)[0], gestures=False).tracks_gestures
    assert [(event.name, event.number) for result in results for event in result.events] == [("<b>", 1)]
    assert results[-1].people[0].posture == "standing"
