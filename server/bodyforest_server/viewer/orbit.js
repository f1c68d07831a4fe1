// From which side and how near the 3D view looks, and the mouse, fingers and keys that change that.

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

const HOME = { yaw: 0.5, pitch: 0.3, zoom: 1, phase: 0.6 };
const PX_A_RADIAN = 150;
const KEYS = {
  ArrowLeft: { yaw: -0.15 },
  ArrowRight: { yaw: 0.15 },
  ArrowUp: { pitch: -0.15 },
  ArrowDown: { pitch: 0.15 },
  "+": { zoom: 1.2 },
  "=": { zoom: 1.2 },
  "-": { zoom: 1 / 1.2 },
};

/** It swings to and fro until someone turns it, which calls `onTurn`. */
export class Orbit {
  constructor(onTurn) {
    this.onTurn = onTurn;
    this.reset();
  }

  reset() {
    Object.assign(this, HOME, { touched: true });
  }

  advance(now, turning) {
    if (turning) {
      const before = Math.sin(this.phase);
      this.phase += Math.min(now - (this.now ?? now), 100) / 3000;
      this.yaw += 0.9 * (Math.sin(this.phase) - before);
    }
    Object.assign(this, { now, moved: turning || this.touched, touched: false });
  }

  move({ yaw = 0, pitch = 0, zoom = 1 }) {
    this.yaw += yaw;
    this.pitch = clamp(this.pitch + pitch, -0.3, 1.5);
    this.zoom = clamp(this.zoom * zoom, 0.3, 6);
    this.touched = true;
    if (yaw || pitch) this.onTurn();
  }

  /** A finger that moves up or down scrolls the page, and so does the wheel until the view has the focus. */
  follow(canvas) {
    const pointers = new Map();
    const spread = ([a, b] = pointers.values()) => Math.hypot(a.x - b.x, a.y - b.y) || 1;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, event);
    };
    canvas.onlostpointercapture = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
    canvas.onpointermove = (event) => {
      const last = pointers.get(event.pointerId);
      if (!last) return;
      const spreadBefore = pointers.size > 1 && spread();
      pointers.set(event.pointerId, event);
      if (spreadBefore) return this.move({ zoom: spread() / spreadBefore });
      const [across, down] = [event.x - last.x, event.y - last.y];
      const mayBeScrolling = event.pointerType === "touch" && Math.abs(down) > Math.abs(across);
      if (!mayBeScrolling) this.move({ yaw: across / PX_A_RADIAN, pitch: down / PX_A_RADIAN });
    };
    canvas.onwheel = (event) => {
      if (!event.ctrlKey && document.activeElement !== canvas) return; // a touchpad's pinch comes with ctrlKey
      event.preventDefault();
      this.move({ zoom: Math.exp(-event.deltaY / (event.ctrlKey ? 200 : 800)) });
    };
    canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "Home") this.reset();
      else if (event.key in KEYS) this.move(KEYS[event.key]);
      else return;
      event.preventDefault();
    };
  }
}
