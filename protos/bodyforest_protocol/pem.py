"""Certificates and keys, as gRPC takes them."""

import os
from pathlib import Path
from typing import Literal

from bodyforest_protocol.errors import InputError


def read_pem(path: str | os.PathLike[str], holding: Literal["CERTIFICATE", "PRIVATE KEY"]) -> bytes:
    """Without what precedes the first block, since gRPC trips over a byte-order mark and names no file."""
    _, begin, rest = Path(path).read_bytes().partition(b"-----BEGIN ")
    if f"{holding}-----".encode() not in rest:
        raise InputError(f"{path} is not a PEM file of a {holding.lower()}")
    return begin + rest
