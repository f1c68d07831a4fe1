"""The asyncio client."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import grpc

from bodyforest_client.connection import (
    INFO_REQUEST,
    RETRY_PAUSE_S,
    UNARY,
    BaseClient,
    Frames,
    frame_request,
    track_request,
    was_taken,
    watch_request,
)
from bodyforest_client.info import ServerInfo, read_info
from bodyforest_protocol import Frame, Result
from bodyforest_protocol.settings import Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

Item = TypeVar("Item")


class AsyncClient(BaseClient):
    """`Client` for asyncio, with the same arguments. Make it inside the running event loop."""

    _grpc = grpc.aio

    def track(
        self,
        frames: Iterable[Frames] | AsyncIterable[Frames],
        *,
        model: str = "default",
        rig: str = "",
        maps: bool = True,
        **settings: "Unpack[Settings]",
    ) -> AsyncGenerator[Result, None]:
        """One result for each frame, in order. A plain iterable is read in a thread, since a camera blocks."""
        source = frames if isinstance(frames, AsyncIterable) else _in_thread(frames)
        requests = (track_request(frame, rig, model, maps, settings) async for frame in source)
        return self._results("Track", requests)

    def watch(self, source: str = "", *, model: str = "default", maps: bool = True) -> AsyncGenerator[Result, None]:
        """The newest result of one of the server's cameras (by default its first), each time one is asked for."""
        return self._results("Watch", _each(itertools.repeat(watch_request(source, model, maps))))

    async def track_frame(
        self, frame: Frame, *, model: str = "default", maps: bool = True, **settings: "Unpack[Settings]"
    ) -> Result:
        """The people in one frame, with no memory of any other."""
        request = frame_request(frame, model, maps, settings)
        (result,) = [result async for result in self._results("TrackFrame", _each([request]))]
        return result

    async def info(self) -> ServerInfo:
        (response,) = [response async for response in self._exchange("GetInfo", _each([INFO_REQUEST]))]
        return read_info(response)

    async def close(self) -> None:
        self._closed = True
        await self._channel.close()

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _results(self, method: str, requests: AsyncIterable[bytes]) -> AsyncGenerator[Result, None]:
        async with aclosing(self._exchange(method, requests)) as responses:
            async for response in responses:
                yield self._result(response)

    async def _exchange(self, method: str, requests: AsyncIterable[bytes]) -> AsyncGenerator[Any, None]:
        """Each request's response. Where the call breaks, the unanswered request goes into a new one."""
        call = None
        try:
            async for request in requests:
                failing_since = None
                while True:
                    call = call or self._start(method)
                    headers = await call.initial_metadata()
                    # Writing to a refused call would hide the reason behind INTERNAL.
                    is_sent = was_taken(headers) and await _send(call, request, last=method in UNARY)
                    if is_sent and (response := await _receive(call)) is not grpc.aio.EOF:
                        break
                    code, details = await call.code(), await call.details()
                    if code == grpc.StatusCode.INTERNAL and was_taken(headers) and not is_sent:
                        code, details = grpc.StatusCode.UNAVAILABLE, "the connection broke"
                    failing_since = self._failed(code, details, headers, failing_since)
                    call = None
                    await asyncio.sleep(RETRY_PAUSE_S)
                self._answered()
                yield response
            if call is not None:
                # Wait for the server's end, so that it has freed this stream's place before the next one asks.
                await call.done_writing()
                await call.code()
        finally:
            if call is not None:
                call.cancel()


async def _send(call: Any, request: bytes, *, last: bool) -> bool:
    """False where the call has ended. If the connection breaks meanwhile, grpc.aio gives the call the code INTERNAL."""
    with suppress(grpc.RpcError, asyncio.InvalidStateError):
        await call.write(request)
        if last:
            await call.done_writing()
        return True
    return False


async def _receive(call: Any) -> Any:
    """The response, or EOF where the call has ended."""
    with suppress(grpc.RpcError, asyncio.InvalidStateError):
        return await call.read()
    return grpc.aio.EOF


async def _each(items: Iterable[Item]) -> AsyncIterator[Item]:
    for item in items:
        yield item


async def _in_thread(frames: Iterable[Item]) -> AsyncIterator[Item]:
    iterator = iter(frames)
    while taken := await asyncio.to_thread(list, itertools.islice(iterator, 1)):
        yield taken[0]
