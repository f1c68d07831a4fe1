// People as figures in three.js, as in a mirror, with their cursors, silhouettes and events. docs/web.md runs it.
import * as THREE from "three";

const port = new URLSearchParams(location.search).get("port") ?? 8051;
const url = `http://127.0.0.1:${Number(port)}`;
const status = document.getElementById("status");
status.textContent = `Run bodyforest serve --source demo --allow-origin ${location.origin}, and reload.`;
const { Watcher, silhouetteImage } = await import(`${url}/bodyforest.js`);

export const scene = new THREE.Scene();
const eye = new THREE.PerspectiveCamera(60); // where the depth camera is
const renderer = new THREE.WebGLRenderer({ antialias: true, alpha: true });
const sun = new THREE.DirectionalLight("white", 2);
sun.position.set(1, 2, 3);
scene.add(sun, new THREE.AmbientLight("white", 0.8));
scene.scale.x = -1; // the mirror
document.body.append(renderer.domElement);

const BALL = new THREE.SphereGeometry(0.06);
const ROD = new THREE.CylinderGeometry(0.03, 0.03, 1);
const UP = new THREE.Vector3(0, 1, 0);
const figures = new Map(); // by person id

const colourOf = (id) => new THREE.Color().setHSL((id * 0.618) % 1, 0.9, 0.6, THREE.SRGBColorSpace);
/** bodyforest has y down and z forward; three.js has y up and z back. */
const vectorOf = ([x, y, z]) => new THREE.Vector3(x, -y, -z);

/** A ball for each joint, under its name, and a rod from each to its parent. */
function newFigure(id, { joints }) {
  const material = new THREE.MeshStandardMaterial({ color: colourOf(id) });
  const balls = joints.map((name) => Object.assign(new THREE.Mesh(BALL, material), { name }));
  const rods = joints.slice(1).map(() => new THREE.Mesh(ROD, material));
  const group = new THREE.Group().add(...balls, ...rods);
  scene.add(group);
  return { group, balls, rods, material };
}

function showPeople(people, model) {
  for (const [id, { group, material }] of figures) {
    if (people.some((person) => person.id === id)) continue;
    scene.remove(group);
    material.dispose();
    figures.delete(id);
  }
  for (const { id, joints } of people) {
    if (!figures.has(id)) figures.set(id, newFigure(id, model));
    const { balls, rods } = figures.get(id);
    balls.forEach((ball) => ball.position.copy(vectorOf(joints[ball.name].position)));
    rods.forEach((rod, index) => {
      const [from, to] = [balls[model.parents[index + 1]].position, balls[index + 1].position];
      rod.position.lerpVectors(from, to, 0.5);
      rod.scale.y = from.distanceTo(to);
      rod.quaternion.setFromUnitVectors(UP, to.clone().sub(from).normalize());
    });
  }
}

function showCursors(cursors) {
  const rings = cursors.filter((cursor) => cursor.active).map(({ person_id, x, y, state }) => {
    const ring = Object.assign(document.createElement("div"), { className: `cursor ${state}` });
    Object.assign(ring.style, { left: `${100 * x}vw`, top: `${100 * y}vh`, color: colourOf(person_id).getStyle() });
    return ring;
  });
  document.getElementById("cursors").replaceChildren(...rings);
}

function showSilhouettes(maps) {
  const { width, height } = maps?.camera ?? {};
  const context = Object.assign(document.getElementById("silhouettes"), { width, height }).getContext("2d");
  for (const [id, silhouette] of Object.entries(maps?.silhouettes ?? {})) {
    context.drawImage(silhouetteImage(silhouette, colourOf(id).getStyle()), silhouette.left, silhouette.top);
  }
}

const watcher = new Watcher(url, {
  maps: ["silhouettes"],
  upright: true,
  onEvent: ({ person_id, name }) => (status.textContent = `Person ${person_id}: ${name}`),
  onProblem: (text) => (status.textContent = text ?? ""),
  onInfo: () => (status.textContent = ""),
});

let shown;
renderer.setAnimationLoop(() => {
  const { result, info } = watcher;
  if (result === shown) return;
  shown = result;
  showPeople(result?.people ?? [], info?.model);
  showCursors(result?.cursors ?? []);
  showSilhouettes(result?.maps);
  renderer.render(scene, eye);
});

function fitWindow() {
  renderer.setSize(innerWidth, innerHeight);
  eye.aspect = innerWidth / innerHeight;
  eye.updateProjectionMatrix();
}
addEventListener("resize", fitWindow);
fitWindow();
