"""The deployment files, against the program that they start."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main
from support.serving import PluggableCamera, dead_address, serving, wait_until

from bodyforest_server.access import Access
from bodyforest_server.cli import app
from bodyforest_server.server import ServedSource

yaml = pytest.importorskip("yaml")

DEPLOY = Path(__file__).parents[2] / "deploy"
SERVE = typer.main.get_command(app).commands["serve"]


def test_compose_is_insecure_only_on_loopback():
    service = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["bodyforest"]
    assert SERVE.make_context("serve", service["command"][1:]).params["insecure"]
    assert [port.split(":")[0] for port in service["ports"]] == ["127.0.0.1"] * 2


def test_kubernetes_gives_the_server_tls_a_token_and_time_to_drain(monkeypatch):
    pod = next(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    options = SERVE.make_context("serve", container["args"][1:]).params
    assert all(options[name] for name in ("tls_cert", "tls_key", "token_file"))
    assert not options["insecure"]
    assert options["drain_seconds"] < pod["terminationGracePeriodSeconds"]


def healthy(address, **variables):
    environment = os.environ | {"BODYFOREST_HTTP": address, **variables}
    check = subprocess.run([sys.executable, DEPLOY / "healthcheck.py"], env=environment, capture_output=True, text=True)
    assert "Traceback" not in check.stderr
    return check.returncode == 0


def test_the_health_check_follows_the_camera():
    camera = PluggableCamera()
    with serving(sources={"camera": ServedSource(camera)}) as server:
        wait_until(lambda: healthy(server.http_url))
        camera.plugged = False
        wait_until(lambda: not healthy(server.http_url))
    with dead_address() as address:
        assert not healthy(address)


def test_the_health_check_passes_mutual_tls(tmp_path):
    authority = pytest.importorskip("trustme").CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("server", "probe"):
        authority.issue_cert(f"{name}.test").private_key_and_cert_chain_pem.write_to_path(tmp_path / f"{name}.pem")
    own = tmp_path / "server.pem"
    with serving(access=Access(own, own, tmp_path / "ca.pem")) as server:
        tls = {"BODYFOREST_TLS_CERT": str(own)}
        wait_until(lambda: healthy(server.http_url, **tls, BODYFOREST_HEALTHCHECK_PEM=str(tmp_path / "probe.pem")))
        assert not healthy(server.http_url, **tls)
