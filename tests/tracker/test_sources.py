import io
import json
import struct
import zlib
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
from PIL import Image

from bodyforest import Camera, Frame, InputError, open_source
from bodyforest.sources import write_clip
from bodyforest.sources.clips import belongs_to_clip

CAMERA = Camera(32, 24, 30.0, 31.0, 15.5, 11.5)
DEPTH = np.random.default_rng(0).integers(0, 65536, (24, 32)).astype(np.uint16)


def encoded(image, suffix=".png"):
    if suffix == ".npy":
        np.save(buffer := io.BytesIO(), image)
        return buffer.getvalue()
    return cv2.imencode(suffix, image)[1].tobytes()


def clip(folder, names=("0.png",), **settings):
    """Image n is filled with n + 1."""
    (folder / "depth").mkdir()
    (folder / "camera.json").write_text(json.dumps(asdict(CAMERA) | settings))
    for value, name in enumerate(names, 1):
        (folder / "depth" / name).write_bytes(encoded(np.full((24, 32), value, np.uint16)))
    return folder


def values(source):
    return [int(frame.depth[0, 0]) for frame in source]


def png(width, height, data, notes=()):
    header = struct.pack(">IIBBBBB", width, height, 16, 0, 0, 0, 0)
    chunks = [(b"IHDR", header), *notes, (b"IDAT", zlib.compress(data)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body)) for kind, body in chunks
    )


def test_the_demo_plays_the_same_twice():
    with open_source("demo") as demo:
        first, second = ([zlib.crc32(frame.depth) for frame in demo] for _ in range(2))
    assert first == second
    assert len(first) == demo.frame_count > 10
    assert (demo.name, demo.live) == ("demo", False)


@pytest.mark.parametrize(
    "names",
    [
        [f"{number}.png" for number in range(8, 30)],
        ["frame_9.PNG", "Frame_10.png", "frame_011.png"],
        ["1305.9.png", "1306.25.png", "1306.5.png"],
        ["take2_10.png", "take10_1.png"],
        [f"cam0.{number}.png" for number in range(12)],
        ["cam0.2.png", "cam0.10.png"],
        ["t1.05.png", "t1.10.png", "t1.2.png"],
    ],
)
def test_frames_come_in_numerical_order(tmp_path, names):
    clip(tmp_path, names)
    for stray in ("._9.png", "Thumbs.db"):
        (tmp_path / "depth" / stray).write_text("not an image")
    assert values(open_source(tmp_path)) == list(range(1, len(names) + 1))


def test_names_that_may_be_times_or_counts_get_a_word(tmp_path, caplog):
    assert values(open_source(clip(tmp_path, ["cam0.11.png", "cam0.2.png"]))) == [1, 2]
    assert ["cam0.11.png comes before cam0.2.png" in line for line in caplog.messages] == [True]


def test_a_plain_folder_of_images_opens_with_a_camera(tmp_path):
    folder = clip(tmp_path, ["depth_9.png", "depth_10.png", "ir_9.png", "ir_10.png"]) / "depth"
    with pytest.raises(InputError, match="--camera"):
        open_source(folder)
    for camera in (CAMERA, tmp_path / "camera.json"):
        assert [(frame.depth[0, 0], frame.timestamp) for frame in open_source(folder, camera)] == [(1, 0), (2, 1 / 30)]
    assert belongs_to_clip(folder / "out.png", folder) and not belongs_to_clip(tmp_path / "out.png", tmp_path)
    for number in (9, 10):
        (folder / f"depth_{number}.png").rename(folder / f"left_{number}.png")
    with pytest.raises(InputError, match=r"series ir_N\.png and left_N\.png"):
        open_source(folder, CAMERA)


def test_two_names_for_one_frame_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"01\.png and 1\.png"):
        open_source(clip(tmp_path, ["1.png", "01.png"]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_clip_as_windows_saves_it(tmp_path, encoding):
    clip(tmp_path, ["0.png", "1.png"])
    (tmp_path / "camera.json").unlink()
    (tmp_path / "depth").rename(tmp_path / "Depth")
    settings = asdict(CAMERA) | {"width": 32.0, "FPS": 10, "depthScale": 0.005, "note": "kitchen"}
    (tmp_path / "Camera.JSON").write_text(json.dumps(settings, indent=1), encoding, newline="\r\n")
    frames = list(open_source(tmp_path))
    assert [(frame.camera, frame.timestamp) for frame in frames] == [(CAMERA, 0), (CAMERA, 0.1)]
    assert values(frames) == [5, 10]


@pytest.mark.parametrize(("scale", "stored", "depth_mm"), [(0.0001, 12346, 1235), (0.002, 40000, 0)])
def test_depth_scale_rounds_and_never_wraps(tmp_path, scale, stored, depth_mm):
    clip(tmp_path, depth_scale=scale)
    (tmp_path / "depth/0.png").write_bytes(encoded(np.full((24, 32), stored, np.uint16)))
    assert values(open_source(tmp_path)) == [depth_mm]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fx": 0}, "fx must be positive"),
        ({"fx": 0.6}, "focal length in pixels"),
        ({"fy": float("nan")}, "fy must be a finite number"),
        ({"cx": "16"}, "cx must be a finite number"),
        ({"cx": 10**400}, "cx must be a finite number"),
        ({"width": 4096}, "width must be a whole number"),
        ({"width": 33}, "depth is 32x24 but the camera is 33x24"),
        ({"fps": 0}, "fps must be"),
        ({"depth_scale": 1000}, "depth_scale must be metres a unit"),
        ({"FX": 40}, "given twice"),
        ({"depth_units": 0.00025}, "'depth_units' is 0.00025, but .* units of 0.001 m"),
        ({"DepthMapFactor": 5000, "depth_scale": 0.001}, "'DepthMapFactor' is 5000"),
        ({"unit": "cm"}, "'unit' is 'cm'"),
        ({"lens": None, "distortion": [0.1, 0, 0, 0]}, "give its lens"),
    ],
)
def test_an_impossible_camera_is_refused(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        open_source(clip(tmp_path, **settings))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not valid JSON"), ("[" * 10**5, "not valid JSON"), ("[]", "JSON object"), ('{"fx": 1}', "lacks width")],
    ids=["empty", "deep", "list", "incomplete"],
)
def test_a_broken_camera_file_is_named(tmp_path, text, cause):
    (clip(tmp_path) / "camera.json").write_text(text)
    with pytest.raises(InputError, match=f"camera.json: .*{cause}"):
        open_source(tmp_path)


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(InputError, match="no such source"):
        open_source(tmp_path / "absent")
    with pytest.raises(InputError, match="no depth folder"):
        open_source(tmp_path)
    with pytest.raises(InputError, match=r"holds no \.png"):
        open_source(clip(tmp_path, []))
    (tmp_path / "depth/0.png").write_bytes(encoded(DEPTH))
    (tmp_path / "camera.json").unlink()
    with pytest.raises(InputError, match=r"no camera\.json"):
        open_source(tmp_path)
    with pytest.raises(InputError, match="needs its camera"):
        open_source(tmp_path / "depth/0.png")
    assert next(iter(open_source(tmp_path, CAMERA))).camera == CAMERA


@pytest.mark.parametrize(
    ("suffix", "image"),
    [
        (".png", DEPTH),
        (".tif", DEPTH),
        (".tiff", (DEPTH / 1000).astype(np.float32)),
        (".tiff", DEPTH / 1000),
        (".npy", DEPTH.astype(">u2")),
        (".npy", np.asfortranarray(DEPTH / 1000)),
        (".npy", DEPTH[..., None]),
    ],
)
def test_a_single_image_is_read_exactly(tmp_path, suffix, image):
    path = tmp_path / f"tiefe ü{suffix.upper()}"
    path.write_bytes(encoded(image, suffix))
    for camera in (CAMERA, clip(tmp_path) / "camera.json"):
        (frame,) = open_source(path, camera)
        np.testing.assert_array_equal(frame.depth, DEPTH)


@pytest.mark.parametrize(
    ("suffix", "image", "cause"),
    [
        *((suffix, DEPTH.astype(np.uint8), "8-bit") for suffix in (".png", ".tiff")),
        *((suffix, np.dstack([DEPTH.astype(np.uint8)] * 3), "colourised") for suffix in (".png", ".tiff")),
        *((suffix, np.zeros((2, 2049), np.uint16), "2049x2; the limit") for suffix in (".png", ".tiff", ".npy")),
        (".png", np.dstack([DEPTH] * 3), "colourised"),
        (".png", DEPTH.T, "depth is 24x32 but the camera is 32x24"),
        (".npy", DEPTH.astype(np.uint8), "not uint8"),
        (".npy", np.stack([DEPTH] * 2), "one channel"),
        (".npy", DEPTH.astype(object), "Python objects"),
        (".npy", np.full((24, 32), 1500.0), "must be in metres"),
    ],
)
def test_what_is_not_depth_is_refused(tmp_path, suffix, image, cause):
    path = tmp_path / f"image{suffix}"
    path.write_bytes(encoded(image, suffix))
    with pytest.raises(InputError, match=cause):
        open_source(path, CAMERA)


def test_a_huge_image_is_refused_by_its_header(tmp_path):
    (path := tmp_path / "huge.png").write_bytes(png(100_000, 100_000, b""))
    with pytest.raises(InputError, match="100000x100000; the limit is 2048x2048"):
        open_source(path, CAMERA)


@pytest.mark.parametrize(("kind", "rows"), [(0, 12), (5, 24)])
def test_a_png_with_wrong_rows_under_right_checksums_is_refused(tmp_path, kind, rows):
    (path := tmp_path / "a.png").write_bytes(png(32, 24, bytes([kind, *range(64)]) * rows))
    with pytest.raises(InputError, match="damaged"):
        open_source(path, CAMERA)


@pytest.mark.parametrize(
    "note",
    [
        (b"tRNS", b"\0\0"),
        (b"gAMA", struct.pack(">I", 45455)),
        (b"sBIT", b"\x0c"),
        (b"iCCP", b"a\0\0" + zlib.compress(b"x")),
    ],
    ids=lambda note: note[0].decode(),
)
def test_an_editors_notes_in_a_png_change_no_depth_and_draw_no_complaint(tmp_path, note, caplog):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in DEPTH)
    (path := tmp_path / "a.png").write_bytes(png(32, 24, rows, [note]))
    np.testing.assert_array_equal(next(iter(open_source(path, CAMERA))).depth, DEPTH)
    assert not caplog.messages


def test_a_tiff_of_several_frames_is_refused(tmp_path):
    Image.fromarray(DEPTH).save(path := tmp_path / "stack.tif", save_all=True, append_images=[Image.fromarray(DEPTH)])
    with pytest.raises(InputError, match="several pages"):
        open_source(path, CAMERA)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".png", ".tiff", ".npy"])
def test_damage_gives_one_line_and_no_chatter(tmp_path, capfd, suffix):
    rng, whole, path = np.random.default_rng(1), encoded(DEPTH, suffix), tmp_path / f"image{suffix}"
    places = [*range(130), *range(len(whole) - 170, len(whole) - 12), *rng.integers(len(whole), size=50)]
    cut = [whole[:place] for place in places[::4]]
    altered = [whole[:place] + bytes([whole[place] ^ rng.integers(1, 256)]) + whole[place + 1 :] for place in places]
    refusals = []
    for content in cut + altered:
        path.write_bytes(content)
        try:
            (frame,) = open_source(path, CAMERA)
        except InputError as error:
            refusals.append(str(error))
        else:
            assert suffix != ".png" or (frame.depth == DEPTH).all()  # only PNG has checksums
    assert len(refusals) >= len(cut)
    assert all(line.startswith(str(path)) and "\n" not in line for line in refusals)
    assert capfd.readouterr() == ("", "")


def test_a_bad_frame_is_reported_in_its_turn(tmp_path):
    clip(tmp_path, [f"{number}.png" for number in range(5)])
    (tmp_path / "depth/3.png").write_bytes(b"")
    frames = iter(open_source(tmp_path))
    assert values(next(frames) for _ in range(3)) == [1, 2, 3]
    with pytest.raises(InputError, match=r"3\.png: damaged"):
        next(frames)


@pytest.mark.parametrize("exists", [False, True])
def test_a_written_clip_reads_back_exactly_and_can_be_trimmed(tmp_path, exists):
    folder = tmp_path if exists else tmp_path / "new" / "clip"
    times = [1.8e9 + step for step in (0, 0.0333333, 0.1, 0.1333)]
    assert write_clip(folder, (Frame(DEPTH + n, CAMERA, time) for n, time in enumerate(times)), fps=15) == 4
    assert sorted(path.name for path in folder.iterdir()) == ["camera.json", "depth", "timestamps.csv"]
    np.testing.assert_array_equal(cv2.imread(str(folder / "depth/000002.png"), cv2.IMREAD_UNCHANGED), DEPTH + 2)
    (folder / "depth/000001.png").unlink()
    source = open_source(folder)
    assert source.fps == 15
    assert [(frame.timestamp, frame.camera) for frame in source] == [(times[n], CAMERA) for n in (0, 2, 3)]


def test_a_clip_is_written_whole_or_not_at_all(tmp_path):
    other = Camera(32, 24, 40.0, 40.0, 15.5, 11.5)
    with pytest.raises(InputError, match="camera changed at frame 1"):
        write_clip(tmp_path / "clip", [Frame(DEPTH, CAMERA), Frame(DEPTH, other)])
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="already exists"):
        write_clip(clip(tmp_path), [Frame(DEPTH, CAMERA)])


def test_a_clip_is_written_only_at_a_rate_that_reads_back(tmp_path):
    for fps in (0, float("nan")):
        with pytest.raises(InputError, match="fps must be"):
            write_clip(tmp_path / "clip", [Frame(DEPTH, CAMERA)], fps)
    write_clip(tmp_path / "clip", [Frame(DEPTH, CAMERA)], np.float32(12.5))
    assert open_source(tmp_path / "clip").fps == 12.5


def test_two_takes_into_one_folder_are_both_kept(tmp_path):
    def slower():
        yield Frame(DEPTH, CAMERA)
        write_clip(tmp_path / "take", [Frame(DEPTH, CAMERA)] * 2)

    with pytest.raises(InputError, match=r"files are in .*\.take\."):
        write_clip(tmp_path / "take", slower())
    assert [open_source(folder).frame_count for folder in sorted(tmp_path.iterdir())] == [1, 2]


def test_timestamps_give_the_rate_and_must_cover_the_clip(tmp_path):
    table = clip(tmp_path, ["0.png", "1.png"]) / "timestamps.csv"
    table.write_bytes(b"\xef\xbb\xbfFile, Timestamp\r\n1.png,5.1\r\n\r\n0.png, 5\r\n,\r\n")
    assert open_source(tmp_path).fps == 10
    for rows, cause in [("0.png,1", "no time for '1.png'"), ("0.png,nan", "finite"), ("0.png,1,5", "have 2 cells")]:
        table.write_text(f"file,timestamp\n{rows}\n")
        with pytest.raises(InputError, match=cause):
            open_source(tmp_path)


@pytest.mark.parametrize(
    "unknown", [{"note": "kitchen"}, {"k1": 0.1}, {"depth_units": 0.001}, {"depth_factor": 1000}, {"unit": "mm"}]
)
def test_an_unknown_key_that_contradicts_nothing_is_named_once(tmp_path, caplog, unknown):
    assert values(open_source(clip(tmp_path, **unknown))) == [1]
    assert [f"passing over {next(iter(unknown))!r}" in line for line in caplog.messages] == [True]


def test_a_clip_keeps_its_lens(tmp_path, caplog):
    camera = replace(CAMERA, lens="fisheye", distortion=(0.01, 0, 0, 0))
    write_clip(tmp_path / "clip", [Frame(DEPTH, camera)])
    assert [frame.camera for frame in open_source(tmp_path / "clip")] == [camera]
    assert not caplog.messages


def timed_clip(folder, header, row, times, **settings):
    clip(folder, [f"{number}.png" for number in range(len(times))], **settings)
    rows = [row.format(file=f"{number}.png", time=time) for number, time in enumerate(times)]
    (folder / "timestamps.csv").write_text("\n".join([header, *rows]))
    return open_source(folder)


@pytest.mark.parametrize(
    ("header", "row", "unit"),
    [
        ("timestamp,file", "{time},{file}", 1),
        ("file;timestamp", "{file};{time}", 1),
        ("file\ttimestamp", "{file}\t{time}", 1),
        (",file,exposure,timestamp,time_ms", "7,{file},0.2,{time},5", 1),
        ("Image,Time (ms)", "depth/{file},{time}", 1e3),
        ("file,timestamp_us", "C:\\take\\{file},{time}", 1e6),
        ("#timestamp [ns],filename", "{time},{file}", 1e9),
    ],
)
def test_timestamps_are_found_by_their_columns_names(tmp_path, caplog, header, row, unit):
    source = timed_clip(tmp_path, header, row, [5 * unit, 5.5 * unit])
    assert ([frame.timestamp for frame in source], source.fps, caplog.messages) == ([5, 5.5], 2, [])


@pytest.mark.parametrize("fps", [None, 30])
@pytest.mark.parametrize("start_s", [0, 1.8e9])
@pytest.mark.parametrize(("name", "unit"), [("ms", 1e3), ("us", 1e6), ("ns", 1e9)])
def test_times_in_another_unit_are_read_in_it_with_a_word(tmp_path, caplog, name, unit, start_s, fps):
    seconds = start_s + np.delete(np.arange(14), 5) / 30
    source = timed_clip(tmp_path, "file,timestamp", "{file},{time}", [round(s * unit) for s in seconds], fps=fps)
    np.testing.assert_allclose([frame.timestamp for frame in source], seconds, atol=0.001, rtol=0)
    assert source.fps == pytest.approx(30, rel=0.01)
    assert [f"read as {name}" in line for line in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("header", "times", "stated", "fps", "said"),
    [
        ("timestamp", np.arange(4) / 60, 30, 60, True),
        ("timestamp", np.arange(4) / 15, 30, 30, False),  # every other frame was dropped
        ("timestamp", np.zeros(4), 30, 30, False),
        ("timestamp", np.arange(4) * 30, 1 / 30, 1 / 30, False),
        ("timestamp", np.arange(4) * 30 + 1.8e9, 30, 30, True),
        ("timestamp_s", np.arange(4) * 40, None, 0.025, False),
    ],
)
def test_seconds_are_kept_and_outrank_the_stated_rate(tmp_path, caplog, header, times, stated, fps, said):
    source = timed_clip(tmp_path, f"file,{header}", "{file},{time}", times, fps=stated)
    assert ([frame.timestamp for frame in source], source.fps) == (times.tolist(), fps)
    assert ["going by the timestamps" in line for line in caplog.messages] == [True] * said


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("frame,timestamp", "one column file"),
        ("file,time_ms,time_ns", "one column timestamp"),
        ("file,time", "the unit"),
    ],
)
def test_timestamps_that_cannot_be_understood_are_refused(tmp_path, header, cause):
    with pytest.raises(InputError, match=cause):
        timed_clip(tmp_path, header, "{file},{time}", [0, 1e12])
