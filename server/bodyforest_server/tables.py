"""Tables for people to read, on standard output."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_PIPED_WIDTH = 140


def _cell(value: Any) -> Text:
    """As plain text, since a model file's strings are its author's."""
    if isinstance(value, float):
        return Text(f"{value:.3f}", justify="right")
    if isinstance(value, int):
        return Text(f"{value:,}", justify="right")
    if value is None:
        return Text("-", justify="right")
    return Text(value if isinstance(value, str) and value.isprintable() else json.dumps(value))


def print_table(title: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """The first row's keys are the columns."""
    if not rows:
        return
    columns = (Column(name.replace("_", " "), overflow="fold") for name in rows[0])
    table = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(_cell, row.values()))
    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH).print(table)
