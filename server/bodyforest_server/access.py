"""Who may connect. Depth of people is private, so these rules hold for gRPC, the viewer and the metrics alike."""

import hmac
import re
import ssl
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from bodyforest_protocol import InputError
from bodyforest_protocol.addresses import Address
from bodyforest_protocol.pem import read_pem


@dataclass(frozen=True)
class Access:
    certificate: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    token: str | None = field(default=None, repr=False)
    insecure: bool = False
    origins: Collection[str] = ()  # of other sites' pages that may connect, as `origin_of` gives them

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise InputError("--tls-cert and --tls-key go together")
        if self.client_ca and not self.certificate:
            raise InputError("--tls-client-ca needs --tls-cert and --tls-key")
        token = self.token
        if token is not None and not (token and token.isascii() and token.isprintable() and " " not in token):
            raise InputError("the token must be one word of printable ASCII, and not empty")
        self.ssl_context()  # Python's loader says what is wrong with a file; gRPC's does not.

    @property
    def protected(self) -> bool:
        return bool(self.certificate and (self.token or self.client_ca))

    def check(self, option: str, address: Address) -> None:
        if not (address.loopback or self.protected or self.insecure):
            raise InputError(
                f"{option} {address} can be reached from other machines: give --tls-cert and --tls-key with "
                "--token-file or --tls-client-ca, or accept the risk with --insecure"
            )

    def admits(self, authorization: object) -> bool:
        """Whether an Authorization header's value carries the token, if there is one."""
        if self.token is None:
            return True
        if not isinstance(authorization, str) or not authorization.isascii():
            return False
        scheme, _, offered = authorization.partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(offered.strip(), self.token)

    def grpc_credentials(self) -> grpc.ServerCredentials | None:
        if not (self.certificate and self.key):
            return None
        return grpc.ssl_server_credentials(
            [(read_pem(self.key, "PRIVATE KEY"), read_pem(self.certificate, "CERTIFICATE"))],
            root_certificates=read_pem(self.client_ca, "CERTIFICATE") if self.client_ca else None,
            require_client_auth=self.client_ca is not None,
        )

    def ssl_context(self) -> ssl.SSLContext | None:
        if not (self.certificate and self.key):
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise InputError(
                f"{self.certificate} and {self.key} must be a PEM certificate and its unencrypted key: {error.strerror}"
            ) from None
        if self.client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            try:
                context.load_verify_locations(self.client_ca)
            except OSError as error:
                raise InputError(f"{self.client_ca} must be a PEM certificate: {error.strerror}") from None
        return context


def origin_of(text: str) -> str:
    """What a browser sends as Origin from the page at this address."""
    advice = "give a page's scheme, host and port, such as http://localhost:8000"
    if text.strip().lower() == "null" or text.strip().lower().startswith("file:"):
        raise InputError("--allow-origin cannot tell files from any other site: serve your page over HTTP")
    try:
        url = urlsplit(text.strip())
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        host = ""
    if not (re.fullmatch(r"[\w.:-]+", host) and url.scheme):
        raise InputError(f"--allow-origin {text[:100]!r} is no origin: {advice}")
    origin = f"{url.scheme}://{f'[{host}]' if ':' in host else host}"
    if port not in (None, {"http": 80, "https": 443}.get(url.scheme)):
        origin += f":{port}"
    if url.path.strip("/") or url.query or url.fragment or url.username:
        raise InputError(f"--allow-origin admits all of a site's pages, so give only {origin}")
    return origin
