// Where each node of an incident's subgraph goes. The same alert always gives the same picture.

export const WIDTH = 860, HEIGHT = 480;
const LABELLED = 24, USUAL_EACH = 3, STAR_SHARE = 0.7;

/** The nodes, by id, with the odd edges and then the usual ones among them. */
export function layout(alert) {
  const parties = new Set(alert.nodes.map((party) => party.id));
  const [centre] = parties;
  const quoted = [...alert.pairs, ...alert.samples.map(({ src, dst }) => [String(src), String(dst)])];
  const pairs = [...new Map(quoted.map((pair) => [JSON.stringify(pair), pair])).values()];
  const oddIds = new Set([centre, ...pairs.flat()]);
  const isStar = pairs.filter((pair) => pair.includes(centre)).length >= STAR_SHARE * pairs.length;

  const contacts = alert.profiles
    .filter(({ id }) => (isStar ? id === centre : oddIds.has(id)))
    .flatMap(({ id, contacts }) => contacts.slice(0, isStar ? undefined : USUAL_EACH).map((contact) => ({ of: id, ...contact })));
  const usualIds = [...new Set(contacts.map(({ id }) => id))].filter((id) => !oddIds.has(id));
  const edges = [
    ...contacts.map(({ of, id, role, edges }) => ({ kind: "usual", count: edges, ends: role === "dst" ? [of, id] : [id, of] })),
    ...pairs.map((ends) => ({ kind: "odd", ends })),
  ];
  const placed = isStar ? star(centre, [...oddIds].slice(1), usualIds) : ring(oddIds, parties, edges, usualIds);
  const describe = (node) => ({ ...node, kind: oddIds.has(node.id) ? "odd" : "usual", isMain: parties.has(node.id) });
  return { isStar, edges, nodes: new Map(placed.map((node) => [node.id, describe(node)])) };
}

/** Usual contacts on the left of one node, and its odd peers on the right. */
function star(centre, oddIds, usualIds) {
  const middle = { id: centre, x: WIDTH * 0.44, y: HEIGHT / 2 + 10, side: "below" };
  const arc = (ids, reach, height, side) => ids.map((id, place) => {
    const rise = (place - (ids.length - 1) / 2) * Math.min(height / ids.length, 44);
    return { id, side, x: middle.x + reach * Math.sqrt(1 - (rise / (0.62 * height)) ** 2), y: middle.y + rise };
  });
  return [
    ...arc(usualIds, -215, 400, "left"),
    ...arc(oddIds.slice(LABELLED), 235, 330, null),
    ...arc(oddIds.slice(0, LABELLED), 320, 430, "right"),
    middle,
  ];
}

/** The nodes that odd edges join on a ring, and outside it those that hang on one of them. */
function ring(oddIds, parties, edges, usualIds) {
  const peers = (id, kind) => edges.filter((edge) => edge.ends.includes(id) && (!kind || edge.kind === kind)).flatMap((edge) => edge.ends);
  const isInner = (id) => parties.has(id) || new Set(peers(id, "odd")).size > 2;
  const inner = new Set();
  const walk = (id) => {
    if (inner.has(id) || !isInner(id)) return;
    inner.add(id);
    peers(id, "odd").forEach(walk);
  };
  oddIds.forEach(walk);
  const order = [...inner], turn = 2 * Math.PI;
  const anchor = (id) => Math.max(order.findIndex((each) => peers(id).includes(each)), 0);
  const outer = [...oddIds, ...usualIds].filter((id) => !inner.has(id))
    .map((id) => ({ id, angle: (turn * anchor(id)) / order.length }))
    .sort((a, b) => a.angle - b.angle);

  // Neighbours push each other apart until their labels have room.
  const gap = Math.min(0.24, turn / (outer.length + 1));
  for (let round = 0; round < 300; round++) {
    outer.forEach((node, place) => {
      const next = outer[(place + 1) % outer.length];
      const lack = gap - (next.angle - node.angle + (place === outer.length - 1 ? turn : 0));
      if (lack > 0) [node.angle, next.angle] = [node.angle - lack / 2, next.angle + lack / 2];
    });
  }
  const at = (id, angle, across, down, isNamed) => {
    const [right, below] = [Math.cos(angle), Math.sin(angle)];
    const side = Math.abs(right) > 0.2 ? (right > 0 ? "right" : "left") : below > 0 ? "below" : "above";
    return { id, x: WIDTH / 2 + across * right, y: HEIGHT / 2 + down * below, side: isNamed ? side : null };
  };
  return [
    ...outer.map(({ id, angle }) => at(id, angle, 315, 210, outer.length <= LABELLED)),
    ...order.map((id, place) => at(id, (turn * place) / order.length, 160, 135, parties.has(id) || order.length <= LABELLED)),
  ];
}
