// The camera's own view: shaded depth, parts and skeletons.
import { Bitmap, blank, drawSkeletons, packed } from "./canvas.js";

// Brightness by millimetres: logarithmic from 0.5 m to 10 m.
const NEARNESS = Float32Array.from({ length: 65536 }, (_, mm) =>
  Math.min(1, Math.max(0, Math.log(10000 / mm) / Math.log(20))),
);

export class FlatView {
  bitmap = new Bitmap();

  constructor(canvas, colours) {
    Object.assign(this, { canvas, colours });
  }

  draw(frame, layers) {
    const { width, height, fx, fy, cx, cy } = frame.camera;
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.min(clientWidth / width, clientHeight / height);
    const [left, top] = [(clientWidth - width * scale) / 2, (clientHeight - height * scale) / 2];
    const context = blank(this.canvas);
    context.drawImage(this.shaded(frame, layers), left, top, width * scale, height * scale);
    if (!layers.has("skeletons")) return;
    const place = ([x, y, z]) =>
      z > 0.05 ? [left + ((fx * x) / z + cx + 0.5) * scale, top + ((fy * y) / z + cy + 0.5) * scale, z] : null;
    const surface = (x, y) => {
      const [column, row] = [Math.floor((x - left) / scale), Math.floor((y - top) / scale)];
      const at = row * width + column;
      return column >= 0 && column < width ? [frame.owners[at], frame.depth[at] / 1000] : [0];
    };
    drawSkeletons(context, frame, place, surface);
  }

  /** Near is light. Slopes are lit from the top left, which shows shapes that distance alone would hide. */
  shaded({ camera: { width, height, fx }, depth, parts }, layers) {
    const pixels = this.bitmap.cleared(width, height);
    const [withDepth, withParts, colours] = [layers.has("depth"), layers.has("parts"), this.colours];
    const reach = Math.ceil(width / 240);
    const diagonal = reach * (width + 1);
    for (let at = 0; at < depth.length; at++) {
      const mm = depth[at];
      const part = withParts ? parts[at] : 0;
      if (!part && !(mm && withDepth)) continue;
      const [before, after] = [depth[Math.max(at - diagonal, 0)], depth[Math.min(at + diagonal, depth.length - 1)]];
      const slope = before && after && mm ? ((before - after) * fx) / (mm * reach * 8) : 0;
      const light = 0.9 + (0.24 * slope) / (1 + Math.abs(slope));
      if (part) {
        const colour = colours[part];
        const gain = Math.min(light, 1);
        pixels[at] = packed(colour[0] * gain, colour[1] * gain, colour[2] * gain);
      } else {
        const level = (18 + 220 * NEARNESS[mm]) * light;
        pixels[at] = packed(level * 0.74, level * 0.87, level);
      }
    }
    return this.bitmap.finished();
  }
}
