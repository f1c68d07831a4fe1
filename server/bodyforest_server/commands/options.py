"""Options that mean the same in every command.

Single options are `Annotated` aliases: `def bench(model: Model = "default")`. Options that travel together are a
dataclass, and a command takes the whole group as one keyword parameter: `def track(*, tracking: TrackerOptions)`.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import bodyforest
    import bodyforest_protocol

_INFERENCE = "Inference"
_TRACKING = "Tracking"

Model = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="A shipped model's name, or a model file.", rich_help_panel=_INFERENCE)
]
Backend = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="auto, cpu, cuda or onnx. auto takes cuda where it works.", rich_help_panel=_INFERENCE
    ),
]
Threads = Annotated[int, typer.Option(min=1, help="CPU threads for each stream.", rich_help_panel=_INFERENCE)]
CameraFile = Annotated[
    str | None,
    typer.Option(
        "--camera",
        metavar="FILE|W,H,FX,FY,CX,CY",
        help="The source's camera: a camera.json, a calibration file of ROS, OpenCV or Open3D, "
        "or its size and intrinsics in pixels.",
    ),
]
WorldFrame = Annotated[
    str | None,
    typer.Option(
        metavar="FRAME",
        help="For a ROS bag: give each frame its pose in this frame of TF, such as odom.",
        allow_from_autoenv=False,
    ),
]


def _tracking(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=_TRACKING)


@dataclass(frozen=True)
class TrackerOptions:
    """Everything that `bodyforest.Tracker` takes. Each setting is named here, so that `--help` needs no NumPy."""

    model: Model = "default"
    backend: Backend = "auto"
    threads: Threads = 1
    smoothing: Annotated[float | None, _tracking("From 0 (off) to 1 (steadiest).", "0..1")] = None
    rotation: Annotated[
        int, _tracking("For a camera on its side: the clockwise turn that stands the image upright.", "0|90|180|270")
    ] = 0
    mirror: Annotated[bool, _tracking("The source's images are mirrored, as the Kinect SDK's are.")] = False
    camera_to_world: Annotated[
        str | None,
        _tracking(
            "Report in a world frame, given the camera's pose in it: metres and a quaternion, "
            "or a 4x4 matrix row by row.",
            "X,Y,Z,QX,QY,QZ,QW",
        ),
    ] = None
    zone: Annotated[
        str | None,
        _tracking("Ignore people outside this box: its lowest and highest corner, in metres.", "X0,Y0,Z0,X1,Y1,Z1"),
    ] = None
    max_people: Annotated[int | None, _tracking("The most people to report.", "1..32")] = None
    hands: Annotated[bool, _tracking("Also find hands: their 21 joints, and whether they are open.")] = False
    gestures: Annotated[bool, _tracking("Also recognise postures and events, such as a wave or a fall.")] = False
    gestures_model: Annotated[
        Path | None, _tracking("A model that `train gestures` taught. It turns --gestures on.", "FILE")
    ] = None

    def settings(self) -> dict[str, Any]:
        """The keyword-only arguments of `Tracker` that were given."""
        from bodyforest_protocol.settings import SETTINGS

        chosen = {}
        for name, (_, setting) in SETTINGS.items():
            if (value := getattr(self, name)) != getattr(TrackerOptions, name):
                option = f"--{name.replace('_', '-')}"
                chosen[name] = setting.read(_numbers(option, value, *setting.counts)) if setting.read else value
        return chosen | ({"gestures": self.gestures_model} if self.gestures_model else {})

    def tracker(self) -> bodyforest.Tracker:
        from bodyforest import Tracker

        return Tracker(self.model, self.backend, self.threads, **self.settings())


@dataclass(frozen=True)
class TokenOptions:
    token: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="The shared secret. Other users can read a command line, so prefer the variable or a file.",
            rich_help_panel="Security",
        ),
    ] = None
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A file that holds the token.", rich_help_panel="Security")
    ] = None

    def read(self) -> str | None:
        from bodyforest_protocol import InputError

        if self.token_file is None:
            return self.token
        if self.token is not None:
            raise InputError("give --token or --token-file, not both")
        try:
            return self.token_file.read_text("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise InputError(f"{self.token_file} must be saved as ASCII or UTF-8") from None


def parse_camera(text: str | None) -> bodyforest_protocol.Camera | str | None:
    """`--camera` for `open_source`: a Camera where numbers were given, else the path of a calibration file."""
    from bodyforest_protocol import Camera

    if text is None or "," not in text or Path(text).exists():
        return text
    width, height, *intrinsics = _numbers("--camera", text, 6)
    sides: list[Any] = [int(side) if side.is_integer() else side for side in (width, height)]
    return Camera(*sides, *intrinsics)


def _numbers(option: str, text: str, *counts: int) -> list[float]:
    from bodyforest_protocol import InputError

    try:
        numbers = [float(word) for word in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in counts:
        raise InputError(f"{option} takes {' or '.join(map(str, counts))} numbers with commas between, not {text!r}")
    return numbers


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: each dataclass parameter spread into one option a field."""
    parameters = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {name: one.annotation for name, one in parameters.items() if is_dataclass(one.annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    flat = [
        field.replace(kind=field.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for field in (fields[name].values() if name in groups else [parameter])
    ]
    spread.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return spread
