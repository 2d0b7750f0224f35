// An incident's page: its subgraph, its reasons, its oddest edges and its history.

import { activityCard } from "./activity.js";
import { backLink, card, empty, facts, h, incidentUrl, legend, live, nodeLink, table } from "./dom.js";
import { capital, compact, duration, some, stamp, utc, whole } from "./format.js";
import { badge, roughly, shapeLabel, stateName, tagColumns, tags } from "./rows.js";
import { subgraph } from "./subgraph.js";
import { askBenign, askConfirmed, askUndo, verdictBanner } from "./verdict.js";

const REASONS = {
  new_targets: "New targets",
  new_sources: "New sources",
  strangers: "Strangers",
  unlikely_run: "Unlikely run",
  newcomer: "Newcomer",
  dormant: "Was dormant",
  surge: "Surge",
  odd_number: "Odd number",
  rare_value: "Rare value",
  confirmed: "Like confirmed cases",
  finding: "Found in a window",
  origin: "Likely origin",
};

function drawTitle({ alert, row }, actions) {
  const action = (selector, key, text) => h(selector, { onclick: actions[key] }, text, h("kbd", { "aria-hidden": "true" }, key));
  return [
    h(".line", backLink(), badge(alert.severity), h("span.badge", stateName(alert.status)), tags(row), shapeLabel(alert.shape)),
    h(".line", h("h1", alert.summary), action("button", "b", "Mark benign"), action("button.primary", "c", "Confirm")),
    alert.merged_into && h("p", "It has joined ", h("a.link", { href: incidentUrl(alert.merged_into) }, "another incident"), ", which goes on."),
  ];
}

function samplesCard({ samples, graph }) {
  const [extra, cells] = tagColumns(samples);
  const rows = samples.map((sample, place) => [
    stamp(sample.time), nodeLink(sample.src, graph), nodeLink(sample.dst, graph),
    compact(sample.score), Number(sample.p_value).toExponential(0),
    ...cells[place],
  ]);
  return card("Oddest edges", null, table(["Time, UTC", "Source", "Target", "#Score", "#p-value", ...extra], rows, ".tight"));
}

function reasonsCard({ reasons, detector }) {
  const items = reasons.map(({ code, text }) => h("li", h("p.small.soft", REASONS[code]), h("p", text)));
  const body = items.length ? h("ul.items", items) : h("p.body.soft", `${detector} gave no reasons.`);
  return h(".early", card("Why it is odd", null, body));
}

function drawBody(alert, steps) {
  const [profile] = alert.profiles;
  const parties = alert.nodes.map(({ id, role, edges, peers }) =>
    [nodeLink(id, alert.graph), role === "src" ? "Source" : "Target", whole(edges), whole(peers)]);
  const history = steps.map(({ status, at, severity, edges }) =>
    h("li.line", h(`span.dot.${severity}`, capital(status)), h("span.small.soft", some(edges, "edge")), h("span.small.soft.push", stamp(at))));
  return [
    h(".stack",
      h(".early", card("Subgraph", legend([["odd", "Odd edge"], ["usual", "Usual contact"]]), h(".body", subgraph(alert)))),
      profile && activityCard(`Activity of ${profile.id.slice(0, 64)}`, profile, ""),
      samplesCard(alert)),
    h(".stack",
      reasonsCard(alert),
      card("Details", h("span.small.soft.push", "As of its latest alert"), h(".body", facts([
        ["Began", utc(alert.first_time)],
        ["Lasted", duration(alert.last_time - alert.first_time)],
        ["Odd edges", whole(alert.edges)],
        ["Evidence", whole(alert.evidence)],
        ["Detector", alert.detector],
        ["Id", h("span.id", alert.id)],
      ]))),
      card("Main nodes", null, table(["Node", "As", "#Edges", "#Peers"], parties, ".tight")),
      card("Alerts", h("span.small.soft.push", "Published, UTC"), h("ol.items", history))),
  ];
}

export function incidentPage() {
  let data;
  const keys = {
    b: () => data?.alert && askBenign(data),
    c: () => data?.alert && askConfirmed(data),
    u: () => data?.verdict && askUndo(data.verdict),
  };
  const top = h(".stack"), body = h(".columns");
  const showBody = live(body, (alert, steps) => alert && drawBody(alert, steps));
  const showTop = live(top, (found, isLoaded, now) => {
    if (found.alert) return [h(".title", drawTitle(found, keys)), found.verdict && verdictBanner(found.verdict, found.row.verdict === "escalated", now)];
    const why = ["No such incident", "It may be older than the alerts topic keeps, or belong to another service."];
    return h(".card", isLoaded ? empty(...why) : empty("Reading the alerts topic", "The incident will appear in a moment."));
  });
  return {
    name: "incident",
    keys,
    element: h(".stack", top, body),
    show({ status, ...found }) {
      data = { ...found, learns: !status.unlearned };
      showTop(found, status.is_loaded, roughly(status.now));
      showBody(found.alert, found.steps);
    },
  };
}
