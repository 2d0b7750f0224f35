// The mutes in force: those from benign verdicts, and those from the settings.

import { card, empty, h, incidentUrl, live, table } from "./dom.js";
import { ago, utc, whole } from "./format.js";
import { roughly } from "./rows.js";
import { askUndo, expiryText, scopeText } from "./verdict.js";

function draw({ mutes, quieted, known }, now) {
  const rows = mutes.map((mute) => [
    h("a.link", { href: incidentUrl(mute.incident) }, mute.scope ? scopeText(mute.scope) : `Nothing: the incident ${mute.incident} is not known`),
    mute.by || "–",
    mute.note || "–",
    h("span", { title: utc(mute.at) }, ago(mute.at, now)),
    h("span", { title: mute.until && utc(mute.until) }, expiryText(mute.until, now)),
    whole(Object.hasOwn(quieted, mute.incident) ? quieted[mute.incident] : 0),
    h("button.small", { onclick: () => askUndo(mute) }, "Undo"),
  ]);
  return [
    card("From benign verdicts", rows.length > 0 && h("span.small.soft.push", "Counts are this worker's, since it started"),
      rows.length
        ? table(["Quiets", "Who", "Why", "Set", "Expires", "#Alerts muted", "#"], rows, ".folding")
        : empty("No active mutes", "Mark an incident as benign, and its repeats stay quiet.")),
    card("From the settings", null, h(".body", known.length
      ? h(".chips", known.map((entry) => h("span.id", entry)))
      : h("p.soft", "None. The mute setting takes nodes and CIDR ranges that should never alert, such as a scanner."))),
  ];
}

export function mutesPage() {
  const body = h(".stack"), show = live(body, draw);
  return {
    name: "mutes",
    element: h(".stack", h("h1", "Mutes"), body),
    show: ({ status, ...found }) => show(found, roughly(status.now)),
  };
}
