"""Draws the manual's method.png and demo.webp from the demo clip: python docs/images/draw.py [MODEL]

Needs the `train` extra, for matplotlib.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.patches import Polygon
from PIL import Image

import bodyforest
from bodyforest.outputs.drawing import PART_COLOURS, colour_depth
from bodyforest_kernels.grid import CELL_PX, FAR_MM
from bodyforest_kernels.window import Window, WindowCamera
from bodyforest_models import Pair
from bodyforest_models.backends.reference import ReferenceBackend

FOLDER = Path(__file__).parent
#: The frame that method.png explains, and the joints whose votes it shows.
METHOD_FRAME = 0
VOTED = {"head": "gold", "left_wrist": "orangered", "right_wrist": "cyan", "left_knee": "violet", "right_knee": "lime"}
TITLES = "1. Depth: find people", "2. Cut a window", "3. Label parts", "4. Vote for joints", "5. Skeleton"


def draw_method(frame: bodyforest.Frame, model: Pair) -> None:
    """One person's way through the look, with the values that the reference back end computes."""
    schema, look = model.look.schema, ReferenceBackend(model.look)
    person = bodyforest.Tracker(model).track(frame).people[0]
    assert model.look.window_px
    view = WindowCamera.of(Window.on(person.positions, schema), schema, model.look.window_px, model.look.focal_px)
    work, _ = look.sampling.cut(frame.depth, look.lens(frame.camera).sharpest, view)
    evidence, people = look.window_evidence(work, view), look.read_window(work, view)
    rows, columns = view.shape

    def pixels(points_m: np.ndarray) -> np.ndarray:
        return np.asarray(points_m[:, :2] / points_m[:, 2:] * view.focal_px + view.centre_px)

    widths = [frame.camera.width / frame.camera.height, *[columns / rows] * 4]
    figure, panels = plt.subplots(1, 5, figsize=(12, 2.65), width_ratios=widths, layout="constrained")
    for panel, title in zip(panels, TITLES, strict=True):
        panel.set_title(title, fontsize=12)
        panel.set_axis_off()
    whole, window, parts, votes, skeleton = panels

    whole.imshow(colour_depth(frame.depth))
    corners = np.array([(0, 0, 1), (columns, 0, 1), (columns, rows, 1), (0, rows, 1)]) @ view.rays.T
    camera = frame.camera
    outline = corners[:, :2] / corners[:, 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    whole.add_artist(Polygon(outline, fill=False, edgecolor="gold", linewidth=2))

    nearness = np.where(work == FAR_MM, 0, np.clip(0.7 + 0.6 * (view.distance_m - work / 1000), 0.1, 1))
    for panel in panels[1:]:
        panel.imshow(nearness, cmap="gray", vmin=0, vmax=1 if panel is window else 2)
        panel.set_autoscale_on(False)
    labels = people.labels & 255
    parts.imshow(np.dstack([PART_COLOURS[labels] / 255, labels > 0]), extent=(-1, columns - 1, rows - 1, -1))

    is_own = labels.ravel()[evidence.cells] > 0
    row, column = np.divmod(evidence.cells[is_own], columns // CELL_PX)
    sights = np.c_[view.cell_slopes[0][column], view.cell_slopes[1][row], np.ones(len(row))]
    cells_m = sights * work[CELL_PX * row, CELL_PX * column, None] / 1000
    for name, colour in VOTED.items():
        offsets_m, weights = np.split(evidence.votes[is_own, schema.joints.index(name)], [3], axis=1)
        targets = pixels(cells_m + sights * offsets_m[:, 2:] + offsets_m * (1, 1, 0))
        is_heavy = weights[:, 0] > 0.01 * weights.max()
        lines = np.stack([pixels(cells_m), targets], axis=1)[is_heavy]
        votes.add_collection(LineCollection(list(lines), colors=colour, linewidths=0.6, alpha=0.8))

    joints = pixels(people.positions_m[0])
    bones = np.stack([joints[1:], joints[list(schema.parents[1:])]], axis=1)
    skeleton.add_collection(LineCollection(list(bones), colors="white", linewidths=2))
    skeleton.scatter(*joints.T, s=18, color="gold", zorder=3)
    figure.savefig(FOLDER / "method.png", dpi=100)


def draw_animation(frames: list[bodyforest.Frame], model: Pair) -> None:
    """Depth beside what the tracker makes of it, for every third frame."""
    tracker = bodyforest.Tracker(model)
    pairs = [np.hstack([colour_depth(one.depth), bodyforest.draw(one, tracker.track(one))]) for one in frames]
    first, *others = (Image.fromarray(pair[..., ::-1]) for pair in pairs[::3])
    step_ms = round(1000 * (frames[3].timestamp - frames[0].timestamp))
    first.save(FOLDER / "demo.webp", save_all=True, append_images=others, duration=step_ms, quality=45)


def main() -> None:
    model = bodyforest.load_model(sys.argv[1] if len(sys.argv) > 1 else "default")
    if not isinstance(model, Pair):
        sys.exit("the model must be a finder with a look, such as body")
    frames = list(bodyforest.open_source("demo"))
    draw_method(frames[METHOD_FRAME], model)
    draw_animation(frames, model)


if __name__ == "__main__":
    main()
