from array import array
from collections import deque
from dataclasses import dataclass, fields
from fractions import Fraction

import numpy as np
import pytest

import bodyforest
from bodyforest import InputError
from bodyforest.tracking.settings import check_settings
from bodyforest.validation import from_table
from bodyforest_protocol.settings import SETTINGS, settings_from_message, settings_to_message
from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_server.commands.options import TrackerOptions


def test_every_public_name_comes_from_the_one_package():
    assert all(hasattr(bodyforest, name) for name in bodyforest.__all__)
    assert not hasattr(bodyforest, "no_such_name")


def test_each_setting_has_its_field_in_the_message_and_its_option():
    assert set(pb.Settings.DESCRIPTOR.fields_by_name) >= SETTINGS.keys()
    assert {field.name for field in fields(TrackerOptions)} == {
        "model",
        "backend",
        "threads",
        "gestures_model",
        *SETTINGS,
    }
    assert TrackerOptions().settings() == {}


def test_settings_mean_the_same_from_python_a_message_and_the_command_line():
    pose, zone = (1, 2, 3, 0, 0, 1, 0), np.array([0, 0, 0, 1, 2, np.inf], np.float32)
    given = {"smoothing": np.float32(0), "rotation": 90.0, "mirror": np.True_, "max_people": np.int8(3), "hands": True}
    typed = TrackerOptions(**given, camera_to_world="1,2,3,0,0,1,0", zone="0,0,0,1,2,inf").settings()
    given |= {"camera_to_world": pose, "zone": zone}
    matrix = [[-1, 0, 0, 1], [0, -1, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]
    for settings in (given, typed, settings_from_message(settings_to_message("", given))):
        np.testing.assert_equal(
            check_settings(settings), given | {"camera_to_world": matrix, "zone": zone.reshape(2, 3)}
        )


@pytest.mark.parametrize("half", [Fraction(1, 2), np.longdouble(0.5), np.float16(0.5)])
@pytest.mark.parametrize("zone", [range(6), array("d", range(6)), deque(range(6)), np.arange(6, dtype=np.longdouble)])
def test_any_kind_of_number_or_sequence_will_do(half, zone):
    checked = check_settings({"smoothing": half, "zone": zone})
    np.testing.assert_equal(checked, {"smoothing": 0.5, "zone": [[0, 1, 2], [3, 4, 5]]})


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("value", ["1", -1, 1e9, float("nan"), [1], object(), b"\xff", 1j, {1: 2}], ids=lambda _: "")
def test_a_wrong_setting_gets_one_line_that_names_it(name, value):
    with pytest.raises(InputError, match=rf"\A.*{name}.*\Z"):
        check_settings({name: value})


@dataclass
class Inner:
    sides: tuple[int, int]


@dataclass
class Outer:
    inner: tuple[Inner, ...] = ()
    rate: float = 0.5


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"rate": True}, r"top.rate must be of type float, not True"),
        ({"rat": 1}, r"unknown key top.rat; the keys are inner, rate"),
        ({"inner": [{}]}, r"the key top.inner\[0\].sides is missing"),
        ({"inner": [{"sides": [1, 2], "x": 1}]}, r"unknown key top.inner\[0\].x; the keys are sides$"),
        ({"inner": [{"sides": [1, 2.5]}]}, r"top.inner\[0\].sides\[1\] must be of type int, not 2.5"),
        ({"inner": [{"sides": [1, 2, 3]}]}, r"top.inner\[0\].sides is \[1, 2, 3\]: .* at most 2"),
        ({"inner": 3}, r"top.inner must be a list, not 3"),
        ({"inner": [3]}, r"top.inner\[0\] must be a table, not 3"),
        (3, r"top must be a table"),
    ],
)
def test_a_wrong_table_names_the_whole_path_of_its_key(table, message):
    assert from_table(Outer, {"inner": [{"sides": [1, 2]}], "rate": 1}) == Outer((Inner((1, 2)),), 1.0)
    with pytest.raises(InputError, match=message):
        from_table(Outer, table, "top")
