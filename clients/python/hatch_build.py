"""Adds the protocol package, which lies outside this folder in the repository and inside it in an sdist."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class IncludeProtocol(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        in_sdist = (root / "PKG-INFO").exists()
        protocol = root / "bodyforest_protocol" if in_sdist else root.parents[1] / "protos" / "bodyforest_protocol"
        build_data["force_include"][str(protocol)] = "bodyforest_protocol"
