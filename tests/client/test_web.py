"""The WebSocket's clients and the examples of docs/web.md, against a running server."""

import io
import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation
from support.browser import CHROMIUM, chromium, faultless_page
from support.serving import ANY_PORT, ROOT, frame, local_results, serving
from support.web import MARKUP, Cable, results_edited, slow_camera, with_an_event

from bodyforest_server.access import Access

GODOT = shutil.which("godot3-server")
MANUAL = (ROOT / "docs/web.md").read_text("utf-8")
Y_UP = np.array([1, -1, -1])
expect.set_options(timeout=60_000)


def example(language):
    return re.search(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)[1]


def head():
    return local_results([frame()])[0].people[0].positions[3]


@pytest.fixture(scope="module")
def site():
    """The origin of a user's own pages, which serves clients/web."""
    with ThreadingHTTPServer(ANY_PORT, partial(SimpleHTTPRequestHandler, directory=ROOT / "clients/web")) as pages:
        threading.Thread(target=pages.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{pages.server_port}"
        pages.shutdown()


def one_source():
    return {"one": slow_camera()}


@pytest.fixture(scope="module")
def server(site):
    with results_edited(with_an_event), serving(sources=one_source(), access=Access(origins=[site])) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(site, server):
    with serving(sources=one_source(), access=Access(token="sesame", origins=[site])) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH")
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    with faultless_page(browser, viewport={"width": 400, "height": 300}) as opened:
        yield opened


def test_the_manuals_page(page, site, server):
    page.goto(f"{site}/package.json")
    page.set_content(example("html").replace("http://127.0.0.1:8051", server.http_url))
    expect(page.locator("#head")).to_have_text(f"{head()[2]:.1f} m")
    expect(page.locator("#did")).to_have_text(MARKUP)


def test_another_origins_page_can_send_the_token_and_is_told_of_allow_origin(page, site, guarded):
    ask = """async ([module, url]) => {
      const { Watcher, serverInfo } = await import(module);
      const info = (token) => serverInfo(url, { token }).then((info) => info.sources[0].name, (error) => error.status);
      const problem = await new Promise((onProblem) => new Watcher(url, { onProblem }));
      return [await info("sesame"), await info("wrong"), problem];
    }"""
    page.goto(f"{site}/package.json")
    module = f"{guarded.http_url}/bodyforest.js"
    assert page.evaluate(ask, [module, guarded.http_url]) == ["one", 401, "the token is missing or wrong"]
    with serving(sources=one_source()) as closed:
        assert page.evaluate(ask, [module, closed.http_url]) == [
            None,
            None,
            f"the server does not answer, or was not started with --allow-origin {site}",
        ]


@pytest.mark.skipif(not (ROOT / "clients/web/node_modules").is_dir(), reason="needs `npm install` in clients/web")
def test_the_three_js_example(page, site, server):
    page.goto(f"{site}/?port={server.http_url.rpartition(':')[2]}")
    expect(page.locator("#status")).to_have_text(f"Person 1: {MARKUP}")
    expect(page.locator(".cursor")).to_have_count(2)  # of the T-pose's hands
    where = """async () => {
      const head = (await import("./example.js")).scene.getObjectByName("head");
      return head.getWorldPosition(head.position.clone()).toArray();
    }"""
    x, y, z = page.evaluate(where)
    assert (-x, y, z) == pytest.approx(head() * Y_UP, abs=0.02)  # in a mirror
    focal_px = 150 / np.tan(np.radians(30))
    clip = {"x": 200 + focal_px * x / -z, "y": 150 - focal_px * y / -z, "width": 1, "height": 1}
    assert max(Image.open(io.BytesIO(page.screenshot(clip=clip))).getpixel((0, 0))[:3]) > 100
    alphas = "(one) => one.getContext('2d').getImageData(0, 0, 160, 120).data.filter((_, at) => at % 4 == 3).join()"
    assert json.loads(f"[{page.locator('#silhouettes').evaluate(alphas)}]") == [*(frame().depth == 2000).ravel() * 255]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node on PATH")
def test_the_module_in_node_outlives_a_faulty_handler_and_ends_when_closed(server):
    program = f"""
      import {{ Watcher }} from "{(ROOT / "server/bodyforest_server/viewer/bodyforest.js").as_uri()}";
      process.on("unhandledRejection", () => {{}});
      let count = 0;
      const watcher = new Watcher("{server.http_url}", {{
        maps: ["depth"],
        onResult({{ maps }}) {{
          if (++count < 3) throw new Error("a bug");
          console.log(JSON.stringify([...maps.depth.data]));
          watcher.close();
        }},
      }});"""
    output = subprocess.check_output(["node", "--input-type=module", "--eval", program], timeout=60)
    assert json.loads(output) == frame().depth.ravel().tolist()


@pytest.mark.skipif(GODOT is None, reason="needs godot3-server on PATH")
def test_the_godot_script_and_the_manuals_example(guarded, tmp_path):
    shutil.copy(ROOT / "clients/godot/bodyforest.gd", tmp_path)
    shutil.copy(ROOT / "tests/support/godot_harness.gd", tmp_path)
    (tmp_path / "example.gd").write_text(example("gdscript"))
    (tmp_path / "project.godot").write_text("config_version=4\n")
    arguments = [GODOT, "--path", tmp_path, "--time-scale", "2", "--script", "godot_harness.gd"]
    with closing(Cable(guarded.http_url)) as cable, (tmp_path / "output").open("w") as output:
        environment = os.environ | {
            "URL": cable.url.replace("http", "ws") + "/results",
            "HOME": str(tmp_path),
            "LANG": "en_US",
            "LC_ALL": "",
        }
        with subprocess.Popen(arguments, env=environment, stdout=output, stderr=subprocess.PIPE, text=True) as godot:
            try:
                for _ in range(3):
                    assert godot.stderr.readline() == "connected\n"
                cable.cut()
                cable.is_cut = False
                assert "ERROR" not in godot.communicate(timeout=60)[1]
            finally:
                godot.kill()
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["head"] == pytest.approx(head() * Y_UP, abs=0.02)
    turn = Rotation.from_quat([0.1, 0.5, -0.7, 0.5]).as_matrix()
    np.testing.assert_allclose(report["columns"], (Y_UP[:, None] * turn * Y_UP).T[:2], atol=1e-4)
    assert (report["model"], report["nobody"]) == ("forest", None)
    assert report["problems"] == ["the token is missing or wrong", "", "the server does not answer", ""]
    assert len(report["numbers"]) > 3 and MARKUP in (tmp_path / "output").read_text()
    np.testing.assert_array_equal(Image.open(tmp_path / "silhouette.png"), (frame().depth == 2000) * 255)


def test_the_manuals_python(capsys):
    exec(example("python"), {})
    assert capsys.readouterr().out
