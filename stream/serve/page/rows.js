// Incidents as the rows of a list, and the badges that describe one.

import { h, incidentUrl, s } from "./dom.js";
import { ago, capital, utc, whole } from "./format.js";

// Each shape's name, the dots of its icon, and the lines between them.
const SHAPES = {
  edge: ["One pair", [[2, 8], [14, 8]], "01"],
  node: ["In and out", [[8, 8], [2, 3], [2, 13], [14, 3], [14, 13]], "01 02 03 04"],
  fan_out: ["Fan-out", [[2, 8], [14, 2], [14, 8], [14, 14]], "01 02 03"],
  fan_in: ["Fan-in", [[14, 8], [2, 2], [2, 8], [2, 14]], "01 02 03"],
  dense_group: ["Dense group", [[3, 3], [13, 3], [13, 13], [3, 13]], "01 12 23 30 02 13"],
  path: ["Path", [[2, 13], [6, 4], [10, 12], [14, 3]], "01 12 23"],
  group: ["Group", [[8, 2], [4, 8], [12, 8], [4, 14]], "01 02 13"],
  snapshot: ["Widespread", [[2, 3], [8, 2], [14, 5], [3, 13], [8, 9], [13, 14]], "01 34 25"],
};

export const shapeName = (shape) => SHAPES[shape][0];

export function shapeLabel(shape) {
  const [name, dots, lines] = SHAPES[shape];
  const d = lines.split(" ").map(([from, to]) => `M${dots[from]}L${dots[to]}`).join("");
  const icon = s("svg", { width: 16, height: 16, "aria-hidden": "true" },
    s("path", { d }), dots.map(([cx, cy]) => s("circle", { cx, cy, r: 1.3 })));
  return h("span.shape", icon, name);
}

export const badge = (kind) => h(`span.badge.${kind}`, capital(kind));

export const tags = (row) => [
  row.graph && h("span.badge", { title: "Its graph" }, row.graph.slice(0, 24)),
  row.backfill && h("span.badge", { title: "Found in the history that was there at the first start" }, "Backfill"),
  row.verdict && badge(row.verdict),
];

const OWN_FIELDS = ["src", "dst", "time", "score", "p_value"];

/** The names of the other fields that some quoted edges have, and each edge's cells. */
export function tagColumns(edges) {
  const names = [...new Set(edges.flatMap(Object.keys))]
    .filter((name) => !OWN_FIELDS.includes(name) && edges.some((edge) => edge[name] !== null));
  const text = (value) => (typeof value === "object" && value !== null ? JSON.stringify(value) : value === false ? "false" : value);
  return [names, edges.map((edge) => names.map((name) => h("span.soft", [text(edge[name])])))];
}

export const stateName = (status) => ({ closed: "Closed", merged: "Merged" })[status] ?? "Open";

function incidentRow(row, now) {
  const [main] = row.nodes;
  const summary = row.summary.startsWith(main) ? [h("b", main.slice(0, 64), main.length > 64 && "…"), row.summary.slice(main.length)] : row.summary;
  const isOpen = stateName(row.status) === "Open";
  return h("li", h(`a.row${isOpen && row.verdict !== "benign" ? "" : ".settled"}`, { href: incidentUrl(row.id) },
    badge(row.severity),
    shapeLabel(row.shape),
    h("span.summary", { title: row.summary }, summary),
    h("span.line", tags(row)),
    h("span.number.edges", whole(row.edges)),
    h(`span.small${isOpen ? "" : ".soft"}`, stateName(row.status)),
    h("span.number.small.soft", { title: utc(row.last_time) }, ago(row.last_time, now))));
}

export const incidentRows = (rows, now) => [
  h(".row.heads", { "aria-hidden": "true" },
    ["Severity", "Shape", "Incident", ""].map((title) => h("span", title)),
    h("span.number", "Odd edges"), h("span", "State"), h("span.number", "Last seen")),
  h("ol.rows", rows.map((row) => incidentRow(row, now))),
];

/** The time to ten seconds, so that a list which says "3 min ago" is not redrawn at each refresh. */
export const roughly = (now) => 10 * Math.ceil(now / 10);
