"""The client of a bodyforest server. docs/grpc-api.md is the manual."""

from bodyforest_client.async_client import AsyncClient
from bodyforest_client.client import Client
from bodyforest_client.connection import ServerError, Tls
from bodyforest_client.info import ModelInfo, ServerInfo, SourceInfo
from bodyforest_protocol import (
    HAND_JOINTS,
    HAND_PARENTS,
    JOINTS,
    PARENTS,
    PARTS,
    POSTURES,
    BodyforestError,
    Camera,
    Event,
    Floor,
    Frame,
    Hand,
    InputError,
    Joint,
    Person,
    Result,
    Schema,
    UnavailableError,
    View,
)
from bodyforest_protocol.cursors import Cursor, Cursors

__all__ = [
    "HAND_JOINTS",
    "HAND_PARENTS",
    "JOINTS",
    "PARENTS",
    "PARTS",
    "POSTURES",
    "AsyncClient",
    "BodyforestError",
    "Camera",
    "Client",
    "Cursor",
    "Cursors",
    "Event",
    "Floor",
    "Frame",
    "Hand",
    "InputError",
    "Joint",
    "ModelInfo",
    "Person",
    "Result",
    "Schema",
    "ServerError",
    "ServerInfo",
    "SourceInfo",
    "Tls",
    "UnavailableError",
    "View",
]
