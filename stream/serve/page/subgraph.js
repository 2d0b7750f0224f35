// An incident's odd edges, drawn against its nodes' usual contacts.

import { nodeUrl, plain, s } from "./dom.js";
import { clipped, some, whole } from "./format.js";
import { HEIGHT, WIDTH, layout } from "./layout.js";

const LABELS = { left: [-1, 0, "end"], right: [1, 0, "start"], above: [0, -1, "middle"], below: [0, 1, "middle"] };

const radius = (node, isStar) => (node.isMain ? (isStar ? 10 : 7) : node.side ? 4.5 : 3);

function edgePath(from, to, isStar) {
  if (from === to) return `M${from.x - 4},${from.y - 6}c-20,-36 28,-36 10,-4`;
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const [dx, dy] = [(to.x - from.x) / length, (to.y - from.y) / length];
  const gap = radius(to, isStar) + (isStar && to.isMain ? 14 : 3);
  const bend = isStar ? 0 : 0.07 * length; // so that a pair's two directions lie apart
  const control = [(from.x + to.x) / 2 - dy * bend, (from.y + to.y) / 2 + dx * bend];
  return `M${from.x},${from.y}Q${control} ${to.x - dx * gap},${to.y - dy * gap}`;
}

function drawNode(node, alert, isStar, point) {
  const r = radius(node, isStar), [across, down, anchor] = LABELS[node.side] ?? [];
  const offset = r + (node.isMain ? (isStar ? 16 : 8) : 6);
  const [near, away] = [() => point(node.id), () => point(null)];
  return s(`a.${node.kind}${node.isMain ? ".main" : ""}`,
    { href: nodeUrl(node.id, alert.graph), tabindex: !node.isMain && "-1", onpointerenter: near, onpointerleave: away },
    s("title", node.id),
    node.isMain && s("circle.halo", { cx: node.x, cy: node.y, r: 1.9 * r }),
    s("circle", { cx: node.x, cy: node.y, r }),
    node.side && s("text", { x: node.x + across * offset, y: node.y + down * (offset + 5) + 4, "text-anchor": anchor },
      clipped(plain(node.id), 20)));
}

export function subgraph(alert) {
  const { nodes, edges, isStar } = layout(alert);
  const most = Math.max(...edges.map((edge) => edge.count ?? 1));
  const paths = edges.map(({ kind, ends, count }) => s(`path.edge.${kind}`, {
    d: edgePath(...ends.map((id) => nodes.get(id)), isStar),
    "stroke-width": count ? 1 + 2 * Math.sqrt(count / most) : 1.1,
    "marker-end": `url(#${kind}-arrow)`,
  }, count && s("title", `About ${some(count, "ordinary edge")}`)));
  const point = (id) => {
    picture.classList.toggle("pointed", id !== null);
    paths.forEach((path, place) => path.classList.toggle("near", edges[place].ends.includes(id)));
  };
  const arrow = (kind, size) => s(`marker.${kind}`,
    { id: `${kind}-arrow`, viewBox: "0 0 8 8", refX: 6, refY: 4, markerWidth: size, markerHeight: size, markerUnits: "userSpaceOnUse", orient: "auto" },
    s("path", { d: "M0,0.5 8,4 0,7.5z" }));
  const [main] = alert.nodes, drawn = [...nodes.values()].filter((node) => node.kind === "odd").length - 1;
  const captions = isStar && [
    s("text.caption", { x: 16, y: 14 }, edges.some((edge) => edge.count) ? "Usual contacts" : "No usual contacts are known"),
    s("text.caption", { x: WIDTH - 16, y: 14, "text-anchor": "end" },
      main.peers > drawn ? `Odd peers: ${whole(drawn)} of ${whole(main.peers)} drawn` : "Odd peers"),
  ];
  const picture = s(`svg.chart.subgraph.${isStar ? "star" : "ring"}`, { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "group", "aria-label": "The incident's subgraph" },
    s("defs", arrow("odd", 7), arrow("usual", 9)), captions, paths,
    [...nodes.values()].map((node) => drawNode(node, alert, isStar, point)));
  return picture;
}
