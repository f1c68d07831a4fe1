// A client of `bodyforest serve`, for browsers and Node. It needs no build step. docs/web.md is the manual.

const SILENCE_MS = 2000; // a sound server says something every second
const RETRY_MS = 1000;
// How much longer a silent connection is kept. It grows, so that maps get through a slow network.
const [MIN_PATIENCE_MS, MAX_PATIENCE_MS] = [1000, 16000];

/** The server's sources and models. An error has the HTTP `status`, if there was an answer: 401 for a wrong token. */
export async function serverInfo(url, { token = "" } = {}) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const response = await fetch(address(url, "info"), { headers, signal: AbortSignal.timeout(2 * SILENCE_MS) });
  if (response.ok) return response.json();
  throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
}

/** Follows one source until `close()`, and reconnects by itself. */
export class Watcher {
  /** The model's labels and joints, once connected. */
  info = null;
  /** The newest result, or null while there is a problem. */
  result = null;
  /** Why no results are coming, or null. */
  problem = null;

  #url;
  #request;
  #handlers;
  #socket;
  #timer;
  #heardAt;
  #patienceMs = MIN_PATIENCE_MS;

  /**
   * `url` is the server's HTTP address. The options are the fields of a request, and any of these functions:
   * onInfo(info), for each connection; onEvent(event), for each event; onProblem(text or null), for each change; and
   * onResult(result). The next result is asked for when that returns, or when the promise that it returns settles.
   */
  constructor(url, { onInfo, onResult, onEvent, onProblem = (text) => text && console.warn(text), ...request } = {}) {
    this.#url = address(url, "results");
    this.#request = JSON.stringify({ ...request, paced: true });
    this.#handlers = { onInfo, onResult, onEvent, onProblem };
    this.#connect();
  }

  close() {
    clearTimeout(this.#timer);
    Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(this.#url.href.replace(/^http/, "ws")));
    let maps;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => socket.send(this.#request);
    socket.onmessage = ({ data }) => {
      const silentMs = this.#listen();
      if (typeof data === "string") return this.#take(JSON.parse(data), maps, socket);
      maps = data;
      this.#patienceMs = Math.min(Math.max(silentMs, MIN_PATIENCE_MS), MAX_PATIENCE_MS);
    };
    socket.onclose = ({ code }) => {
      this.#after(RETRY_MS, () => this.#connect());
      if (![1008, 1013].includes(code)) this.#report(this.#noAnswer()); // with those two the server has said why
    };
    this.#listen();
  }

  /** Starts the wait for the next message, and returns how long the last wait was. */
  #listen() {
    this.#after(SILENCE_MS, () => {
      this.#after(this.#patienceMs, () => {
        this.#patienceMs = Math.min(2 * this.#patienceMs, MAX_PATIENCE_MS);
        this.close();
        this.#connect();
      });
      this.#report(this.#noAnswer());
    });
    const before = this.#heardAt;
    this.#heardAt = performance.now();
    return this.#heardAt - before;
  }

  #after(delayMs, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, delayMs);
  }

  #take(message, maps, socket) {
    if (message.type === "info") this.#tell("onInfo", (this.info = message));
    if (message.type === "status" && message.problem) this.#report(message.problem);
    if (message.type !== "result") return;
    if (message.maps) addPixels(message.maps, maps);
    this.#report(null);
    this.result = message;
    for (const event of message.events ?? []) this.#tell("onEvent", event);
    this.#tell("onResult", message).finally(() => socket.readyState === WebSocket.OPEN && socket.send("next"));
  }

  #report(problem) {
    if (problem) this.result = null;
    if (problem !== this.problem) this.#tell("onProblem", (this.problem = problem));
  }

  /** An error in a handler becomes an unhandled rejection, so the other handlers and the stream go on. */
  async #tell(name, value) {
    await this.#handlers[name]?.(value);
  }

  #noAnswer() {
    const page = globalThis.location?.origin;
    const mayBeRefused = !this.info && page && page !== this.#url.origin;
    return `the server does not answer${mayBeRefused ? `, or was not started with --allow-origin ${page}` : ""}`;
  }
}

/** A canvas with a silhouette in a CSS colour, to draw at its `left` and `top` or to use as a texture. */
export function silhouetteImage({ width, height, data }, colour = "white") {
  const context = new OffscreenCanvas(width, height).getContext("2d");
  const image = new ImageData(width, height);
  for (let at = 0; at < data.length; at++) image.data[4 * at + 3] = data[at];
  context.putImageData(image, 0, 0);
  Object.assign(context, { globalCompositeOperation: "source-in", fillStyle: colour }).fillRect(0, 0, width, height);
  return context.canvas;
}

function addPixels({ depth, parts, person_map, silhouettes = {} }, buffer) {
  for (const map of [depth, parts, person_map, ...Object.values(silhouettes)].filter(Boolean)) {
    map.data = new (map === depth ? Uint16Array : Uint8Array)(buffer, map.offset, map.width * map.height);
  }
}

function address(url, path) {
  if (!/^https?:\/\//i.test(url)) throw new TypeError(`give the server's address as http://HOST:PORT, not ${url}`);
  return new URL(path, String(url).replace(/\/?$/, "/"));
}
