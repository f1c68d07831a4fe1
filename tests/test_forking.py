"""The suite's own environment: see conftest.py."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import grpc


def test_children_forked_beside_a_live_server_reach_their_program():
    server = grpc.server(ThreadPoolExecutor(1))
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
            grpc.channel_ready_future(channel).result(30)
            # As in Ray, preexec_fn makes Python call fork, and so the handlers, instead of vfork.
            codes = {subprocess.call(["true"], preexec_fn=lambda: time.sleep(0.0003)) for _ in range(100)}
    finally:
        server.stop(0).wait()
    assert codes == {0}
