"""A take: one pass over a source, and the outputs that it is saved in."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from bodyforest.outputs.formats import is_our_output, open_output
from bodyforest.outputs.pictures import open_maps
from bodyforest.outputs.writer import Write
from bodyforest.sources import Source
from bodyforest.sources.clips import belongs_to_clip
from bodyforest.sources.stopping import frames_until_stopped
from bodyforest_protocol import Frame, InputError, Result


@dataclass(frozen=True)
class Take:
    frames: Iterator[Frame]
    outputs: list[Write]

    def write(self, frame: Frame, result: Result) -> None:
        for write in self.outputs:
            write(frame, result)


@contextmanager
def open_take(
    source: Source, source_path: Path, files: Sequence[Path], maps: Path | None, camera_to_world: ArrayLike | None
) -> Iterator[Take]:
    """Start the source and open the outputs. From a camera, each output is finished however the block ends."""
    places = [file.parent.resolve() / file.name for file in files]
    for file, place in zip(files, places, strict=True):
        if places.count(place) > 1:
            raise InputError(f"{file} is given twice as an output")
        if not source.live:
            _spare_the_source(source_path, file)
    with frames_until_stopped(source, *files, *filter(None, [maps])) as frames, ExitStack() as stack:
        openers = [open_output(file, source.fps, camera_to_world, live=source.live) for file in files]
        if maps:  # first, since the files may lie in this new folder
            openers.insert(0, open_maps(maps, live=source.live))
        own_stacks = [stack.enter_context(ExitStack()) for _ in openers]
        yield Take(frames, [own.enter_context(opener) for own, opener in zip(own_stacks, openers, strict=True)])
        for own in own_stacks:
            stack.callback(own.close)  # which hears of no other's error, so one that cannot be finished loses no other


def _spare_the_source(source: Path, output: Path) -> None:
    """Refuse an output that would change the source, or replace a file of its folder that we did not write."""
    output_at = output.parent.resolve() / output.name  # `new/../a.csv` does not exist until `new` does
    if source.is_file() and output_at.exists() and output_at.samefile(source):
        raise InputError(f"{output} is the source; choose another name for the output")
    if source.is_dir() and belongs_to_clip(output_at, source):
        raise InputError(f"{output} would be read as a part of the source; choose another name for the output")
    if output_at.is_file() and _lies_with(source, output) and not is_our_output(output_at):
        raise InputError(f"{output} lies with the source, and bodyforest did not write it; choose another name")


def _lies_with(source: Path, output: Path) -> bool:
    """Whether `output` is beside a source that is a file, or anywhere in one that is a folder, links included."""
    folder = output.parent.resolve()
    if source.is_dir():
        spelled = Path(os.path.normpath(output.absolute()))
        return any(above.is_dir() and above.samefile(source) for above in (folder, *folder.parents, *spelled.parents))
    return source.is_file() and any(folder.samefile(one.parent) for one in (source, source.resolve()))
