"""For the tests of the WebSocket's clients: results with made-up events, and a network that can be cut."""

import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from unittest import mock
from urllib.parse import urlsplit

from support.serving import ANY_PORT, PluggableCamera

from bodyforest import Rig, Tracker
from bodyforest_protocol import Event
from bodyforest_server.server import ServedSource

MARKUP = "<img src=x onerror=alert(1)>"


def slow_camera(**settings):
    """A source that leaves a browser time for other work."""
    camera = PluggableCamera()
    camera.fps = 12.0
    return ServedSource(camera, settings)


@contextmanager
def results_edited(edit):
    """Every tracker's and rig's results pass through `edit`."""

    def patched(kind):
        track = kind.track
        return mock.patch.object(kind, "track", lambda self, given: edit(track(self, given)))

    with patched(Tracker), patched(Rig):
        yield


def with_an_event(result):
    """Person 1 sits, and makes a gesture named MARKUP in every frame."""
    event = Event(MARKUP, 1, 0.9, result.timestamp, result.frame_number + 1)
    people = tuple(replace(person, posture="sitting") for person in result.people)
    return replace(result, people=people, events=(event,), tracks_gestures=True)


class Cable:
    """A relay to a server's HTTP port. What is cut stays open and silent for good, as behind a router that restarts."""

    def __init__(self, url):
        self.lead_to(url)
        self.is_cut = False
        self._sockets = [socket.create_server(ANY_PORT)]
        self.url = f"http://127.0.0.1:{self._sockets[0].getsockname()[1]}"
        self._cuts = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def lead_to(self, url):
        self._port = urlsplit(url).port

    def cut(self):
        self._cuts += 1
        self.is_cut = True

    def close(self):
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far = self._sockets[0].accept()[0], socket.socket()
                self._sockets += [near, far]
                if self.is_cut:
                    continue
                if self._port is None or far.connect_ex(("127.0.0.1", self._port)):
                    near.close()
                    continue
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=(*ends, self._cuts), daemon=True).start()

    def _carry(self, source, sink, cuts):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and cuts == self._cuts:
                sink.sendall(data)
        if cuts == self._cuts:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
