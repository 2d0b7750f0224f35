// A node's page: its recent edges, its usual contacts, and its incidents.

import { activityCard, contactsCard } from "./activity.js";
import { backLink, card, empty, h, live, tile } from "./dom.js";
import { clipped, compact, duration, whole } from "./format.js";
import { incidentRows, roughly } from "./rows.js";
import { verdictBanner } from "./verdict.js";

const sum = (counts) => counts.reduce((total, count) => total + count, 0);

function drawBehaviour(profile, isLive, total, graph) {
  if (!profile) {
    return h(".card", empty("No recent edges are known",
      "This worker keeps the behaviour of its graphs' busier and more recent nodes, and no alert carries this one's."));
  }
  return [
    h("dl.card.tiles",
      tile("Over the last", duration(profile.sent.length * profile.step_s)),
      tile("Edges sent", compact(sum(profile.sent))),
      tile("Edges received", compact(sum(profile.received))),
      tile("Odd edges", compact(sum(profile.odd)), "odd"),
      tile("Incidents", whole(total))),
    h(".columns", activityCard("Activity", profile, isLive ? "" : ", as of its latest alert"), contactsCard(profile, graph)),
  ];
}

export function nodePage(query) {
  const id = query.get("id") ?? "", graph = query.get("graph");
  const behaviour = h(".stack"), incidents = h(".stack");
  const showBehaviour = live(behaviour, drawBehaviour);
  const showIncidents = live(incidents, (rows, total, mutes, now) => [
    mutes.map((mute) => verdictBanner(mute, false, now)),
    card("Incidents", total > rows.length && h("span.small.soft", `The latest ${rows.length} of ${whole(total)}`),
      rows.length ? incidentRows(rows, now) : empty("None", "No retained alert names this node.")),
  ]);
  return {
    name: "node",
    element: h(".stack", h(".title", h(".line", backLink(), h("span.badge", graph ? `Node in ${clipped(graph, 24)}` : "Node")), h("h1", id)), behaviour, incidents),
    show({ status, profile, is_live: isLive, rows, total, mutes }) {
      showBehaviour(profile, isLive, total, graph);
      showIncidents(rows, total, mutes, roughly(status.now));
    },
  };
}
