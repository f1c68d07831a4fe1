// One model's view of one source.
import { Watcher } from "./bodyforest.js";
import { element, item, say } from "./elements.js";
import { FlatView } from "./flat.js";
import { colourOf, prepare } from "./frame.js";
import { SceneView } from "./scene.js";

const FIGURES_MS = 500;
const EVENTS_LISTED = 8;
const EVENT_TAG_MS = 1500;

export class Panel {
  recent = [];
  figuresAt = 0;
  lastEvents = new Map(); // by person

  /** `request` has the token, source, model and camera. */
  constructor(request, orbit) {
    Object.assign(this, { request, orbit });
    this.element = document.getElementById("panel").content.firstElementChild.cloneNode(true);
    this.find("h2").textContent = request.model;
    this.find(".reset").onclick = () => orbit.reset();
    this.watcher = new Watcher(new URL(".", location.href), {
      ...request,
      maps: ["depth", "parts", "silhouettes"],
      upright: true,
      onInfo: (info) => this.begin(info),
      onProblem: (text) => this.showProblem(text),
      onEvent: (event) => this.addEvent(event),
      // The next result is asked for when this one is drawn, so a slow page never falls behind.
      onResult: (result) => new Promise((done) => (this.fresh = { result, done })),
    });
  }

  find(selector) {
    return this.element.querySelector(selector);
  }

  begin({ model, backend }) {
    this.find(".backend").textContent = `on ${backend}`;
    const labels = model.labels.map((label, index) => item("■", `rgb(${model.colours[index]})`, label));
    this.find(".labels").replaceChildren(...(model.has_body_parts ? [] : labels.slice(1)));
    this.find("[data-figure=people]").parentElement.hidden = !model.joints.length;
    this.flat = new FlatView(this.find(".flat"), model.colours);
    this.scene = new SceneView(this.find(".scene"), model.colours, this.orbit);
    this.frame = this.fresh = null;
  }

  /** What was true of the last frame goes, since it may no longer be. */
  showProblem(text) {
    if (!text) return;
    say(this.find(".problem"), text.replace(/^(the|no) /, (word) => word[0].toUpperCase() + word.slice(1)));
    this.element.querySelectorAll("[data-figure]").forEach((figure) => (figure.textContent = "-"));
    this.find(".noun").textContent = "people";
    for (const list of [".people", ".cameras", ".notes"]) this.find(list).replaceChildren();
    this.fresh?.done();
    Object.assign(this, { fresh: null, recent: [] });
  }

  addEvent({ name, person_id: id, timestamp }) {
    const [list, line] = [this.find(".events"), item(`#${id}`, colourOf(id), name)];
    line.append(element("time", {}, new Date(timestamp * 1000).toLocaleTimeString()));
    list.prepend(line);
    list.children[EVENTS_LISTED]?.remove();
    this.lastEvents.set(id, { name, until: performance.now() + EVENT_TAG_MS });
  }

  /** Called for each frame of the screen; draws only what has changed. */
  draw(layers) {
    const { fresh } = this;
    if (fresh) {
      this.fresh = null;
      fresh.done();
      this.take(fresh.result);
    }
    if (!this.frame) return;
    const changed = fresh || layers !== this.layers;
    if (changed) this.flat.draw(this.frame, layers);
    if (changed || this.orbit.moved) this.scene.draw(this.frame, layers);
    this.layers = layers;
  }

  take(result) {
    this.lastEvents.forEach(({ until }, id) => until < performance.now() && this.lastEvents.delete(id));
    const frame = (this.frame = prepare(result, this.watcher.info, (id) => this.lastEvents.get(id)?.name));
    const aspect = frame.camera.width / frame.camera.height;
    this.element.style.setProperty("--aspect", Math.min(Math.max(aspect, 4 / 3), 2));
    say(this.find(".problem"), "");
    this.find(".people").replaceChildren(...frame.people.map(describePerson), ...frame.hands.map(describeHand));
    this.find(".cameras").replaceChildren(...frame.cameras.map(describeCamera));
    const notes = [...result.warnings, ...(frame.floor ? [] : ["No floor is in view, so the 3D view may be tilted."])];
    this.find(".notes").replaceChildren(...notes.map((note) => element("li", {}, note)));
    this.find(".events").hidden = !result.events;
    this.count(result);
  }

  count(result) {
    const now = performance.now();
    this.recent.push({ at: now, inference: result.inference_ms, latency: result.latency_ms });
    while (this.recent.length > 2 && this.recent[0].at < now - 2000) this.recent.shift();
    const figure = (name, text) => (this.find(`[data-figure=${name}]`).textContent = text);
    figure("people", result.people.length);
    this.find(".noun").textContent = result.people.length === 1 ? "person" : "people";
    if (now - this.figuresAt < FIGURES_MS || this.recent.length < 2) return;
    this.figuresAt = now;
    const median = (key) => this.recent.map((one) => one[key]).sort((a, b) => a - b)[this.recent.length >> 1];
    figure("rate", ((1000 * (this.recent.length - 1)) / (now - this.recent[0].at)).toFixed(0));
    figure("inference", median("inference").toFixed(1));
    figure("latency", median("latency").toFixed(1));
  }

  close() {
    this.watcher.close();
  }
}

function describePerson({ id, colour, posture, points, seen }) {
  const [away, count] = [Math.hypot(...points[0]).toFixed(1), seen.filter(Boolean).length];
  const facts = [`${away} m away`, `${count} of ${seen.length} joints seen`];
  return item(`#${id}`, colour, (posture === "unknown" ? facts : [posture, ...facts]).join(", "));
}

function describeHand({ id, side, colour, state }) {
  return item(`${id === null ? "" : `#${id} `}${side} hand`, colour, state);
}

function describeCamera({ name, live, isShown }) {
  return item(name, live ? "#8fc7ff" : "var(--warning)", isShown ? "shown" : live ? "live" : "no frames");
}
