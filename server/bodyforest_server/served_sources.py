"""From `serve`'s options to its named sources, each with its own settings."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bodyforest.rig import CAMERA_SETTINGS
from bodyforest.sources import open_source, split_topic
from bodyforest.tracking.settings import check_settings
from bodyforest_protocol import Camera, InputError
from bodyforest_server.names import public_name
from bodyforest_server.rigs import ServedRig
from bodyforest_server.server import ServedSource


def open_sources(
    specs: Sequence[str],
    camera: Camera | str | None,
    settings: Mapping[str, Any],
    settings_file: Path | None,
    stack: ExitStack,
    joining: Sequence[str] = (),
) -> dict[str, ServedSource]:
    """A source is named by the last part of its path, so clients learn nothing of the server's folders.

    `joining` are the names of remote cameras, which the file of settings may name too.
    """
    own_settings = read_settings(settings_file, [*specs, *joining]) if settings_file else {}
    served: dict[str, ServedSource] = {}
    for spec in specs:
        source = stack.enter_context(open_source(spec, camera))
        name = base = public_name(spec if source.live else _last_part(spec))
        if source.live and name in served:
            raise InputError(f"--source {spec} is given twice; tell cameras apart as realsense:SERIAL")
        copies = 1
        while name in served:
            copies += 1
            name = f"{base}-{copies}"
        served[name] = ServedSource(source, {**settings, **own_settings.get(spec, {})})
    return served


def rig_of(
    name: str,
    sources: Mapping[str, ServedSource],
    joining: Sequence[str],
    settings: Mapping[str, Any],
    settings_file: Path | None,
    specs: Sequence[str],
) -> ServedRig:
    """The rig of all these sources, and of the remote cameras that may join."""
    if not (sources or joining):
        raise InputError("--rig needs cameras: give --source or --join")
    if "camera_to_world" in settings:
        raise InputError("a rig's cameras each have their own pose: give --source-settings, not --camera-to-world")
    names = [name, *sources, *joining]
    if repeated := [one for one in names if names.count(one) > 1 or not (one and one.isprintable())]:
        raise InputError(f"a rig and its cameras need different, printable names, not {repeated[0]!r}")
    own_settings = read_settings(settings_file, [*specs, *joining]) if settings_file else {}
    for camera in joining:
        if others := own_settings.get(camera, {}).keys() - set(CAMERA_SETTINGS):
            raise InputError(f"{settings_file}: {camera} joins a rig, so it has no {min(others)} of its own")
    return ServedRig(name, {camera: own_settings.get(camera, {}) for camera in joining}, settings)


def _last_part(spec: str) -> str:
    path, topic = split_topic(spec)
    return path.absolute().name + (f":{topic}" if topic else "")


def read_settings(path: Path, specs: Sequence[str]) -> dict[str, dict[str, Any]]:
    try:
        by_source = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(by_source, dict) or not all(isinstance(one, dict) for one in by_source.values()):
        raise InputError(f'{path} must give settings by source, such as {{"realsense:123": {{"rotation": 90}}}}')
    for spec, settings in by_source.items():
        if spec not in specs:
            raise InputError(f"{path} names {spec!r}, which is not a --source")
        try:
            by_source[spec] = check_settings(settings)
        except InputError as error:
            raise InputError(f"{path}, for {spec}: {error}") from None
    return by_source
