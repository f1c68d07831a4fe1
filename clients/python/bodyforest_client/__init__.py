"""The client of a bodyforest server. docs/grpc-api.md is the manual."""

from bodyforest_client.async_client import AsyncClient
from bodyforest_client.client import Client
from bodyforest_client.connection import ServerError, Tls
from bodyforest_client.info import ModelInfo, ServerInfo, SourceInfo
from bodyforest_protocol import (
    JOINTS,
    PARENTS,
    PARTS,
    BodyforestError,
    Camera,
    Floor,
    Frame,
    InputError,
    Joint,
    Person,
    Result,
    UnavailableError,
)

__all__ = [
    "JOINTS",
    "PARENTS",
    "PARTS",
    "AsyncClient",
    "BodyforestError",
    "Camera",
    "Client",
    "Floor",
    "Frame",
    "InputError",
    "Joint",
    "ModelInfo",
    "Person",
    "Result",
    "ServerError",
    "ServerInfo",
    "SourceInfo",
    "Tls",
    "UnavailableError",
]
