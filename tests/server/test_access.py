"""Safe defaults: addresses, TLS, tokens, and the viewer's checks of Host and Origin."""

import asyncio
import os
import ssl
import subprocess
import sys
import urllib.error
import urllib.request

import aiohttp
import grpc
import pytest
from support.certificates import write_certificates
from support.serving import ANY_PORT, PluggableCamera, frame, health, serving, wait_until
from typer.testing import CliRunner

from bodyforest import InputError
from bodyforest_client import Client, ServerError, Tls
from bodyforest_protocol.addresses import Address
from bodyforest_server.access import Access, origin_of
from bodyforest_server.cli import app
from bodyforest_server.commands.options import TokenOptions
from bodyforest_server.server import Config, ServedSource, Server

EVERYWHERE = Address("0.0.0.0", 0)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def guarded():
    sources = {"one": ServedSource(PluggableCamera())}
    with serving(access=Access(token="sesame"), sources=sources, allowed_hosts=["Box.Example"]) as server:
        wait_until(lambda: health(server) == "SERVING")  # which needs no token
        yield server


def status(server, path, context=None, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(server.http_url + path, headers=headers), context=context):
            return 200
    except urllib.error.HTTPError as error:
        return error.code


def first_message(server, request, origin=None):
    async def ask():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{server.http_url}/results", origin=origin) as one,
        ):
            await one.send_json(request)
            return await one.receive_json()

    return asyncio.run(ask())


def test_other_addresses_need_both_tls_and_authentication(pem):
    tls = (pem / "server.pem", pem / "server.key")
    for access in (Access(), Access(token="a"), Access(*tls)):
        with pytest.raises(InputError, match=r"--listen 0\.0\.0\.0:0 .* --insecure"):
            Server(Config(EVERYWHERE, access=access))
        with pytest.raises(InputError, match=r"--http 0\.0\.0\.0:0 .* --insecure"):
            Server(Config(ANY_PORT, EVERYWHERE, access=access))
    for access in (Access(*tls, token="a"), Access(*tls, pem / "ca.pem"), Access(insecure=True)):
        access.check("--listen", EVERYWHERE)


def test_wrong_security_options_are_named(pem):
    for arguments, named in (
        ({"token": ""}, "token"),
        ({"certificate": pem / "server.pem"}, "--tls-key"),
        ({"client_ca": pem / "ca.pem"}, "--tls-cert"),
        ({"certificate": pem / "server.pem", "key": pem / "client.key"}, "client.key"),
        ({"certificate": pem / "absent.pem", "key": pem / "server.key"}, "absent.pem"),
        ({"certificate": pem / "server.pem", "key": pem / "server.key", "client_ca": pem / "client.key"}, "client.key"),
    ):
        with pytest.raises(InputError, match=named):
            Access(**arguments)


@pytest.mark.parametrize("token", [None, "sesam", "sesame2"])
def test_every_call_needs_the_token(guarded, token):
    with Client(str(guarded.address), token=token) as client:
        calls = (
            client.info,
            lambda: client.track_frame(frame()),
            client.watch().__next__,
            client.track([frame()]).__next__,
        )
        for call in calls:
            with pytest.raises(ServerError) as caught:
                call()
            assert caught.value.code == grpc.StatusCode.UNAUTHENTICATED


def test_the_viewers_data_and_the_metrics_need_the_token(guarded):
    for path in ("/info", "/metrics"):
        assert (status(guarded, path), status(guarded, path, Authorization="Bearer s\xe9same")) == (401, 401)
        assert status(guarded, path, Authorization="Bearer sesame") == 200
    assert (status(guarded, "/"), status(guarded, "/healthz"), status(guarded, "/__init__.py")) == (200, 200, 404)
    for request in ({}, {"token": "no"}, {"token": "sésame"}):
        assert first_message(guarded, request) == {"type": "status", "problem": "the token is missing or wrong"}
    assert first_message(guarded, {"token": "sesame"})["type"] == "info"


def test_host_and_origin(guarded):
    for host in ("localhost:9", "[::1]:9", "box.example"):
        assert status(guarded, "/", Host=host) == 200
    for host in ("other.example", "127.0.0.1.other.example", "[oops"):
        assert status(guarded, "/", Host=host) == 403
    assert status(guarded, "/", Origin=guarded.http_url) == 200
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            first_message(guarded, {}, origin)


def test_an_allowed_origin_is_admitted_alone_and_still_needs_the_token(caplog, monkeypatch):
    configs = []
    monkeypatch.setattr("bodyforest_server.process.run_server", lambda config, _: configs.append(config))
    CliRunner().invoke(app, ["serve", "--allow-origin", "HTTP://LocalHost:8000/"], env={"BODYFOREST_TOKEN": "sesame"})
    with serving(access=configs[0].access, sources={"one": ServedSource(PluggableCamera())}) as server:
        assert first_message(server, {"token": "sesame"}, "http://localhost:8000")["type"] == "info"
        assert "token" in first_message(server, {}, "http://localhost:8000")["problem"]
        for origin in (
            "http://localhost:8001",
            "https://localhost:8000",
            "http://localhost:8000.other.example",
            "null",
        ):
            assert [status(server, path, Origin=origin) for path in ("/results", "/info", "/bodyforest.js")] == [
                403
            ] * 3
    assert caplog.text.count("'http://localhost:8001'; if it is yours, name it with --allow-origin") == 1


def test_an_origin_as_users_write_it():
    for text, origin in {
        " https://Game.Example:443/ ": "https://game.example",
        "http://[::1]:8000": "http://[::1]:8000",
        "https://bücher.example": "https://xn--bcher-kva.example",
        "tauri://localhost": "tauri://localhost",
    }.items():
        assert origin_of(text) == origin
    for text, named in {
        **dict.fromkeys(
            ("*", "", "localhost:8000", "http://*.example", "http://a:b", "http://a,http://b"), "no origin"
        ),
        **dict.fromkeys(("null", "file:///game.html"), "serve your page over HTTP"),
        "http://localhost:8000/game.html": "give only http://localhost:8000$",
    }.items():
        with pytest.raises(InputError, match=named):
            origin_of(text)


def test_tls_with_a_token_and_no_viewer(pem):
    with serving(access=Access(pem / "server.pem", pem / "server.key", token="sesame"), viewer=False) as server:
        with Client(str(server.address), token="sesame", tls=pem / "ca.pem") as client:
            assert client.track_frame(frame()).people
        for tls in (None, True):
            with (
                Client(str(server.address), token="sesame", tls=tls, connect_timeout_s=0) as client,
                pytest.raises(ServerError),
            ):
                client.info()
        trusting = ssl.create_default_context(cafile=pem / "ca.pem")
        codes = [
            status(server, path, trusting, Authorization="Bearer sesame") for path in ("/metrics", "/", "/results")
        ]
        assert (server.http_url[:6], codes) == ("https:", [200, 404, 404])


def test_pem_files_as_windows_saves_them_and_in_the_wrong_places(pem, tmp_path):
    for file in [*pem.glob("*.pem"), *pem.glob("*.key")]:
        (tmp_path / file.name).write_text(file.read_text(), "utf-8-sig", newline="\r\n")
    ca, certificate, key = (tmp_path / name for name in ("ca.pem", "client.pem", "client.key"))
    with serving(access=Access(tmp_path / "server.pem", tmp_path / "server.key", ca)) as server:
        with Client(str(server.address), tls=Tls(ca, certificate, key)) as client:
            assert client.info().backend == "cpu"
        with pytest.raises(InputError, match=r"client\.pem is not a PEM file of a private key"):
            Client(str(server.address), tls=Tls(ca, key, certificate))


@pytest.mark.parametrize("name", ["TOKEN", "TOKEN_FILE", "TLS_CERT", "TLS_CLIENT_CA"])
def test_an_empty_variable_does_not_turn_a_protection_off(name):
    command = [sys.executable, "-m", "bodyforest_server", "serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    done = subprocess.run(command, env=os.environ | {f"BODYFOREST_{name}": ""}, capture_output=True, timeout=60)
    assert done.returncode == 1 and f"BODYFOREST_{name} is empty".encode() in done.stderr


def test_a_token_file_in_utf_16_is_named(tmp_path):
    (tmp_path / "token").write_text("sesame", "utf-16")
    with pytest.raises(InputError, match="token must be saved as ASCII or UTF-8"):
        TokenOptions(token_file=tmp_path / "token").read()


def test_client_certificates(pem):
    with serving(access=Access(pem / "server.pem", pem / "server.key", pem / "ca.pem")) as server:
        for name in ("client", "stranger", None):
            pair = (pem / f"{name}.pem", pem / f"{name}.key") if name else ()
            context = ssl.create_default_context(cafile=pem / "ca.pem")
            if pair:
                context.load_cert_chain(*pair)
            with Client(str(server.address), tls=Tls(pem / "ca.pem", *pair), connect_timeout_s=0) as client:
                if name == "client":
                    assert (client.info().backend, status(server, "/metrics", context)) == ("cpu", 200)
                    continue
                with pytest.raises(ServerError):
                    client.info()
                with pytest.raises(OSError):
                    status(server, "/metrics", context)
