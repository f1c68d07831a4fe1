"""Where frames come from: the demo, clip folders, single images and RealSense cameras."""

from pathlib import Path

from bodyforest.sources.camera_file import Calibration, read_camera_file
from bodyforest.sources.clip_writer import write_clip
from bodyforest.sources.clips import open_clip, open_image
from bodyforest.sources.images import IMAGE_SUFFIXES
from bodyforest.sources.realsense import CameraInfo, LiveCamera, list_cameras
from bodyforest.sources.realsense_recordings import RECORDING_SUFFIXES, Recording
from bodyforest.sources.source import Source
from bodyforest_protocol import Camera, InputError

__all__ = ["DEMO_CLIP", "CameraInfo", "Source", "list_cameras", "open_source", "write_clip"]

DEMO_CLIP = Path(__file__).parent.parent / "demo_clip"


def open_source(source: str | Path, camera: Camera | str | Path | None = None) -> Source:
    """Open `demo`, `realsense`, `realsense:SERIAL`, a `.bag` or `.db3`, a clip folder, or a PNG, TIFF or `.npy` image.

    `camera`, a Camera or the path of a camera.json, is needed for an image, and replaces a clip's own.
    A Path is always a file or folder, even one named `demo`.
    """
    if source == "demo":
        return open_clip(DEMO_CLIP, camera, name="demo")
    if isinstance(source, str) and source.partition(":")[0] == "realsense":
        _refuse_camera(source, camera)
        return LiveCamera(source, None if source == "realsense" else source.partition(":")[2])
    path = Path(source)
    if source == "" or not path.exists():
        raise InputError(f"no such source: '{source}' (give demo, realsense, a clip folder, a recording or an image)")
    if path.is_dir():
        return open_clip(path, camera, name=str(source))
    if path.suffix.lower() in RECORDING_SUFFIXES:
        _refuse_camera(source, camera)
        return Recording(path)
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"{path}: not a clip folder, a .bag or .db3 recording, or a .png, .tiff or .npy depth image")
    if camera is None:
        raise InputError(f"{path}: a single image needs its camera; give a camera.json with --camera")
    return open_image(path, Calibration(camera) if isinstance(camera, Camera) else read_camera_file(Path(camera)))


def _refuse_camera(source: str | Path, camera: object) -> None:
    if camera is not None:
        raise InputError(f"{source} has its own intrinsics; leave out the camera")
