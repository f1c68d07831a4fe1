"""The Python in the manual that needs no server."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = {
    f"{page} {number}": code
    for page in (
        "cameras.md",
        "outputs.md",
        "gestures.md",
        "python-api.md",
        "robots.md",
        "tracking.md",
        "hands.md",
        "../README.md",
    )
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL), 1)
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[name], {})
