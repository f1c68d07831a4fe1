"""The demo: the shipped clip through a real server and client."""

import asyncio
import statistics
import time

import cv2
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bodyforest.outputs.drawing import draw
from bodyforest.sources import open_source
from bodyforest_client import AsyncClient
from bodyforest_models import load_model
from bodyforest_protocol import Frame, Result
from bodyforest_protocol.addresses import Address
from bodyforest_server.process import open_browser, run_server
from bodyforest_server.server import Config, ServedSource, Server

_SHOWN_JOINTS = ("head", "left_hand", "right_hand")


def run_demo(model: str, backend: str, threads: int, *, stay: bool) -> None:
    console = Console(highlight=False, markup=False)

    async def show(server: Server) -> None:
        await _stream(server, console)
        if not stay:
            console.print("For the viewer, run this in a terminal, or add --stay.")
            return
        console.print(f"The viewer is at {server.http_url}")
        console.print(f"For the joints as JSON: bodyforest watch {server.address}")
        console.print("Ctrl-C stops.")
        open_browser(server.http_url)
        await asyncio.Event().wait()

    with open_source("demo") as clip:
        settings = {"gestures": stay and load_model(model).schema.has_body_joints}  # for the viewer
        sources = {"demo": ServedSource(clip, settings)}
        config = Config(Address("127.0.0.1", 0), model=model, backend=backend, threads=threads, sources=sources)
        run_server(config, show)


async def _stream(server: Server, console: Console) -> None:
    with open_source("demo") as clip:
        frames = list(clip)
    results, round_trips_s = [], []
    async with AsyncClient(str(server.address)) as client:
        asked_s = time.perf_counter()
        async for result in client.track(frames):
            round_trips_s.append(time.perf_counter() - asked_s)
            results.append(result)
            asked_s = time.perf_counter()
    middle = len(frames) // 2
    if console.color_system:
        console.print(_picture(frames[middle], results[middle], min(console.width, 96)))
    if results[middle].schema.joints:
        console.print(_people(results[middle]))
    ids = {person.id for result in results for person in result.people}
    camera = frames[0].camera
    console.print(
        f"{len(results)} frames of {camera.width}x{camera.height} went through the server, which tracked {len(ids)} "
        f"{'person' if len(ids) == 1 else 'people'}. "
        f"Median round trip: {statistics.median(round_trips_s) * 1000:.1f} ms.",
        soft_wrap=True,
    )


def _people(result: Result) -> Table:
    title = f"Frame {result.frame_number}, in metres: x right, y down, z forward"
    names = _SHOWN_JOINTS if result.schema.has_body_joints else result.schema.joints[: len(_SHOWN_JOINTS)]
    table = Table("id", *names, title=title)
    for person in result.people:
        cells = (" ".join(f"{metres:5.2f}" for metres in person.joints[name].position) for name in names)
        table.add_row(str(person.id), *cells)
    return table


def _picture(frame: Frame, result: Result, columns: int) -> Text:
    """Two pixels a character: the upper half block's colour, and its background."""
    lines = round(columns * frame.camera.height / frame.camera.width / 2)
    pixels = cv2.resize(draw(frame, result), (columns, 2 * lines), interpolation=cv2.INTER_AREA)
    colours = [[f"#{red:02x}{green:02x}{blue:02x}" for blue, green, red in row] for row in pixels.tolist()]
    picture = Text(end="")
    for upper_row, lower_row in zip(colours[::2], colours[1::2], strict=True):
        for upper, lower in zip(upper_row, lower_row, strict=True):
            picture.append("▀", f"{upper} on {lower}")
        picture.append("\n")
    return picture
