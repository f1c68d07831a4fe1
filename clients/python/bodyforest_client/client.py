"""The blocking client."""

import itertools
import queue
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import grpc

from bodyforest_client.connection import (
    INFO_REQUEST,
    RETRY_PAUSE_S,
    UNARY,
    BaseClient,
    Frames,
    frame_request,
    track_request,
    watch_request,
)
from bodyforest_client.info import ServerInfo, read_info
from bodyforest_protocol import Frame, Result
from bodyforest_protocol.settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Client(BaseClient):
    """A connection to a server, which threads may share. A stream that loses the server goes on when it is back."""

    _grpc = grpc

    def track(
        self,
        frames: Iterable[Frames],
        *,
        model: str = "default",
        rig: str = "",
        maps: bool = True,
        **settings: "Unpack[Settings]",
    ) -> Generator[Result, None, None]:
        """One result for each frame, in order. A frame is taken only when its result is asked for.

        Dictionaries of frames by camera are tracked as a rig: the server's of the name `rig`, or else their own.
        """
        requests = (track_request(frame, rig, model, maps, settings) for frame in frames)
        return self._results("Track", requests)

    def watch(self, source: str = "", *, model: str = "default", maps: bool = True) -> Generator[Result, None, None]:
        """The newest result of one of the server's cameras (by default its first), each time one is asked for."""
        return self._results("Watch", itertools.repeat(watch_request(source, model, maps)))

    def track_frame(
        self, frame: Frame, *, model: str = "default", maps: bool = True, **settings: "Unpack[Settings]"
    ) -> Result:
        """The people in one frame, with no memory of any other."""
        request = frame_request(frame, model, maps, settings)
        (result,) = self._results("TrackFrame", [request])
        return result

    def info(self) -> ServerInfo:
        (response,) = self._exchange("GetInfo", [INFO_REQUEST])
        return read_info(response)

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _results(self, method: str, requests: Iterable[bytes]) -> Generator[Result, None, None]:
        with closing(self._exchange(method, requests)) as responses:
            for response in responses:
                yield self._result(response)

    def _exchange(self, method: str, requests: Iterable[bytes]) -> Generator[Any, None, None]:
        """Each request's response. Where the call breaks, the unanswered request goes into a new one."""
        outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        call = None
        try:
            for request in requests:
                failing_since = None
                while True:
                    if call is None:
                        outbox = queue.SimpleQueue()
                        call = self._start(method, iter(outbox.get, None))
                    outbox.put(request)
                    if method in UNARY:
                        outbox.put(None)
                    try:
                        response = next(call)
                        break
                    except (grpc.RpcError, StopIteration):
                        outbox.put(None)
                        failing_since = self._failed(
                            call.code(), call.details(), call.initial_metadata(), failing_since
                        )
                        call = None
                        time.sleep(RETRY_PAUSE_S)
                self._answered()
                yield response
            if call is not None:
                # Wait for the server's end, so that it has freed this stream's place before the next one asks.
                outbox.put(None)
                call.code()
        finally:
            if call is not None:
                call.cancel()
            outbox.put(None)
