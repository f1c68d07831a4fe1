// The 3D view: the depth as points, the floor, and skeletons, seen from an eye that circles the people.
import { Bitmap, blank, drawSkeletons, drawTag, packed } from "./canvas.js";
import { clamp } from "./orbit.js";

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const mix = (a, ofA, b, ofB) => a.map((value, axis) => value * ofA + b[axis] * ofB);
const unit = (a) => a.map((value) => value / Math.hypot(...a));

const NEAR_M = 0.05;
const FOCAL = 1.25; // in the canvas's shorter sides
const FIT = Math.hypot(1, 2 * FOCAL); // from this many of its radii away, a sphere just fills that side
const MAX_DOT_PX = 8;
const GRID_M = 0.5;
const GRID_LINES = 6; // each way from the middle
const FOLLOW_MS = 400; // in which the eye catches up with the people
const NOBODY = { middle: [0, 0, 3], radius: 1.5 };

/** A sphere round these points, with room for flesh and tags. */
function sphereOf(points) {
  const [low, high] = [Math.min, Math.max].map((end) => [0, 1, 2].map((axis) => end(...points.map((p) => p[axis]))));
  const middle = mix(low, 0.5, high, 0.5);
  return { middle, radius: 0.1 + 1.15 * Math.max(...points.map((point) => Math.hypot(...mix(point, 1, middle, -1)))) };
}

export class SceneView {
  bitmap = new Bitmap();

  constructor(canvas, colours, orbit) {
    Object.assign(this, { canvas, colours, orbit });
    orbit.follow(canvas);
  }

  draw(frame, layers) {
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    if (!width || !height) return;
    const eye = this.eye(frame, Math.min(width, height));
    const place = (point) => {
      const offset = mix(point, 1, eye.position, -1);
      const away = dot(offset, eye.forward);
      const scale = eye.focal / away;
      if (!(away > NEAR_M)) return null;
      return [width / 2 + dot(offset, eye.right) * scale, height / 2 + dot(offset, eye.down) * scale, away];
    };
    const surface = (x, y) => {
      const at = Math.floor(y) * width + Math.floor(x);
      return x >= 0 && x < width ? [this.owners[at], this.nearest[at]] : [0];
    };
    const context = blank(this.canvas);
    if (frame.floor) this.drawFloor(context, frame.floor, eye, place);
    context.drawImage(this.points(frame, layers, eye, width, height), 0, 0);
    frame.cameras.forEach((camera) => drawCamera(context, camera, place));
    if (layers.has("skeletons")) drawSkeletons(context, frame, place, surface);
  }

  /** Eases the sphere in view toward the people, or else the hands. It jumps where easing would lose them. */
  follow({ people, hands, cameras }) {
    const shown = people.length ? people : hands;
    const points = [...shown, ...cameras].flatMap((one) => one.points ?? []);
    const wanted = points.length ? sphereOf(points) : (this.sphere ?? NOBODY);
    const [now, { middle, radius }] = [performance.now(), this.sphere ?? wanted];
    const isFar = Math.hypot(...mix(wanted.middle, 1, middle, -1)) > radius / 2;
    const kept = this.hadAnyone && !isFar ? Math.exp((this.followedAt - now) / FOLLOW_MS) : 0;
    this.sphere = {
      middle: mix(middle, kept, wanted.middle, 1 - kept),
      radius: Math.max(radius * kept + wanted.radius * (1 - kept), wanted.radius / 1.15),
    };
    Object.assign(this, { followedAt: now, hadAnyone: shown.length > 0 });
  }

  /** The eye's place and axes in the camera's frame. The floor, where it is known, is level. */
  eye(frame, shorterSide) {
    this.follow(frame);
    const up = frame.floor?.up ?? [0, -1, 0];
    const side = unit(mix([1, 0, 0], 1, up, -up[0]));
    const ahead = cross(up, side);
    const { yaw, pitch, zoom } = this.orbit;
    const forward = mix(mix(ahead, Math.cos(yaw), side, Math.sin(yaw)), Math.cos(pitch), up, -Math.sin(pitch));
    const right = unit(cross(forward, up));
    const position = mix(this.sphere.middle, 1, forward, (-FIT * this.sphere.radius) / zoom);
    return { position, forward, right, down: cross(forward, right), side, ahead, focal: FOCAL * shorterSide };
  }

  drawFloor(context, { up, heightM }, { side, ahead }, place) {
    const [across, along] = [side, ahead].map((axis) => Math.round(dot(this.sphere.middle, axis) / GRID_M));
    const corner = (i, j) =>
      place(mix(mix(side, (across + i) * GRID_M, ahead, (along + j) * GRID_M), 1, up, -heightM));
    context.lineWidth = 1;
    for (let line = -GRID_LINES; line <= GRID_LINES; line++) {
      for (let step = -GRID_LINES; step < GRID_LINES; step++) {
        const fade = 1 - Math.hypot(line, step + 0.5) / (GRID_LINES + 1);
        context.strokeStyle = `rgb(95 214 160 / ${Math.max(0, 0.5 * fade)})`;
        context.beginPath();
        for (const ends of [[corner(line, step), corner(line, step + 1)], [corner(step, line), corner(step + 1, line)]]) {
          if (ends.includes(null)) continue;
          context.moveTo(ends[0][0], ends[0][1]);
          context.lineTo(ends[1][0], ends[1][1]);
        }
        context.stroke();
      }
    }
  }

  /** People are dots that touch, nearest on top. The room is sparse single dots that never cover them. */
  points({ camera, depth, parts, owners }, layers, { position, right, down, forward, focal }, width, height) {
    const pixels = this.bitmap.cleared(width, height);
    if (this.nearest?.length !== pixels.length) {
      Object.assign(this, { nearest: new Float32Array(pixels.length), owners: new Uint32Array(pixels.length) });
    }
    const [nearest, shownOwners] = [this.nearest.fill(Infinity), this.owners.fill(0)];
    const [withDepth, withParts] = [layers.has("depth"), layers.has("parts")];
    const colours = this.colours.map((colour) => packed(...colour.map((channel) => channel * 0.85)));
    const roomStep = Math.ceil(camera.width / 220);
    const offset = [0, 0, 0];
    for (let row = 0; row < camera.height; row++) {
      for (let column = 0; column < camera.width; column++) {
        const at = row * camera.width + column;
        const part = withParts ? parts[at] : 0;
        if (!depth[at] || (!part && (!withDepth || row % roomStep || column % roomStep))) continue;
        const z = depth[at] / 1000;
        offset[0] = ((column - camera.cx) / camera.fx) * z - position[0];
        offset[1] = ((row - camera.cy) / camera.fy) * z - position[1];
        offset[2] = z - position[2];
        const away = dot(offset, forward);
        const x = Math.floor(width / 2 + (dot(offset, right) * focal) / away);
        const y = Math.floor(height / 2 + (dot(offset, down) * focal) / away);
        const size = Math.min(Math.ceil((z * focal) / (camera.fx * away) + 0.25), MAX_DOT_PX);
        if (away < NEAR_M || x < 0 || y < 0 || x > width - size || y > height - size) continue;
        const spot = y * width + x;
        if (!part) {
          const level = clamp(230 - 17 * away, 70, 180);
          if (nearest[spot] === Infinity) pixels[spot] = packed(level * 0.7, level * 0.85, level);
          continue;
        }
        for (let corner = 0; corner < size * size; corner++) {
          const covered = spot + (corner % size) + Math.floor(corner / size) * width;
          if (away >= nearest[covered]) continue;
          nearest[covered] = away;
          shownOwners[covered] = owners[at];
          pixels[covered] = colours[part];
        }
      }
    }
    return this.bitmap.finished();
  }
}

function drawCamera(context, { name, live, points }, place) {
  const [apex, ...corners] = points?.map(place) ?? [null];
  if (!apex || corners.includes(null)) return;
  const colour = live ? "#8fc7ff" : "#8b9bad";
  Object.assign(context, { strokeStyle: colour, lineWidth: 1.5 }).beginPath();
  corners.forEach((corner, index) => {
    context.moveTo(apex[0], apex[1]);
    for (const [x, y] of [corner, corners[(index + 1) % 4]]) context.lineTo(x, y);
  });
  context.stroke();
  drawTag(context, name, colour, [apex[0], apex[1] - 8]);
}
