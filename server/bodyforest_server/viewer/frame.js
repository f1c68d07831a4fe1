// A result, made ready to draw: everything in the frame of the camera whose maps it has.

const IDENTITY = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]];
const CAMERA_M = [0.12, 0.08, 0.2]; // half the width, half the height and the length of a camera's pyramid

export const colourOf = (id) => (id === null ? "#e4ebf2" : `hsl(${(50 + id * 222.5) % 360} 100% 72%)`);

/** `recentEvent(id)` gives the name of what that person has just done, if anything. */
export function prepare(result, { model, hand: handSchema }, recentEvent) {
  const { camera, camera_to_world: pose = IDENTITY, camera_name: shown, depth, parts, silhouettes } = result.maps;
  const turnBack = (direction) => [0, 1, 2].map((axis) => direction.reduce((sum, d, i) => sum + pose[i][axis] * d, 0));
  const fromWorld = (point) => turnBack(point.map((value, axis) => value - pose[axis][3]));

  function skeleton(owner, schema, id) {
    const joints = schema.joints.map((name) => owner.joints[name]);
    const points = joints.map((joint) => fromWorld(joint.position));
    const seen = joints.map((joint) => joint.state === "tracked");
    return { ...owner, id, joints, points, seen, parents: schema.parents, colour: colourOf(id) };
  }
  const people = result.people.toSorted((a, b) => a.id - b.id).map((person) => ({
    ...skeleton(person, model, person.id),
    tag: [`#${person.id}`, recentEvent(person.id)].filter(Boolean).join(" "),
    size: 1,
    tagAboveM: model.radius_m / 7,
  }));
  const inOrder = (a, b) => (a.person_id ?? Infinity) - (b.person_id ?? Infinity) || a.side.localeCompare(b.side);
  const hands = (result.hands ?? []).toSorted(inOrder).map((hand) => ({
    ...skeleton(hand, handSchema, hand.person_id),
    hidden: handSchema.joints.map((name) => hand.joints[name].confidence === 0),
    tag: hand.state === "unknown" ? "" : hand.state,
    size: 0.5,
    tagAboveM: 0.02,
  }));
  const cameras = Object.entries(result.cameras ?? {}).map(([name, { live, camera_to_world: own }]) => ({
    name,
    live,
    isShown: name === shown,
    points: own && pyramid(own).map(fromWorld),
  }));
  // The floor is `up . point + heightM = 0`.
  const floor = result.floor && {
    up: turnBack(result.floor.normal),
    heightM: result.floor.normal.reduce((sum, value, axis) => sum + value * pose[axis][3], result.floor.height_m),
  };
  const owners = ownersOf(silhouettes, camera);
  return { camera, depth: depth.data, parts: parts.data, owners, people, hands, cameras, floor };
}

/** The apex, and then the four corners. */
function pyramid(pose) {
  const [x, y, z] = CAMERA_M;
  return [[0, 0, 0], [-x, -y, z], [x, -y, z], [x, y, z], [-x, y, z]].map((point) =>
    pose.slice(0, 3).map((row) => point.reduce((sum, value, axis) => sum + row[axis] * value, row[3])),
  );
}

/** The id of the person at each pixel, or 0. */
function ownersOf(silhouettes, camera) {
  const owners = new Uint32Array(camera.width * camera.height);
  for (const [key, { left, top, width, height, data }] of Object.entries(silhouettes)) {
    const id = Number(key);
    for (let row = 0; row < height; row++) {
      const start = (top + row) * camera.width + left;
      for (let column = 0; column < width; column++) if (data[row * width + column]) owners[start + column] = id;
    }
  }
  return owners;
}
