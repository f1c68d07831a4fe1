"""The Python in the manual that needs no server."""

import re
import socket
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = {
    f"{page} {number}": code
    for page in (
        "cameras.md",
        "outputs.md",
        "gestures.md",
        "games-and-robots.md",
        "python-api.md",
        "robots.md",
        "tracking.md",
        "synthesis.md",
        "../README.md",
    )
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL), 1)
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(5)
        exec(EXAMPLES[name].replace("127.0.0.1:9000", f"127.0.0.1:{receiver.getsockname()[1]}"), {})
        if "OscSender" in EXAMPLES[name]:
            assert b"/bodyforest/frame" in receiver.recv(65536)
