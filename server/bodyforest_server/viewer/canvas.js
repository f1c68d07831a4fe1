// Drawing that both views share.

/** A colour as one element of a Uint32Array over ImageData. */
export const packed = (red, green, blue) => 0xff000000 | (blue << 16) | (green << 8) | red;

/** Pixels to write one by one, and a canvas from which they can be drawn at any size. */
export class Bitmap {
  canvas = document.createElement("canvas");

  cleared(width, height) {
    if (this.image?.width !== width || this.image.height !== height) {
      Object.assign(this.canvas, { width, height });
      this.image = new ImageData(width, height);
    }
    return new Uint32Array(this.image.data.buffer).fill(0);
  }

  finished() {
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
    return this.canvas;
  }
}

/** A blank context of the canvas's size on the page, in CSS pixels. */
export function blank(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

/** A rounded label above a place on the canvas. */
export function drawTag(context, text, colour, [x, y], fontPx = 12) {
  context.font = `600 ${fontPx}px Inter, system-ui, sans-serif`;
  const [width, height] = [context.measureText(text).width + fontPx, 1.5 * fontPx];
  const top = Math.max(y - height - 2, 2);
  Object.assign(context, { textAlign: "center", fillStyle: colour }).beginPath();
  context.roundRect(x - width / 2, top, width, height, height / 2);
  context.fill();
  context.fillStyle = "#0b0f14";
  context.fillText(text, x, top + 1.1 * fontPx);
}

const PIECE_PX = 4; // a bone is hidden or shown in pieces of this length
const MAX_PIECES = 100;

/**
 * Draws people and hands from far to near, but not where someone else is in front. Bones to inferred joints are dashed.
 * `place(point)` gives [x, y, metres away] on the canvas, or null behind the eye.
 * `surface(x, y)` gives [id, metres away] of the person who is shown there, with an id of 0 for nobody.
 */
export function drawSkeletons(context, { people, hands }, place, surface) {
  const away = ({ points }) => place(points[0])?.[2] ?? 0;
  for (const owner of [people, hands].flatMap((some) => some.toSorted((a, b) => away(b) - away(a)))) {
    const isShown = ([x, y, awayM]) => {
      const [id, surfaceM] = surface(x, y);
      return !id || id === owner.id || surfaceM > awayM;
    };
    drawSkeleton(context, owner, place, isShown);
  }
}

function drawSkeleton(context, owner, place, isShown) {
  const { parents, size, tag } = owner;
  const points = owner.points.map((point, joint) => (owner.hidden?.[joint] ? null : place(point)));
  const [solid, dashed] = [new Path2D(), new Path2D()];
  parents.forEach((parent, joint) => {
    const path = owner.seen[joint] && owner.seen[parent] ? solid : dashed;
    if (points[joint] && points[parent]) addBone(path, points[parent], points[joint], isShown);
  });
  Object.assign(context, { lineCap: "round", lineJoin: "round" });
  for (const [colour, width] of [["#000a", 5], [owner.colour, 2.5]]) {
    for (const [path, share, dashes] of [[dashed, 0.6, [2, 5]], [solid, 1, []]]) {
      Object.assign(context, { strokeStyle: colour, lineWidth: size * width * share }).setLineDash(dashes);
      context.stroke(path);
    }
  }
  Object.assign(context, { fillStyle: "#fff", strokeStyle: "#000c", lineWidth: 1 });
  points.forEach((point, joint) => {
    if (!point || !owner.seen[joint] || !isShown(point)) return;
    context.beginPath();
    context.arc(point[0], point[1], 3 * size, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  });

  const [x, y, z] = owner.points.reduce((highest, point) => (point[1] < highest[1] ? point : highest));
  const above = place([x, y - owner.tagAboveM, z]);
  if (above && tag && isShown(above)) drawTag(context, tag, owner.colour, above, 6 + 6 * size);
}

function addBone(path, from, to, isShown) {
  const pieces = Math.min(Math.ceil(Math.hypot(to[0] - from[0], to[1] - from[1]) / PIECE_PX) || 1, MAX_PIECES);
  let wasShown = false;
  for (let piece = 0; piece <= pieces; piece++) {
    const point = from.map((value, axis) => value + ((to[axis] - value) * piece) / pieces);
    const shown = isShown(point);
    if (shown) path[wasShown ? "lineTo" : "moveTo"](point[0], point[1]);
    wasShown = shown;
  }
}
