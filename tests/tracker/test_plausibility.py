"""Input that is very likely wrong is named once, wherever the results go."""

import asyncio
import re
from dataclasses import replace

import numpy as np
import pytest
from support.puppets import PuppetTracker, standing
from support.serving import PluggableCamera, serving

from bodyforest import Camera, open_source
from bodyforest.plausibility import each_fault_logged_once
from bodyforest_client import AsyncClient, Client
from bodyforest_protocol.records import result_to_record
from bodyforest_server.server import ServedSource

FRAME = next(iter(open_source("demo")))
HALVED = replace(FRAME.camera, **{name: getattr(FRAME.camera, name) / 2 for name in ("fx", "fy", "cx", "cy")})


def in_unit(unit_mm):
    return np.where(FRAME.depth / unit_mm < 65535, FRAME.depth / unit_mm, 0).round().astype(np.uint16)


@pytest.mark.parametrize(
    ("depth", "camera", "cause"),
    [
        (in_unit(0.2), FRAME.camera, "TUM"),
        (in_unit(0.25), FRAME.camera, "L515"),
        (in_unit(10), FRAME.camera, "centimetres"),
        (FRAME.depth.byteswap(), FRAME.camera, "bytes in the wrong order"),
        (FRAME.depth, HALVED, "another resolution"),
    ],
    ids=["tum", "l515", "centimetres", "swapped", "halved"],
)
def test_a_fault_is_logged_once_and_is_in_every_result(caplog, depth, camera, cause):
    puppets = PuppetTracker()
    results = puppets.hold(1, depth=depth, camera=camera)
    puppets.tracker.reset()
    results += puppets.hold(1, depth=depth, camera=camera)
    assert [cause in line for line in caplog.messages] == [True]
    assert all(result_to_record(result)["warnings"] == caplog.messages for result in results)


@pytest.mark.parametrize(("size", "warned"), [(0.35, True), (0.6, False), (1.2, False), (1.45, True)])
def test_people_of_impossible_height(size, warned):
    result = PuppetTracker().hold(1, standing(size=size))[-1]
    heights_m = [float(re.search(r"(\S+) m tall", warning)[1]) for warning in result.warnings]
    assert heights_m == pytest.approx([1.7 * size] * warned, abs=0.02)


@pytest.mark.parametrize(("step", "warned"), [(1, False), (1000 / 90, True), (1e9 / 30, True)])
def test_timestamps_in_another_unit(step, warned):
    puppets = PuppetTracker()
    results = [puppets.show(timestamp=index * step + 600 * (index > 14)) for index in range(20)]  # with one pause
    assert ["not in seconds" in warning for warning in results[-1].warnings] == [True] * warned


def test_sound_input_gets_no_warning(caplog):
    puppets, far_wall = PuppetTracker(), np.full_like(FRAME.depth, 9000)
    results = [puppets.show(depth=frame.depth, camera=frame.camera) for frame in open_source("demo")]
    results += [PuppetTracker().show(standing(z=8), depth=far_wall, camera=FRAME.camera), PuppetTracker().show()]
    results.append(PuppetTracker().show(depth=np.ones((1, 1), np.uint16), camera=Camera(1, 1, 9, 9, 0, 0)))
    assert not caplog.messages and not any(result.warnings for result in results)


def test_a_warning_ends_when_later_frames_disprove_it():
    puppets = PuppetTracker()
    assert puppets.show(depth=np.full_like(FRAME.depth, 200), camera=FRAME.camera).warnings  # a hand over the lens
    assert not puppets.hold(1, depth=FRAME.depth, camera=FRAME.camera)[-1].warnings


def test_a_server_logs_a_fault_once_for_all_its_trackers(caplog):
    with each_fault_logged_once():
        results = [PuppetTracker().show(depth=in_unit(unit_mm), camera=FRAME.camera) for unit_mm in (0.2, 0.25)]
    assert all(result.warnings for result in results) and len(caplog.messages) == 1


def test_clients_and_late_subscribers_are_told_once(caplog):
    camera = Camera(160, 120, 50, 50, 40, 30)

    async def watch_late(address):
        async with AsyncClient(address) as client:
            async for result in client.watch():
                return result

    with (
        serving(sources={"one": ServedSource(PluggableCamera(camera))}) as server,
        Client(str(server.address)) as client,
    ):
        results = [*client.track([replace(FRAME, camera=HALVED)] * 2), next(watching := client.watch())]
        results.append(asyncio.run(watch_late(str(server.address))))
        watching.close()
    assert all("another resolution" in result.warnings[0] for result in results)
    told = [record.getMessage() for record in caplog.records if record.name == "bodyforest_client"]
    assert sum("another resolution" in line for line in told) == 2  # once by each client
