"""Training images in memory-mapped files, so that their number is bound by the disk and not by memory."""

import hashlib
import math
import shutil
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from bodyforest_kernels.arrays import F32, U16
from bodyforest_kernels.grid import CELL_PX
from bodyforest_protocol import UnavailableError
from bodyforest_training.scenes import MAX_PEOPLE, Example, Scenes
from bodyforest_training.synthesis import UNLABELLED, generate

#: Images are made, checkpointed and handed to threads or machines in blocks of this many.
BLOCK_IMAGES = 128


class Planes(NamedTuple):
    """Each has a row for every image."""

    work: U16  # (images, height, width)
    labels: U16  # (images, rows, columns) of cells: person << 8 | part, with people counted from 1
    slopes: F32  # (images, columns + rows): x / z of each column of cells, then y / z of each row
    joints_m: F32  # (images, MAX_PEOPLE, joints, 3), NaN where unknown


def digest(*things: object) -> str:
    """A name for whatever these arrays and plain values decide."""
    hashed = hashlib.sha256()
    for thing in things:
        hashed.update(thing.tobytes() if isinstance(thing, np.ndarray) else repr(thing).encode())
    return hashed.hexdigest()[:16]


def _rows(example: Example) -> Planes:
    joints_m = np.zeros((MAX_PEOPLE, *example.joints_m.shape[1:]), np.float32)
    joints_m[: len(example.joints_m)] = example.joints_m
    parts, people = example.parts[::CELL_PX, ::CELL_PX], example.people[::CELL_PX, ::CELL_PX].astype(np.uint16)
    is_kept = (parts > 0) & ((people > 0) | (parts == UNLABELLED) | (not joints_m.size))
    labels = ((people << 8 | parts) * is_kept).astype(np.uint16)
    slopes = np.concatenate([example.slopes_x[::CELL_PX], example.slopes_y[::CELL_PX]], dtype=np.float32)
    return Planes(example.work, labels, slopes, joints_m)


@dataclass(frozen=True)
class Store:
    """Image i has the same place in the files whatever the count, so runs with fewer images share them.

    A machine of a cluster fills only its own blocks, and the rest of its files stay sparse.
    """

    folder: Path
    count: int
    layout: tuple[tuple[str, tuple[int, ...]], ...]  # the type and shape of a row of each plane

    @classmethod
    def of(cls, scenes: Scenes, count: int, cache: Path) -> Store:
        """Named by the first few images too, so that a changed synthesiser never finds an older one's."""
        first = [_rows(scenes.example(index)) for index in range(4)]
        name = digest(scenes.identity, *(row for rows in first for row in rows))
        return cls(cache / f"images-{name}", count, tuple((row.dtype.str, row.shape) for row in first[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder, self.count, self.layout)  # without the mapped planes

    @property
    def blocks(self) -> list[range]:
        return [range(first, min(first + BLOCK_IMAGES, self.count)) for first in range(0, self.count, BLOCK_IMAGES)]

    @cached_property
    def planes(self) -> Planes:
        def mapped(name: str, kind: str, row: tuple[int, ...]) -> Any:
            shape = self.count, *row
            if not math.prod(shape):  # an empty file cannot be mapped
                return np.frombuffer(b"", kind).reshape(shape)
            return np.asarray(np.memmap(self.folder / name, kind, "r", shape=shape))

        return Planes(*(mapped(name, *row) for name, row in zip(Planes._fields, self.layout, strict=True)))

    def block_path(self, subject: str, block: range) -> Path:
        return self.folder / subject / f"{block.start}-{block.stop}.npy"

    def fill(self, scenes: Scenes, blocks: Sequence[range], workers: int) -> None:
        """Make those of the blocks that are missing. Workers write to the files themselves, so no image is piped."""
        missing = [block for block in blocks if not self.block_path("made", block).exists()]
        (self.folder / "made").mkdir(parents=True, exist_ok=True)
        row_bytes = [np.dtype(kind).itemsize * math.prod(shape) for kind, shape in self.layout]
        needed, free = sum(row_bytes) * sum(map(len, missing)), shutil.disk_usage(self.folder).free
        if needed > free:
            raise UnavailableError(f"the images need {needed / 1e9:.1f} GB, but {self.folder} has {free / 1e9:.1f}")
        for name, size in zip(Planes._fields, row_bytes, strict=True):
            with (self.folder / name).open("ab") as file:
                file.truncate(max(file.tell(), size * self.count))
        made = generate(_Maker(self, scenes), chain(*missing), workers if missing else 1)
        with closing(cast(Generator[None], made)):
            for block in missing:
                list(islice(made, len(block)))
                self.block_path("made", block).touch()


class _Maker(NamedTuple):
    """Stands for the synthesiser in `generate`: it writes each scene, and returns nothing."""

    store: Store
    scenes: Scenes

    def prepare(self) -> None:
        """Nothing: `Store.of` has made scenes already."""

    def scene(self, index: int) -> None:
        for name, row in _rows(self.scenes.example(index))._asdict().items():
            with (self.store.folder / name).open("r+b", buffering=0) as file:
                file.seek(index * row.nbytes)
                if file.write(row.tobytes()) != row.nbytes:
                    raise UnavailableError(f"the disk of {self.store.folder} is full")
