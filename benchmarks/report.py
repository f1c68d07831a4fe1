"""Results: as Markdown, printed and kept in docs/performance.md, or as lines with a verdict each."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bodyforest_protocol.atomic import atomic_path

#: A name, a value, and whether its target is met; None if it has none.
Figure = tuple[str, str, bool | None]


def print_figures(figures: Iterable[Figure], name_width: int) -> bool:
    """Print each as it comes, and say whether any missed its target."""
    missed = False
    for name, value, met in figures:
        verdict = "" if met is None else "met" if met else "MISSED"
        missed |= verdict == "MISSED"
        print(f"{verdict:7}{name:{name_width}}{value}", flush=True)
    return missed


@dataclass
class Report:
    """One section's paragraphs and tables, and whether each of its targets is met."""

    blocks: list[str] = field(default_factory=list)
    verdicts: list[bool] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n\n".join(self.blocks)

    def say(self, text: str) -> None:
        self.blocks.append(text)

    def table(self, columns: list[str], rows: list[list[object]]) -> None:
        """Short rows are padded."""
        lines = [[_cell(value) for value in row] + [""] * (len(columns) - len(row)) for row in (columns, *rows)]
        lines.insert(1, ["---"] * len(columns))
        self.blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))

    def target(self, wording: str, met: bool) -> str:
        self.verdicts.append(met)
        return f"{wording}: {'met' if met else '**missed**'}"

    def require(self, what: str, ratio: float, at_least: float) -> None:
        """A target that is printed, and kept out of the page."""
        print(self.target(f"{what}: {ratio:.1f}x, at least {at_least:g}x", ratio >= at_least))

    def unmeasured(self, why: str) -> str:
        """A target that could not be measured is not met."""
        self.verdicts.append(False)
        return f"**not measured**: {why}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if value < 100 else f"{value:,.0f}"
    return str(value).replace("|", r"\|")


def write_section(page: Path, name: str, text: str) -> None:
    """Replace what stands between the section's two markers."""
    start, end = f"<!-- bench:{name} -->\n", f"<!-- /bench:{name} -->"
    changed, count = re.subn(f"{start}.*?{end}", lambda _: f"{start}{text}\n{end}", page.read_text(), flags=re.DOTALL)
    if count != 1:
        raise SystemExit(f"{page} must have one pair of markers for {name}")
    with atomic_path(page) as partial:
        partial.write_text(changed)
