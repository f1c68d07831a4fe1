"""The viewer in headless Chromium."""

import colorsys
import socket
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect
from support.browser import CHROMIUM, chromium, faultless_page
from support.hands import hand_pair, hands_seen_by, wrists_and_one_more
from support.models import SCHEMAS, random_model, sure_of_itself
from support.serving import SlabBackend, metric, serving, wait_until
from support.web import MARKUP, Cable, results_edited, slow_camera, with_an_event
from support.worlds import pose_at

from bodyforest import PARTS, Floor
from bodyforest.outputs.drawing import PART_COLOURS, label_colours
from bodyforest_protocol.addresses import Address
from bodyforest_server.access import Access
from bodyforest_server.rigs import ServedRig

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")
expect.set_options(timeout=60_000)

WORLD = [[0, 0, 1, 5], [-1, 0, 0, 0], [0, -1, 0, 1.2], [0, 0, 0, 1]]
# The middle, as shares of the canvas's size, and the count of its pixels of one colour.
FIND = """(canvas, [r, g, b, slack]) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let [x, y, count] = [0, 0, 0];
  for (let at = 0; at < data.length; at += 4) {
    if (Math.abs(data[at] - r) + Math.abs(data[at + 1] - g) + Math.abs(data[at + 2] - b) > slack) continue;
    [x, y, count] = [x + ((at / 4) % canvas.width), y + Math.floor(at / 4 / canvas.width), count + 1];
  }
  return [x / count / canvas.width, y / count / canvas.height, count];
}"""
JOINT_DOTS = [255, 255, 255, 0]
BONES_OF_2 = [*(round(255 * level) for level in colorsys.hls_to_rgb(135 / 360, 0.72, 1)), 6]


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def page(browser):
    with faultless_page(browser) as opened:
        yield opened


def shown(page, url):
    page.goto(url)
    expect(page.locator(".people li").first).to_be_visible()


def in_3d(page, colour=JOINT_DOTS):
    """What FIND says of the 3D view, once all that has happened is drawn."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.locator(".scene").evaluate(FIND, colour)


def test_the_viewer_shows_people_and_models_side_by_side_from_its_own_server_alone(page):
    served, requests = slow_camera(), []
    page.on("request", lambda request: requests.append(request.url))
    with serving(sources={MARKUP: served}) as server:
        page.goto(server.http_url)
        expect(page.locator(".people li")).to_contain_text("#1")
        for figure in ("rate", "inference", "latency"):
            expect(page.locator(f"[data-figure={figure}]")).not_to_have_text("-")
        expect(page.locator(".bar dl div").first).to_have_text("person1")
        expect(page.locator("#models label")).to_have_text(["forestdefault", "neural"])
        expect(page.locator(".events")).to_be_hidden()
        expect(page.locator("#source option")).to_have_text(MARKUP)
        hand = PART_COLOURS[PARTS.index("left_hand")]
        expect(page.locator("#legend [title=left_hand]")).to_have_css(
            "background-color", "rgb({}, {}, {})".format(*hand)
        )
        assert len(set(page.locator("#legend i").evaluate_all("(all) => all.map((one) => one.title)"))) == 31

        slab_middle = (53 + 10) / 160
        for colour in (JOINT_DOTS, [*(hand * 0.9).tolist(), 8]):
            assert page.locator(".flat").evaluate(FIND, colour)[0] == pytest.approx(slab_middle, abs=0.02)
        page.get_by_text("skeletons").click()
        wait_until(lambda: page.locator(".flat").evaluate(FIND, JOINT_DOTS)[2] == 0)

        page.get_by_text("neural").click()
        expect(page.locator(".panel h2")).to_have_text(["forest", "neural"])
        expect(page.locator(".people li")).to_have_count(2)
        page.locator("#models").get_by_text("forest").click()
        wait_until(lambda: metric(server, "bodyforest_open", kind="subscribers") == 1)

        served.source.plugged = False
        expect(page.locator(".problem")).to_contain_text(f"{MARKUP} is unavailable: the cable is out")
        served.source.plugged = True
        expect(page.locator(".problem")).to_be_hidden()
        assert page.locator("img").count() == 0
        assert all(url.startswith(server.http_url) for url in requests)


def test_skeletons_stay_on_their_people_however_the_camera_is_mounted(page):
    settings = {"rotation": 180, "camera_to_world": np.array(WORLD)}
    with serving(sources={"one": slow_camera(**settings)}) as server:
        page.goto(server.http_url)
        expect(page.locator(".people li")).to_be_visible()
        for colour in (JOINT_DOTS, [*(PART_COLOURS[PARTS.index("left_hand")] * 0.9).tolist(), 8]):
            assert page.locator(".flat").evaluate(FIND, colour)[0] == pytest.approx(1 - 63 / 160, abs=0.02)


@pytest.mark.parametrize("name", ["no joints", "most"])
def test_a_models_own_labels_are_named_as_text_and_its_joints_drawn(page, name):
    schema = replace(SCHEMAS[name], labels=(*SCHEMAS[name].labels[:-1], MARKUP))
    model = sure_of_itself(random_model("forest", schema=schema))
    with serving({"room": model}, model="room", sources={"one": slow_camera()}) as server:
        page.goto(server.http_url)
        expect(page.locator(".problem")).to_be_hidden()
        expect(page.locator(".labels li")).to_have_text([f"■{label}" for label in schema.labels[1:]])
        colour = "rgb({}, {}, {})".format(*label_colours(schema.labels)[-1])
        expect(page.locator(".labels b").last).to_have_css("color", colour)
        expect(page.locator("#legend")).to_be_hidden()
        if schema.joints:
            expect(page.locator(".people li").first).to_contain_text("of 32 joints seen")
        page.locator("#models").get_by_text("forest").click()
        expect(page.locator("#legend")).to_be_visible()
        assert page.locator("img").count() == 0


def test_hands_are_listed_and_drawn(page):
    sources = {"one": slow_camera(hands=True)}
    with hands_seen_by(wrists_and_one_more), serving({"hand": hand_pair()}, sources=sources) as server:
        page.goto(server.http_url)
        expect(page.locator(".people li")).to_contain_text(["joints seen", "#1 left handpointing", "right handclosed"])
        x, y, _ = page.locator(".flat").evaluate(FIND, [0xE4, 0xEB, 0xF2, 0])  # of the hand without a body
        assert (x, y) == pytest.approx((0.7, 0.68), abs=0.1)


def test_postures_events_warnings_and_a_missing_floor_are_shown_as_text(page):
    more = {"floor": None, "warnings": (MARKUP,)}
    with (
        results_edited(lambda one: replace(with_an_event(one), **more)),
        serving(sources={"one": slow_camera()}) as server,
    ):
        shown(page, server.http_url)
        expect(page.locator(".people li")).to_contain_text("#1sitting, 2.0 m away")
        expect(page.locator(".events li")).to_contain_text([f"#1{MARKUP}"] * 8)
        expect(page.locator(".notes li")).to_contain_text([MARKUP, "No floor is in view"])
        assert (page.locator("img").count(), page.locator(".events li").count()) == (0, 8)
        more = {"floor": Floor((0, -1, 0), 1, 1, 0, 0)}
        expect(page.locator(".notes")).to_be_hidden()


def test_a_rigs_cameras_are_listed_drawn_and_chosen(page):
    turned = pose_at(0.05) @ np.diag([-1, -1, 1, 1])
    sources = {MARKUP: slow_camera(camera_to_world=pose_at()), "b": slow_camera(camera_to_world=turned, rotation=180)}
    with serving(sources=sources, rig=ServedRig("cell", {"guest": {}})) as server:
        shown(page, server.http_url)
        expect(page.locator(".cameras li")).to_have_text([f"{MARKUP}shown", "blive", "guestno frames"])
        expect(page.locator("[name=neural]")).to_be_disabled()
        assert in_3d(page, [0x8F, 0xC7, 0xFF, 0])[2] > 100
        sources[MARKUP].source.plugged = False
        expect(page.locator(".cameras li")).to_have_text([f"{MARKUP}no frames", "bshown", "guestno frames"])
        sources[MARKUP].source.plugged = True
        page.locator("#camera").select_option("b")
        expect(page.locator(".cameras li")).to_have_text([f"{MARKUP}live", "bshown", "guestno frames"])
        hand = [*(PART_COLOURS[PARTS.index("left_hand")] * 0.9).tolist(), 8]
        assert page.locator(".flat").evaluate(FIND, hand)[0] == pytest.approx(1 - 63 / 160, abs=0.02)
        page.locator("#source").select_option("b")
        expect(page.locator("[name=neural]")).to_be_enabled()
        expect(page.locator("#camera")).to_be_hidden()


def test_a_far_skeleton_is_hidden_by_a_near_person(page):
    def with_another_behind(result):  # whose arms alone show on either side of the slab
        near = result.people[0]
        far = replace(
            near, id=2, positions=near.positions + near.positions[0] * np.float32(0.5), tracked=np.ones(20, bool)
        )
        return replace(result, people=(near, far))

    with results_edited(with_another_behind), serving(sources={"one": slow_camera()}) as server:
        shown(page, server.http_url)
        expect(page.locator(".bar dl div").first).to_have_text("people2")
        _, y, count = page.locator(".flat").evaluate(FIND, BONES_OF_2)
        assert count > 20 and y == pytest.approx(0.5 - 0.45 / 3 * 100 / 120, abs=0.02)  # the shoulders' height
        for _ in range(4):
            page.locator(".scene").press("ArrowLeft")
        covered = in_3d(page, BONES_OF_2)[2]
        page.locator("#layers").get_by_text("parts").click()
        assert covered < 0.7 * in_3d(page, BONES_OF_2)[2]


def test_the_3d_view_turns_zooms_resets_and_keeps_people_in_sight(page):
    shifts_m = [(0, 0, 0)]

    def moved(result):
        one = result.people[0]
        people = (replace(one, id=n, positions=one.positions + np.float32(by)) for n, by in enumerate(shifts_m, 1))
        return replace(result, people=tuple(people))

    with results_edited(moved), serving(sources={"one": slow_camera()}) as server:
        shown(page, server.http_url)
        page.locator("#layers").get_by_text("parts").click()
        home, scene = in_3d(page), page.locator(".scene")

        def drag():
            scene.hover()
            page.mouse.down()
            page.mouse.move(990, 400, steps=2)
            page.mouse.up()

        scene.hover()
        page.mouse.wheel(0, -300)  # scrolls the page, until the view has the focus
        assert in_3d(page) == pytest.approx(home, rel=0.02)
        for change in (drag, lambda: page.mouse.wheel(0, -400), lambda: [scene.press("+") for _ in range(3)]):
            scene.click()
            change()
            wait_until(lambda: in_3d(page)[:2] != pytest.approx(home[:2], abs=0.005))
            page.get_by_text("Reset view").click() if change is drag else scene.press("Home")
            assert in_3d(page) == pytest.approx(home, rel=0.02)

        shifts_m = [(-4, 0, 5), (4, 0, 1)]
        expect(page.locator(".people li")).to_have_count(2)
        x, y, count = in_3d(page, BONES_OF_2)
        assert count > 50 and 0.5 < x < 0.95 and 0.05 < y < 0.95


def test_on_a_phone_labels_are_whole_and_fingers_scroll_turn_and_pinch(browser):
    phone = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
    with serving(sources={MARKUP * 3: slow_camera()}) as server, faultless_page(browser, **phone) as page:
        shown(page, server.http_url)
        fit = "(labels) => labels.map((one) => one.scrollWidth <= one.clientWidth && one.clientHeight < 20)"
        assert page.locator("#legend span").evaluate_all(fit) == [True] * 16
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        touches = page.context.new_cdp_session(page)

        def swipe(*fingers):  # each goes from the view's middle plus (x, y) by (across, down)
            box = page.locator(".scene").bounding_box()
            for step, kind in enumerate(("touchStart", *["touchMove"] * 4)):
                points = [
                    {"id": n, "x": 195 + x + across * step / 4, "y": box["y"] + 60 + down * step / 4}
                    for n, (x, across, down) in enumerate(fingers)
                ]
                touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
            return in_3d(page)

        home = in_3d(page)
        pinched = swipe((-30, -40, 0), (30, 40, 0))
        assert pinched != pytest.approx(home, rel=0.02) and page.evaluate("visualViewport.scale") == 1
        turned = swipe((0, 150, 0))
        assert turned != pytest.approx(pinched, rel=0.02) and page.evaluate("scrollY") == 0
        assert swipe((0, 0, -120)) == pytest.approx(turned, rel=0.02) and page.evaluate("scrollY") > 50


def expect_a_blank_panel(page, problem):
    expect(page.locator(".problem")).to_contain_text(problem)
    expect(page.locator("[data-figure]")).to_have_text(["-"] * 4)
    expect(page.locator(".people li")).to_have_count(0)


def test_a_silent_network_is_named_within_3_s_and_outlived(page):
    with serving(sources={"one": slow_camera()}) as server, closing(Cable(server.http_url)) as cable:
        page.clock.install()
        shown(page, cable.url)
        expect(page.locator("[data-figure=rate]")).not_to_have_text("-")
        cable.cut()
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 0.5)
        page.clock.run_for(2500)
        expect_a_blank_panel(page, "The server does not answer")
        cable.is_cut = False
        page.clock.run_for(3000)
        page.clock.resume()
        expect(page.locator(".problem")).to_be_hidden()


def test_a_hung_model_is_named_and_outlived(page, monkeypatch):
    with serving(sources={"one": slow_camera()}) as server:
        shown(page, server.http_url)
        monkeypatch.setattr("bodyforest_server.websocket._STALLED_S", 0.3)
        SlabBackend.gate.clear()
        expect_a_blank_panel(page, "has hung")
        SlabBackend.gate.set()
        expect(page.locator(".problem")).to_be_hidden()


def test_the_warm_up_is_named(page):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = Address(*probe.getsockname())
    done = threading.Event()

    def serve():
        with serving(http=address, sources={"one": slow_camera()}):
            done.wait()

    SlabBackend.gate.clear()
    (thread := threading.Thread(target=serve)).start()
    try:
        wait_until(lambda: SlabBackend.waiting)
        page.goto(f"http://{address}")
        expect_a_blank_panel(page, "warming up")
        SlabBackend.gate.set()
        expect(page.locator(".people li")).to_be_visible()
    finally:
        SlabBackend.gate.set()
        done.set()
        thread.join()


def test_the_page_follows_restarts_with_other_sources_and_tokens(page):
    with serving() as server:
        cable = Cable(server.http_url)
        page.goto(cable.url)
        expect(page.locator("#notice")).to_contain_text("--source")
    with closing(cable):
        with serving(sources={"one": slow_camera()}, access=Access(token="sesame")) as server:
            cable.lead_to(server.http_url)
            for token, notice in (("wrong", "That token is wrong"), ("tök€n", "only ASCII")):
                page.locator("#token").fill(token)
                page.keyboard.press("Enter")
                expect(page.locator("#notice")).to_contain_text(notice)
            page.locator("#token").fill("sesame")
            page.get_by_text("Open").evaluate("(button) => (button.click(), button.click())")
            expect(page.locator(".people li")).to_be_visible()
            counts = [page.locator(one).count() for one in (".panel", "#source option", "#models label", "#legend i")]
            assert counts == [1, 1, 2, 31]
        with serving(sources={"other": slow_camera()}, access=Access(token="new")) as server:
            cable.lead_to(server.http_url)
            expect(page.locator("#notice")).to_contain_text("new token")
            page.locator("#token").fill("new")
            page.keyboard.press("Enter")
            expect(page.locator("#source option")).to_have_text(["other"])
        with serving(sources={"third": slow_camera()}) as server:
            cable.lead_to(server.http_url)
            expect(page.locator("#source option")).to_have_text(["third"])
            expect(page.locator(".people li")).to_be_visible()
