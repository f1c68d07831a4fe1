import asyncio
import os
import shutil
import socket
import subprocess
import sys
import threading
import zipfile
from unittest import mock

import grpc
import pytest
from support.serving import (
    ROOT,
    PluggableCamera,
    assert_same_result,
    dead_address,
    frame,
    frames,
    local_results,
    metric,
    server_process,
    serving,
    wait_until,
)

from bodyforest_client import AsyncClient, Camera, Client, InputError, ServerError, Tls
from bodyforest_client.connection import BaseClient
from bodyforest_server.access import Access
from bodyforest_server.server import ServedSource


@pytest.fixture(scope="module")
def server():
    with serving(sources={"one": ServedSource(PluggableCamera())}) as running:
        yield running


async def collect(results):
    return [result async for result in results]


def test_asyncio_gives_the_same(server):
    async def produce():
        for one in frames(5):
            yield one

    async def main():
        async with AsyncClient(str(server.address)) as client:
            plain, awaited = await asyncio.gather(collect(client.track(frames(5))), collect(client.track(produce())))
            for got, expected in zip(plain + awaited, local_results(frames(5)) * 2, strict=True):
                assert_same_result(got, expected)
            assert (await client.track_frame(frame(), maps=False)).people
            assert (await client.info()).sources[0].name == "one"
            assert (await anext(client.watch())).people
            with pytest.raises(InputError, match="rotation"):
                await client.track_frame(frame(), rotation=45)

    asyncio.run(main())


def test_asyncio_gives_the_reason_for_a_refusal_however_large_the_frame():
    async def main(address):
        for token, code in ((None, "UNAUTHENTICATED"), ("a", "RESOURCE_EXHAUSTED")) * 5:
            async with AsyncClient(address, token=token) as client:
                with pytest.raises(ServerError, match=code):
                    await client.track_frame(frame(0, Camera(2048, 2048, 1500, 1500, 1024, 1024)))

    with serving(access=Access(token="a"), max_message_bytes=1 << 20) as guarded:
        asyncio.run(main(str(guarded.address)))


def test_leaving_a_loop_early_frees_the_stream_and_takes_no_more_frames(server):
    source = iter(frames(10))
    with Client(str(server.address)) as client:
        for _ in zip(range(3), client.track(source), strict=False):
            pass
        wait_until(lambda: metric(server, "bodyforest_open") == 0)
    assert len(list(source)) == 7


def test_the_error_of_a_source_reaches_the_caller(server):
    def failing():
        yield frame()
        raise FileNotFoundError("frame 1")

    with Client(str(server.address)) as client:
        with pytest.raises(FileNotFoundError):
            list(client.track(failing()))
        with pytest.raises(InputError, match="must be a Frame"):
            list(client.track([frame().depth]))
        assert list(client.track([])) == []


def test_closing_ends_a_watch_in_another_thread(server):
    with Client(str(server.address)) as client, pytest.raises(ServerError):
        threading.Timer(0.2, client.close).start()
        list(client.watch(maps=False))


def test_no_server():
    async def ask(address):
        async with AsyncClient(address, connect_timeout_s=0.2) as client:
            await client.info()

    with dead_address() as address, Client(address, connect_timeout_s=0.2) as client:
        for call in (client.info, lambda: asyncio.run(ask(address))):
            with pytest.raises(ServerError, match=address) as caught:
                call()
            assert caught.value.code == grpc.StatusCode.UNAVAILABLE


def test_a_server_that_never_answers_is_given_up_on_in_time():
    with socket.create_server(("127.0.0.1", 0)) as silent, Client(f"127.0.0.1:{silent.getsockname()[1]}") as client:
        impatience = threading.Timer(15, client.close)  # gRPC by itself would wait for 20 s
        impatience.start()
        with pytest.raises(ServerError) as caught:
            client.info()
        impatience.cancel()
    assert caught.value.code == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_attempt_that_used_up_the_connect_timeout_is_the_last(asynchronous):
    async def ask(address):
        async with AsyncClient(address) as client:
            await client.info()

    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with (
            mock.patch.object(BaseClient, "_start", autospec=True, side_effect=BaseClient._start) as start,
            Client(address) as client,
            pytest.raises(ServerError),
        ):
            asyncio.run(ask(address)) if asynchronous else client.info()
    assert start.call_count == 1


@pytest.mark.parametrize("name", ["connect_timeout_s", "reconnect_timeout_s"])
@pytest.mark.parametrize("seconds", [None, -1, float("nan"), "2"])
def test_a_timeout_is_a_number_of_seconds(name, seconds):
    with pytest.raises(InputError, match=f"^{name} must"):
        Client(**{name: seconds})


def test_both_clients_survive_the_server_being_killed_and_restarted():
    loop = asyncio.new_event_loop()

    async def connect(address):
        return AsyncClient(address)

    def step(results):
        return loop.run_until_complete(anext(results)) if hasattr(results, "__anext__") else next(results)

    with server_process("--source", "demo") as first, Client(first.address) as blocking:
        awaiting = loop.run_until_complete(connect(first.address))
        streams = [client.track(frames(6)) for client in (blocking, awaiting)]
        watchers = [client.watch() for client in (blocking, awaiting)]
        results = [[step(stream) for _ in range(3)] for stream in streams]
        watched = [step(watcher) for watcher in watchers]
        first.kill()
        first.wait()
        waiting = threading.Thread(target=lambda: results[0].append(step(streams[0])))  # asks while nobody answers
        waiting.start()
        with server_process("--source", "demo", listen=first.address):
            waiting.join()
            results[0] += streams[0]
            results[1] += loop.run_until_complete(collect(streams[1]))
            assert all(step(one).stream_id != old.stream_id for one, old in zip(watchers, watched, strict=True))
        loop.run_until_complete(watchers[1].aclose())
        loop.run_until_complete(awaiting.close())
    loop.close()
    for got in results:
        assert [result.timestamp for result in got] == [one.timestamp for one in frames(6)]
        assert got[2].stream_id != got[3].stream_id


def test_a_token_leaves_the_machine_unencrypted_only_on_request(tmp_path):
    with mock.patch.object(Client, "_grpc") as channels:
        with pytest.raises(InputError, match="unencrypted"):
            Client("box.example:1", token="a")
        channels.insecure_channel.assert_not_called()
        Client("box.example:1", token="a", tls=False)
        channels.insecure_channel.assert_called_once()
        with pytest.raises(InputError, match="go together"):
            Client("box.example:1", tls=Tls(certificate=tmp_path / "a.pem"))


def test_the_client_distribution_works_alone(server, tmp_path):
    for folder in ("clients/python", "protos/bodyforest_protocol"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, tmp_path / "clients/python"]
    subprocess.run(build, check=True, capture_output=True)  # an sdist, and a wheel from that
    (wheel,) = tmp_path.glob("bodyforest_client-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.partition("/")[0] for name in names if ".dist-info" not in name} == {
        "bodyforest_client",
        "bodyforest_protocol",
    }
    assert not [name for name in names if name.endswith(".pyc")]
    code = f"""
import sys, bodyforest_client, bodyforest_protocol
assert ".whl" in bodyforest_client.__file__ and ".whl" in bodyforest_protocol.__file__
print(len(next(bodyforest_client.Client("{server.address}").watch()).people))
print({{"numba", "onnxruntime", "cv2", "scipy", "bodyforest"}} & set(sys.modules))
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(wheel)}, text=True
    )
    assert printed == "1\nset()\n"
