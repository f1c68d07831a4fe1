"""The study's results as Markdown tables and pictures."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bodyforest_protocol.atomic import atomic_path

Results = Mapping[str, Any]
_ACCURACY = {
    "class_average_accuracy": "class average",
    "global_accuracy": "global",
    "mean_jaccard": "Jaccard",
    "mean_average_precision": "joint mAP",
}
_COST = {"median_ms": "ms a frame", "parameters": "parameters", "most_visited": "visited for a pixel"}
_SWEEP_LABELS = {
    "images": "training images",
    "depth": "tree depth",
    "trees": "trees",
    "max_offset_mm": "largest probe offset, mm",
    "features": "candidate features",
    "thresholds": "candidate thresholds",
}


def _plain(name: str) -> str:
    """A user's name for a class, which Markdown must show as it is."""
    return re.sub(r"[\\|<>\[\]*`&]", r"\\\g<0>", name)


def _table(title: str, rows: Mapping[str, Results], columns: Mapping[str, str]) -> str:
    def cell(name: str, value: Any) -> str:
        if value is None:
            return "-"
        return f"{value:,}" if isinstance(value, int) else f"{value:.{1 if name in _COST else 3}f}"

    lines = [["", *columns.values()], ["---", *["---:"] * len(columns)]]
    lines += [[_plain(name), *(cell(column, row[column]) for column in columns)] for name, row in rows.items()]
    return "\n".join([f"## {title}\n", *(f"| {' | '.join(line)} |" for line in lines)])


def markdown(results: Results) -> str:
    kinds = results["kinds"]
    trees = {f"tree {number} alone": row for number, row in enumerate(results["dndf_trees"], 1)}
    sweeps = {f"{_SWEEP_LABELS[name]}: {row['value']}": row for name, rows in results["sweeps"].items() for row in rows}
    tables = [
        _table("The six kinds", kinds, _ACCURACY | _COST),
        _table("The dNDF", trees | {"the forest": kinds["dndf"], "a softmax in its place": kinds["cnn"]}, _ACCURACY),
        _table("The probe forests, with one person and no background", results["alone"], _ACCURACY),
        _table("The neural forest", results["neural"], _ACCURACY),
        _table("The Kinect paper's setting", {"forest": results["paper"]} | sweeps, _ACCURACY),
    ]
    return (
        "\n\n".join([f"{results['images']:,} training images, {results['test_scenes']:,} test scenes.", *tables]) + "\n"
    )


def parsing_markdown(results: Results) -> str:
    columns = {name: _ACCURACY[name] for name in ("global_accuracy", "class_average_accuracy", "mean_jaccard")}
    sizes = "{images:,} training images from {frames:,} frames, {test_scenes:,} test frames.".format(**results)
    classes = _table("Accuracy for each class", results["classes"], {kind: kind for kind in results["kinds"]})
    return "\n\n".join([sizes, _table("The six kinds", results["kinds"], columns), classes]) + "\n"


def _kinds(results: Results) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("class_average_accuracy", "mean_average_precision"), strict=True):
        for kind, row in results["kinds"].items():
            axes.plot(row["median_ms"], row[name], "o", label=kind)
        axes.plot(0, 0)  # so that the margins are those of axes from 0
        axes.set(xlabel="ms a 640x480 frame, one core", ylabel=_ACCURACY[name], xlim=(0, None), ylim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure


def _sweeps(results: Results) -> Figure:
    figure = Figure(figsize=(9, 5), layout="constrained")
    for axes, (name, rows) in zip(figure.subplots(2, 3, sharey=True).flat, results["sweeps"].items(), strict=True):
        values = [row["value"] for row in rows]
        for column in ("class_average_accuracy", "mean_average_precision"):
            axes.plot(values, [row[column] for row in rows], "o-", label=_ACCURACY[column])
        axes.set(xlabel=_SWEEP_LABELS[name], xscale="log" if values[-1] > 20 * values[0] else "linear")
        axes.set_xticks(values, map(str, values))
        axes.minorticks_off()
        axes.grid(axis="y", alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _dndf(results: Results) -> Figure:
    figure = Figure(figsize=(9, 3), layout="constrained")
    entropy, error = figure.subplots(1, 2)
    for kind, rows in results["curves"].items():
        steps = [row["step"] for row in rows]
        error.plot(steps, [1 - row["part_accuracy"] for row in rows], label=kind)
        if kind == "dndf":
            entropy.plot(steps, [row["leaf_entropy_bits"] for row in rows])
    entropy.set(xlabel="step", ylabel="mean leaf entropy, bits")
    error.set(xlabel="step", ylabel="part error in training")
    error.legend()
    return figure


def write_tables(results: Results, tables: str, folder: Path) -> None:
    for name, text in (("results.json", json.dumps(results, indent=1)), ("results.md", tables)):
        with atomic_path(folder / name) as partial:
            partial.write_text(text, "utf-8")


def write_report(results: Results, folder: Path) -> None:
    write_tables(results, markdown(results), folder)
    for name, draw in (("kinds", _kinds), ("sweeps", _sweeps), ("dndf", _dndf)):
        with atomic_path(folder / f"study-{name}.png") as partial:
            draw(results).savefig(partial, dpi=100)
