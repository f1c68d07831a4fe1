"""CPU time to read a clip's PNG frames, against general decoders: python benchmarks/decoding.py [CLIP]"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from bodyforest.sources import DEMO_CLIP
from bodyforest.sources.images import read_depth

DECODERS: dict[str, Callable[[Path], Any]] = {
    "bodyforest": read_depth,
    "OpenCV (libpng)": lambda path: cv2.imread(str(path), cv2.IMREAD_UNCHANGED),
    "Pillow": lambda path: np.asarray(Image.open(path)),
}


def main() -> None:
    files = sorted((Path(sys.argv[1]) if sys.argv[1:] else DEMO_CLIP).glob("depth/*.png"))
    for name, decode in DECODERS.items():
        assert all(np.array_equal(decode(path), read_depth(path)) for path in files)
        start = time.thread_time()
        for path in files * 5:
            decode(path)
        print(f"{name:16} {(time.thread_time() - start) / (5 * len(files)) * 1000:.2f} ms a frame")


if __name__ == "__main__":
    main()
