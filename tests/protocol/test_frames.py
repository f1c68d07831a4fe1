import numpy as np
import pytest

from bodyforest_protocol import Camera, Frame, InputError

CAMERA = Camera(3, 2, 100, 100, 1, 1)


def test_floats_are_metres_with_rep_118s_missing_readings():
    frame = Frame(np.array([[1.2344, np.nan, np.inf], [-np.inf, -1, 70]]), CAMERA)
    assert frame.depth.dtype == np.uint16 and frame.depth.tolist() == [[1234, 0, 0], [0, 0, 0]]
    assert not Frame(np.full((2, 3), np.nan), CAMERA).depth.any()


def test_millimetres_held_as_floats_are_refused_and_not_read_as_an_empty_frame():
    with pytest.raises(InputError, match="must be in metres, but the nearest reading is 1500"):
        Frame(np.array([[0, 1500, 2000]] * 2, np.float32), CAMERA)


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ((2049, 2, 100, 100, 1, 1), "width"),
        ((640, 480, 0.6, 0.6, 320, 240), "focal length in pixels"),
        ((640, 480, float("nan"), 500, 320, 240), "finite"),
        ((640, 480, 500, 500, 900, 240), "outside the image"),
    ],
)
def test_an_impossible_camera_is_named(numbers, message):
    with pytest.raises(InputError, match=message):
        Camera(*numbers)
