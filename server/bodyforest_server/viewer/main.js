// The page: its controls, its legend, and a panel for each chosen model.
import { serverInfo } from "./bodyforest.js";
import { byId, element, say } from "./elements.js";
import { Orbit } from "./orbit.js";
import { Panel } from "./panel.js";

const ASK_EVERY_MS = 1000; // what the server offers, which a restart may change

const notice = (text) => say(byId("notice"), text);
const ticked = (id) => [...byId(id).querySelectorAll(":checked")].map((box) => box.name);
const turning = document.querySelector("[name=turning]");
const orbit = new Orbit(() => (turning.checked = false)); // shared, so that all models are seen from one side

let token = "";
let offer = null; // the sources and models that the page was built for
let panels = [];
let layers;
let timer;
let questions = 0;

/** Asks now, and again and again. Only the newest question's answer counts. */
async function followServer() {
  clearTimeout(timer);
  const question = ++questions;
  const answer = await serverInfo(new URL(".", location.href), { token }).catch((error) => error);
  if (question !== questions) return;
  timer = setTimeout(followServer, ASK_EVERY_MS);
  if (answer.status === 401) return askForToken();
  byId("login").hidden = true;
  if (answer instanceof Error) return panels.length || notice("The server does not answer.");
  if (JSON.stringify(answer) !== JSON.stringify(offer)) build(answer);
  arrange();
}

function askForToken() {
  if (token) notice(offer ? "The server has a new token." : "That token is wrong.");
  else if (byId("login").hidden) notice("");
  [token, offer] = ["", null];
  byId("login").hidden = false;
  arrange();
}

/** What was chosen stays so, if the server still has it. */
function build(info) {
  offer = info;
  fill(byId("source"), info.sources.map(({ name }) => new Option(name, name)));
  const kept = ticked("models").filter((name) => info.models.some((model) => model.name === name));
  const chips = info.models.map(({ name }, index) => {
    const box = element("input", { type: "checkbox", name, checked: kept.length ? kept.includes(name) : !index });
    return element("label", { className: "chip" }, box, name, index ? "" : element("small", {}, "default"));
  });
  byId("models").replaceChildren(element("legend", {}, "Models"), ...chips);
  const cameras = info.sources.flatMap((source) => source.cameras); // a server has at most one rig
  fill(byId("camera"), [new Option("any", ""), ...cameras.map((name) => new Option(name, name))]);
  const body = info.models.find((model) => model.has_body_parts);
  byId("parts").replaceChildren(...(body ? legendOf(body) : []));
}

function fill(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options);
  if (options.some((option) => option.value === chosen)) select.value = chosen;
}

/** Of the body's parts, each with its left and its right colour. A panel names any other labels itself. */
function legendOf({ labels, colours }) {
  const swatch = (part) => element("i", { title: part, style: `background: rgb(${colours[labels.indexOf(part)]})` });
  const sides = Map.groupBy(labels.slice(1), (part) => part.replace(/^(left|right)_/, ""));
  const label = (name) => element("span", {}, name.replace("_", " "));
  return [...sides].map(([name, parts]) => element("li", {}, label(name), ...parts.map(swatch)));
}

/** Makes the page agree with the controls. A rig runs only the default model. */
function arrange() {
  const source = offer?.sources.find(({ name }) => name === byId("source").value);
  const isRig = source?.cameras.length > 0;
  byId("models").querySelectorAll("input").forEach((box, index) => {
    box.disabled = isRig;
    if (isRig) box.checked = !index;
  });
  const models = source ? offer.models.filter(({ name }) => ticked("models").includes(name)) : [];
  const camera = isRig ? byId("camera").value : "";
  showPanels(models.map(({ name }) => ({ token, source: source.name, model: name, camera })));
  byId("controls").hidden = !source;
  byId("camera").parentElement.hidden = !isRig;
  byId("legend").hidden = !models.some((model) => model.has_body_parts);
  if (source) notice(models.length ? "" : "Choose a model.");
  else if (offer) notice("This server has no camera of its own. Start it with --source realsense, or --source demo.");
}

function showPanels(requests) {
  const kept = requests.map(
    (request) =>
      panels.find((panel) => JSON.stringify(panel.request) === JSON.stringify(request)) ?? new Panel(request, orbit),
  );
  if (kept.length === panels.length && kept.every((panel, index) => panel === panels[index])) return;
  panels.filter((panel) => !kept.includes(panel)).forEach((panel) => panel.close());
  panels = kept;
  byId("panels").replaceChildren(...panels.map((panel) => panel.element));
}

function animate(now) {
  requestAnimationFrame(animate);
  orbit.advance(now, turning.checked);
  panels.forEach((panel) => panel.draw(layers));
}

const readLayers = () => (layers = new Set(ticked("layers")));
byId("layers").addEventListener("change", readLayers);
byId("controls").addEventListener("change", arrange);
addEventListener("resize", readLayers); // a new set, so that all is drawn again
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = byId("token").value.trim();
  if (/[^!-~]/.test(typed)) return notice("That token is wrong: it may hold only ASCII letters, digits and signs.");
  token = typed;
  followServer();
});
turning.checked = !matchMedia("(prefers-reduced-motion: reduce)").matches;
readLayers();
followServer();
requestAnimationFrame(animate);
