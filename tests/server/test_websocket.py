"""The WebSocket of results, as docs/web.md describes it."""

import asyncio
import json
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count

import aiohttp
import cv2
import numpy as np
import pytest
from support.serving import CAMERA, PluggableCamera, frame, local_results, serving
from support.web import results_edited, with_an_event
from support.worlds import pose_at

from bodyforest import Camera
from bodyforest_protocol.cursors import Cursors
from bodyforest_protocol.records import result_to_record
from bodyforest_server.rigs import ServedRig
from bodyforest_server.server import ServedSource

ALL_MAPS = ["depth", "parts", "person_map", "silhouettes"]
FISHEYE = Camera(161, 121, 100.0, 100.0, 80.0, 60.0, "fisheye", (0, 0, 0, 0))
TURNED = PluggableCamera()


@pytest.fixture(scope="module")
def server():
    sources = {
        "plain": ServedSource(PluggableCamera(), {"camera_to_world": pose_at()}),
        "turned": ServedSource(TURNED, {"rotation": 90, "mirror": True, "camera_to_world": pose_at(0.05)}),
        "fisheye": ServedSource(PluggableCamera(FISHEYE), {"camera_to_world": pose_at(0, 0.05)}),
    }
    numbers = {}

    def numbered(result):
        number = next(numbers.setdefault(result.stream_id, count()))
        return replace(with_an_event(replace(result, frame_number=number)), frame_number=result.frame_number)

    for served in sources.values():
        served.source.fps = 30.0
    with results_edited(numbered), serving(sources=sources, rig=ServedRig("rig"), max_subscribers=3) as running:
        yield running


@asynccontextmanager
async def connected(server, request):
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{server.http_url}/results") as socket:
        await socket.send_str(request if isinstance(request, str) else json.dumps(request))
        yield socket


async def take(socket, kind="result"):
    """The next message of this type, with its maps as arrays under "data"."""
    async for message in socket:
        if isinstance(message.data, bytes):
            data = message.data
        elif (record := message.json())["type"] == kind:
            maps = record.get("maps", {})
            for one in (*filter(None, map(maps.get, ALL_MAPS[:3])), *maps.get("silhouettes", {}).values()):
                dtype = "<u2" if one is maps.get("depth") else "u1"
                one["data"] = np.ndarray((one["height"], one["width"]), dtype, data, one["offset"])
            return record
    raise ConnectionError


def first(server, kind="result", **request):
    async def ask():
        async with connected(server, request) as socket:
            return await take(socket, kind)

    return asyncio.run(ask())


def whole(maps, person_id):
    box, image = maps["silhouettes"][str(person_id)], np.zeros((maps["camera"]["height"], maps["camera"]["width"]))
    image[box["top"] :, box["left"] :][: box["height"], : box["width"]] = box["data"]
    return image


def test_a_result_is_that_of_json_lines_with_cursors_and_no_maps(server):
    info, got = first(server, "info", source="plain"), first(server, source="plain")
    expected = with_an_event(local_results([frame()], camera_to_world=pose_at())[0])
    assert (info["source"]["name"], info["model"]["name"]) == ("plain", "forest")
    assert got.keys() - result_to_record(expected).keys() == {"type", "cursors", "inference_ms", "latency_ms"}
    assert list(got["people"][0]["joints"]) == info["model"]["joints"]
    assert got["people"][0]["joints"]["head"]["position"] == pytest.approx(expected.people[0].positions[3], abs=0.02)
    assert got["cursors"] == [pytest.approx(vars(one), abs=0.02) for one in Cursors().update(expected)]


@pytest.mark.parametrize("source", ["turned", "rig"])
def test_maps_are_as_given_or_upright(server, source):
    request = {"source": source, "maps": ALL_MAPS, "camera": "turned" if source == "rig" else ""}
    given, upright = (first(server, **request, upright=upright)["maps"] for upright in (False, True))
    np.testing.assert_array_equal(given["depth"]["data"], frame().depth)
    np.testing.assert_array_equal(given["parts"]["data"] > 0, frame().depth == 2000)
    np.testing.assert_array_equal(whole(given, 1), (frame().depth == 2000) * 255)
    for name in ALL_MAPS[:3]:
        np.testing.assert_array_equal(upright[name]["data"], np.rot90(given[name]["data"][:, ::-1], -1))
    np.testing.assert_array_equal(whole(upright, 1), np.rot90(whole(given, 1)[:, ::-1], -1))
    assert (Camera(**given["camera"]), upright["camera"]["width"]) == (CAMERA, CAMERA.height)


def test_upright_maps_are_a_pinholes(server):
    maps = first(server, source="fisheye", maps=["silhouettes", "depth"], upright=True)["maps"]
    pinhole = Camera(**maps["camera"])
    rays = pinhole.slopes(np.argwhere(whole(maps, 1))[:, ::-1])
    matrix = np.array([[100, 0, 80], [0, 100, 60], [0, 0, 1]], float)
    columns, rows = cv2.fisheye.distortPoints(rays[None], matrix, np.zeros(4))[0].round().astype(int).T
    assert pinhole.is_pinhole and "parts" not in maps
    assert (frame(0, FISHEYE).depth[rows, columns] == 2000).mean() > 0.97


@pytest.mark.parametrize("request_", [{"source": "plain"}, {"source": "rig", "camera": "fisheye", "maps": ["parts"]}])
def test_a_client_that_skips_frames_gets_every_event(server, request_):
    async def slowly():
        results = []
        async with connected(server, request_ | {"paced": True}) as socket:
            while sum(one["skipped_frames"] for one in results) < 10:
                results.append(await take(socket))
                await asyncio.sleep(0.15)
                await socket.send_str("next")
        return results

    results = asyncio.run(slowly())
    numbers = [event["number"] for one in results for event in one["events"]]
    assert numbers == list(range(numbers[0], numbers[-1] + 1)) and len(numbers) > len(results)


def test_a_lost_camera_is_named_and_awaited_on_the_same_socket(server):
    async def unplug():
        async with connected(server, {"source": "turned"}) as socket:
            await take(socket)
            TURNED.plugged = False
            while (problem := (await take(socket, "status"))["problem"]) is None:
                pass
            TURNED.plugged = True
            return problem, await take(socket)

    problem, result = asyncio.run(unplug())
    assert problem == "source turned is unavailable: the cable is out" and result["people"]


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        *((text, "must be a JSON object") for text in ("", "[]", "3", "[" * 4000)),
        ({"map": ["depth"]}, "has no 'map'; it may have token, source"),
        ({"maps": ["colour"]}, "'maps' is wrong: Input should be 'depth'"),
        ({"maps": True}, "'maps' is wrong"),
        ({"source": "other"}, "source must be one of rig, plain"),
        ({"model": "../forest"}, "model must be one of"),
        ({"source": "plain", "camera": "plain"}, "plain is no rig with a camera 'plain'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_request_is_named_and_ends_the_socket(server, request_, named, monkeypatch):
    monkeypatch.setattr("bodyforest_server.websocket._LAST_WORDS_S", 0)

    async def ask():
        async with connected(server, request_) as socket:
            return [message.json() async for message in socket], socket.close_code

    (message,), code = asyncio.run(ask())
    assert named in message["problem"] and code == 1008


def test_sockets_count_as_subscribers(server):
    async def crowd(room):
        async with connected(server, {"source": "plain", "paced": True}) as socket:
            message = await socket.receive_json()
            return await crowd(room + 1) if message["type"] == "info" else (room, message["problem"])

    assert asyncio.run(crowd(0)) == (3, "the server already has its 3 subscribers (--max-subscribers)")
