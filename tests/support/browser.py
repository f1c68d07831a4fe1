"""Headless Chromium, and the viewer's picture for the docs. To retake that, from the tests folder:

../.venv/bin/python -m support.browser
"""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright
from support.serving import ROOT, server_process

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
_QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_WEBGL = "--enable-unsafe-swiftshader"  # in software


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=[*_QUIET, _WEBGL]) as browser,
    ):
        yield browser


@contextmanager
def faultless_page(browser, **options):
    """A page whose scripts must raise nothing."""
    usual = {"viewport": {"width": 1000, "height": 700}, "reduced_motion": "reduce"}
    with browser.new_context(**usual | options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        yield page
    assert faults == []


if __name__ == "__main__":
    with server_process("--source", "demo", "--gestures", real=True) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 600}, reduced_motion="reduce")
        page.goto(server.http_url)
        page.locator(".people li").nth(1).filter(has_text="standing").wait_for(timeout=300_000)
        page.wait_for_timeout(600)
        page.screenshot(path=ROOT / "docs/images/viewer.png", full_page=True)
