"""What is special to a survey on the GPU: windows that go together, long lists to paint, and maps that are lent."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.cuda_emulator import DEVICE_TYPES
from support.models import random_frame, random_look, sure_of_itself

from bodyforest_kernels.cuda.device import Copy
from bodyforest_kernels.cuda.window import MAX_LISTED
from bodyforest_kernels.structures.decoder import MAX_CANDIDATES
from bodyforest_kernels.window import Window
from bodyforest_models.backends.cuda import CudaBackend
from bodyforest_models.backends.cuda_windows import MAX_LENT_MAPS

pytestmark = pytest.mark.parametrize("device_type", DEVICE_TYPES)
FRAME, LOOK = random_frame(203, 151, seed=7), sure_of_itself(random_look())
WINDOWS = [Window((0.9, -0.2, 7.0), (0.1, -0.5, 0)), Window((-0.3, 0.1, 5.5), (-0.3, -0.2, 0.1))]


def painted(backend, windows):
    survey = backend.survey(FRAME)
    survey.paint(survey.sight(windows))
    return survey.detections()


@pytest.mark.parametrize("min_reach", [None, 0.02], ids=["crisp", "soft"])
def test_windows_together_give_the_bits_of_each_alone(device_type, min_reach):
    look = replace(LOOK, head=replace(LOOK.head, min_reach=min_reach))
    survey = CudaBackend(look, device_type()).survey(FRAME)
    for window, together in zip(WINDOWS, survey.sight(WINDOWS), strict=True):
        (alone,) = survey.sight([window])
        np.testing.assert_equal(together._replace(cells=None), alone._replace(cells=None))


def test_a_long_list_is_painted_up_to_the_limit(device_type):
    backend = CudaBackend(LOOK, device_type())
    want, survey = painted(backend, WINDOWS), backend.survey(FRAME)
    (blank,), (first, second) = survey.sight(WINDOWS[:1]), survey.sight(WINDOWS)
    shelf = backend.window_pipeline._shelves[0]
    backend.device.run([Copy(shelf, np.zeros(shelf.size, np.uint8))])  # One with no cells is nobody's copy.
    survey.paint([first] * MAX_LISTED + [second, first] + [blank] * MAX_CANDIDATES)
    got = survey.detections()
    assert len(got.confidences) == MAX_CANDIDATES and want.person_map.max() == 2
    np.testing.assert_equal((got.parts, got.person_map), (want.parts, want.person_map))


def test_maps_belong_to_the_caller_for_as_long_as_any_view_of_them_is_kept(device_type):
    backend, kept = CudaBackend(LOOK, device_type()), []
    for number in range(MAX_LENT_MAPS + 2):
        view = painted(backend, [WINDOWS[number % 2]]).parts[1:]
        kept.append((view, view.copy()))
    assert all(copy.any() and np.array_equal(view, copy) for view, copy in kept)
    place, want = kept[0][0].ctypes.data, kept[1][1]
    del kept[0]
    again = painted(backend, WINDOWS[1:]).parts[1:]
    assert again.ctypes.data == place and np.array_equal(again, want)


def test_a_frame_that_is_changed_in_place_is_read_again(device_type):
    backend, frame = CudaBackend(LOOK, device_type()), replace(FRAME, depth=FRAME.depth.copy())
    assert backend.survey(frame).sight(WINDOWS[:1])[0]
    frame.depth[:] = 0
    assert backend.survey(frame).sight(WINDOWS[:1]) == [None]


def test_back_ends_that_open_and_work_at_once_leave_each_other_alone(device_type):
    want, threads = painted(CudaBackend(LOOK, device_type()), WINDOWS), 2 if device_type().name == "emulator" else 32
    with ThreadPoolExecutor(threads) as pool:
        for got in pool.map(lambda _: painted(CudaBackend(LOOK, device_type()), WINDOWS), range(threads)):
            np.testing.assert_equal(vars(got), vars(want))
