"""Network addresses as users write them."""

import ipaddress
from typing import NamedTuple

from bodyforest_protocol.errors import InputError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """HOST:PORT, with an IPv6 host in brackets."""
        host, _, port = text.strip().rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        host = host[1:-1] if bracketed else host
        plain_host = host and (bracketed or ":" not in host) and not set(host) & set("/@ ")
        if not (plain_host and port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
            raise InputError(f"an address is HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051, not {text!r}")
        return cls(host, int(port))

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
