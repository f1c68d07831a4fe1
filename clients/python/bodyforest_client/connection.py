"""What the two clients share: the channel, the requests, and the rule for trying again."""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import grpc

from bodyforest_protocol import Frame, InputError, Result, UnavailableError
from bodyforest_protocol.addresses import Address
from bodyforest_protocol.faults import ToldFaults
from bodyforest_protocol.messages import (
    MAX_MESSAGE_BYTES,
    SERVICE,
    VERSION_HEADER,
    encode_with_frame,
    read_result,
    write_rig_frames,
)
from bodyforest_protocol.pem import read_pem
from bodyforest_protocol.settings import Settings, settings_to_message
from bodyforest_protocol.v1 import bodyforest_pb2 as pb

log = logging.getLogger("bodyforest_client")

RETRY_PAUSE_S = 0.1
UNARY = ("TrackFrame", "GetInfo")
_IF_UNREACHED = "; is it running, and does it need TLS, or a client certificate?"
INFO_REQUEST = pb.GetInfoRequest().SerializeToString()
_RESPONSES: dict[str, Any] = {
    "Track": pb.TrackResponse,
    "TrackFrame": pb.TrackFrameResponse,
    "Watch": pb.WatchResponse,
    "GetInfo": pb.GetInfoResponse,
}
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Notice a server that lost power within 15 s, and one that is back within 1 s.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5_000),
    ("grpc.http2.ping_timeout_ms", 5_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.use_local_subchannel_pool", 1),
    # Retries are ours. gRPC's own would keep a copy of each frame.
    ("grpc.enable_retries", 0),
)

#: One camera's frame, or those of any of a rig's cameras by their names.
Frames = Frame | Mapping[str, Frame]


class ServerError(UnavailableError):
    """The server could not be reached, or refused for another reason than a wrong argument."""

    def __init__(self, message: str, code: grpc.StatusCode = grpc.StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Tls:
    """PEM files: the authority that signed the server (None for the public ones), and this client's own pair."""

    ca: str | os.PathLike[str] | None = None
    certificate: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.certificate is None) != (self.key is None):
            raise InputError("a client certificate and its key go together")
        return grpc.ssl_channel_credentials(
            None if self.ca is None else read_pem(self.ca, "CERTIFICATE"),
            None if self.key is None else read_pem(self.key, "PRIVATE KEY"),
            None if self.certificate is None else read_pem(self.certificate, "CERTIFICATE"),
        )


class BaseClient:
    _grpc: Any  # `grpc` or `grpc.aio`

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        token: str | None = None,
        tls: bool | str | os.PathLike[str] | Tls | None = None,
        connect_timeout_s: float = 2.0,
        reconnect_timeout_s: float = 60.0,
    ) -> None:
        """`tls` is True for a publicly signed server, the path of its authority's certificate, or a `Tls`.

        A call tries for `connect_timeout_s` until a first call has succeeded, and for `reconnect_timeout_s`
        after that. Either may be 0 or `math.inf`.
        """
        self._address = Address.parse(address)
        for name, seconds in (("connect_timeout_s", connect_timeout_s), ("reconnect_timeout_s", reconnect_timeout_s)):
            if not (isinstance(seconds, Real) and seconds >= 0):
                raise InputError(f"{name} must be 0 or more seconds, or math.inf, not {seconds!r}")
        if token is not None and not (token.isascii() and token.isprintable()):
            raise InputError("the token must be printable ASCII, with no line break")
        if token and tls is None and not self._address.loopback:
            raise InputError(f"the token would go to {address} unencrypted: use TLS, or turn it off explicitly")
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._connect_timeout_s, self._reconnect_timeout_s = connect_timeout_s, reconnect_timeout_s
        self._closed = self._has_answered = False
        self._told = ToldFaults()
        self._started_s = 0.0  # when the latest call was opened
        options = (
            *_CHANNEL_OPTIONS,
            ("grpc.enable_http_proxy", int(not self._address.loopback)),
            # Despite its name, how long one attempt waits for a host that does not answer. gRPC's own is 20 s.
            ("grpc.min_reconnect_backoff_ms", round(1000 * min(20, max(2, connect_timeout_s)))),
        )
        target = f"dns:///{self._address}"
        if tls is None or tls is False:
            self._channel = self._grpc.insecure_channel(target, options)
        else:
            files = tls if isinstance(tls, Tls) else Tls(None if tls is True else tls)
            self._channel = self._grpc.secure_channel(target, files.credentials(), options)

    def _start(self, method: str, *requests: Any) -> Any:
        """Open a call that sends bytes.

        On the wire, a unary call is a stream of one message, so all four are opened alike.
        """
        if self._closed:
            raise ServerError("the client is closed", grpc.StatusCode.CANCELLED)
        self._started_s = time.monotonic()
        call = self._channel.stream_stream(f"/{SERVICE}/{method}", None, _RESPONSES[method].FromString)
        return call(*requests, metadata=self._metadata)

    def _result(self, response: Any) -> Result:
        result = read_result(response.result)
        for warning in self._told.take_new(result.warnings):
            log.warning("the server at %s: %s", self._address, warning)
        return result

    def _answered(self) -> None:
        self._has_answered = True

    def _failed(self, code: grpc.StatusCode, details: str | None, headers: Any, since: float | None) -> float:
        """Raise unless the request should be sent again. Returns when its failures began, for the next `since`."""
        if code == grpc.StatusCode.INVALID_ARGUMENT:
            raise InputError(details) from None
        # A stopping server cancels its calls, and a proxy may end them with no error.
        lost = code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.OK)
        now = time.monotonic()
        # Waiting for a silent host counts as trying. Waiting for a server that is warming up does not.
        unreached = code == grpc.StatusCode.UNAVAILABLE and not was_taken(headers)
        began = since or (self._started_s if unreached else now)
        patience_s = self._reconnect_timeout_s if self._has_answered else self._connect_timeout_s
        if self._closed or not lost or now - began + RETRY_PAUSE_S >= patience_s:
            hint = _IF_UNREACHED if unreached and not self._has_answered else ""
            raise ServerError(f"the server at {self._address}: {details} ({code.name}){hint}", code) from None
        if since is None and self._has_answered:
            log.warning("the server at %s: %s; trying again", self._address, details)
        return began


def was_taken(headers: Any) -> bool:
    """Whether the response headers of a call, if it has any, say that a server took it."""
    return any(name == VERSION_HEADER for name, _ in headers or ())


def frame_request(frame: Frame, model: str, maps: bool, settings: Settings) -> bytes:
    """For Track or TrackFrame, whose requests have the same fields."""
    request = pb.TrackRequest(settings=settings_to_message(model, settings), maps=maps, accepts_runs=True)
    return encode_with_frame(request, frame)


def track_request(frames: Frames, rig: str, model: str, maps: bool, settings: Settings) -> bytes:
    if not isinstance(rig, str) or (rig and not isinstance(frames, Mapping)):
        raise InputError('rig must be a name, and takes frames by their cameras\' names, such as {"left": frame}')
    if not isinstance(frames, Mapping):
        return frame_request(frames, model, maps, settings)
    request = pb.TrackRequest(settings=settings_to_message(model, settings), maps=maps, accepts_runs=True, rig=rig)
    write_rig_frames(frames, request)
    return request.SerializeToString()


def watch_request(source: str, model: str, maps: bool) -> bytes:
    return pb.WatchRequest(source=source, model=model, maps=maps, accepts_runs=True).SerializeToString()
