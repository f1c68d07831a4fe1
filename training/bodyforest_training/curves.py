"""A training run's figures: a line of JSON for each report, and a picture of them."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bodyforest_protocol.atomic import atomic_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Curves:
    path: Path

    def write(self, **figures: Any) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(figures, default=float) + "\n")
        log.info("  ".join(f"{name} {v:.4g}" if isinstance(v, float) else f"{name} {v}" for name, v in figures.items()))

    def read(self) -> list[dict[str, Any]]:
        """A line that a killed run left unfinished is skipped."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("}") and line.count("{") == 1]

    def draw(self) -> None:
        """One panel for each figure that was reported more than once, in the order reported, or by `step`."""
        from matplotlib.figure import Figure

        series: dict[str, dict[int, float]] = {}
        for index, row in enumerate(self.read()):
            for name, value in row.items():
                if isinstance(value, float):
                    series.setdefault(name, {})[row.get("step", index)] = value
        series = {name: points for name, points in series.items() if len(points) > 1}
        if not series:
            return
        figure = Figure(figsize=(7, 1.8 * len(series)), layout="constrained")
        for axes, (name, points) in zip(figure.subplots(len(series), squeeze=False)[:, 0], series.items(), strict=True):
            axes.plot(*zip(*sorted(points.items()), strict=True))
            axes.set_ylabel(name.replace("_", " "))
        with atomic_path(self.path.with_suffix(".png")) as partial:
            figure.savefig(partial)
