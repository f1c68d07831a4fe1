"""The quicker encodings carry what the plain ones do."""

from itertools import groupby

import numpy as np
import pytest

from bodyforest_protocol import Camera, Frame, Result
from bodyforest_protocol.messages import encode_with_frame, read_result, write_frame, write_result
from bodyforest_protocol.v1 import bodyforest_pb2 as pb


def camera_of(width, height):
    return Camera(width, height, 2.0 * width, 2.0 * height, width / 2, height / 2)


@pytest.mark.parametrize("kind", [pb.TrackRequest, pb.TrackFrameRequest])
@pytest.mark.parametrize(("width", "height"), [(1, 1), (63, 1), (8, 8), (128, 64), (848, 480), (2048, 2048)])
def test_a_request_with_its_depth_joined_on_is_protobufs_own(kind, width, height):
    depth = np.random.default_rng(0).integers(0, 65536, (height, width), np.uint16)
    frame = Frame(depth, camera_of(width, height), 1.5, np.eye(4))
    write_frame(frame, (expected := kind(maps=True)).frame)
    assert kind.FromString(encode_with_frame(kind(maps=True), frame)) == expected


@pytest.mark.parametrize("run_px", [1, 7, 50, 5000])
def test_maps_come_back_whole_and_as_runs_only_where_that_is_shorter(run_px):
    parts, people = np.random.default_rng(0).integers(0, 256, (2, 1200), np.uint8).repeat(run_px, 1)[:, :1200]
    result = Result((), parts.reshape(30, 40), people.reshape(30, 40), camera_of(40, 30), 0.0, 0, "a")
    write_result(result, plain := pb.Result(), maps=True)
    write_result(result, compact := pb.Result(), maps=True, accepts_runs=True)
    for message in (plain, compact):
        back = read_result(message)
        np.testing.assert_array_equal([back.parts, back.person_map], [result.parts, result.person_map])
        assert back.parts.flags.writeable
    assert not plain.HasField("part_runs")
    if run_px == 1:
        assert compact == plain
    else:
        runs = zip(compact.part_runs.values, np.frombuffer(compact.part_runs.lengths, "<u4"), strict=True)
        assert list(runs) == [(value, len(list(run))) for value, run in groupby(parts)]
        assert compact.ByteSize() < plain.ByteSize()
