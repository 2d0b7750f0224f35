// The first page: what is open, the timeline, and the list of incidents.

import { choices, empty, h, live, nodeUrl, tile } from "./dom.js";
import { capital, compact, whole } from "./format.js";
import { incidentRows, roughly } from "./rows.js";
import { recentRate, timelineChart } from "./timeline.js";

const VIEWS = [["", "All"], ["open", "Open"], ["unreviewed", "Unreviewed"], ["confirmed", "Confirmed"], ["benign", "Benign"]];
const ORDERS = [["", "Priority"], ["newest", "Newest"]];
const SPANS = [["", "5 min"], ["3600", "1 h"], ["86400", "24 h"]];
const TYPING_MS = 120;

function drawTiles({ critical, high, medium, low }, rate, nodes, muted) {
  const open = Object.entries({ critical, high, medium, low });
  return [
    open.map(([severity, count]) => tile([capital(severity), h("span.roomy", ", open")], whole(count), severity)),
    tile("Edges a second", rate),
    tile("Nodes held", nodes),
    tile("Alerts muted", whole(muted)),
  ];
}

function whyEmpty(status, query) {
  if (!status.is_loaded) return ["Reading the alerts topic", "Incidents will appear in a moment."];
  if (query.get("q")) return ["No incident matches", "The search covers the nodes that alerts name, and incident ids."];
  if (status.counts.all) return ["Nothing in this view", "Choose All to see every incident."];
  if (status.slots && status.warmup_ratio < 1) return ["Warming up", "Nothing is flagged until a few thousand edges have shown what is usual."];
  return ["No incidents", "They appear here as soon as they open."];
}

export function overviewPage(query, change) {
  const chooser = (name, title, options) =>
    choices(title, options, query.get(name) ?? "", (value) => change({ [name]: value, page: "" }));
  let typing;
  const search = h("input.search", {
    type: "search",
    placeholder: "Search by node    /",
    "aria-label": "Search by node",
    spellcheck: "false",
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(() => search.isConnected && change({ q: search.value.trim(), page: "" }), TYPING_MS);
    },
    onkeydown: (event) => ["Enter", "ArrowDown"].includes(event.key) && (event.preventDefault(), list.querySelector("a.row")?.focus()),
  });
  search.value = query.get("q") ?? "";

  const tiles = h("dl.card.tiles");
  const list = h("div");
  const timeline = timelineChart(chooser("span", "Span of time", SPANS));
  const showTiles = live(tiles, drawTiles);
  const showList = live(list, ({ rows, total, start, page_rows: size }, now, why, text, dropped) => {
    const turn = (name, to) =>
      h("button.small", { disabled: to < 0 || to >= total, onclick: () => change({ page: to / size }) }, name);
    return [
      rows.length ? incidentRows(rows, now) : empty(...why),
      (total > 0 || text) && h(".line.pager.small.soft",
        total > 0 && `${whole(start + 1)} to ${whole(start + rows.length)} of ${whole(total)}`,
        dropped > 0 && `. ${whole(dropped)} older ones did not fit in memory`,
        text && h("a.link", { href: nodeUrl(text) }, `Look up the node ${text}`),
        total > size && h("span.line.push", turn("Previous", start - size), turn("Next", start + size))),
    ];
  });

  return {
    name: "incidents",
    keys: { "/": () => search.select() },
    element: h(".stack", tiles, timeline.element,
      h("section.card",
        h("header", h("h2", "Incidents"), search, h("span.push"), chooser("view", "View", VIEWS), chooser("order", "Order", ORDERS)),
        list)),
    show({ status, timeline: series, ...found }) {
      const here = (figure) => (status.slots ? compact(figure) : "–");
      showTiles(status.counts, here(recentRate(series, status.now)), status.nodes ? here(status.nodes) : "–", status.muted);
      timeline.show(series, status);
      showList(found, roughly(status.now), whyEmpty(status, query), query.get("q"), status.dropped);
    },
  };
}
