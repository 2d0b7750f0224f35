// The edges whose labels would teach most. The list holds still, so no row moves under the pointer.

import { post } from "./api.js";
import { card, empty, fill, h, live, nodeLink, table, tile } from "./dom.js";
import { capital, compact, duration, stamp, whole } from "./format.js";
import { tagColumns } from "./rows.js";

const ANSWERS = [[true, "Odd"], [false, "Normal"]];

/** Pressing the answer that stands takes it back. */
function answers({ item, graph }, error) {
  const buttons = ANSWERS.map(([odd, text]) => {
    const onclick = async () => {
      const isUndo = button.getAttribute("aria-pressed") === "true";
      try {
        await post("label", { ...item, graph, odd: isUndo ? "undo" : odd });
        for (const each of buttons) each.setAttribute("aria-pressed", each === button && !isUndo);
        fill(error);
      } catch (refusal) {
        fill(error, `The label may not have been saved. ${refusal.message}.`);
      }
    };
    const button = h(`button.${odd ? "bad" : "good"}`, { "aria-pressed": "false", onclick }, text);
    return button;
  });
  return h(".choices.answers", { role: "group", "aria-label": "Label" }, buttons);
}

function drawCases(cases, status, error) {
  if (status.unlearned) return empty("Labels are not used here", `${capital(status.unlearned.replaceAll("`", ""))}.`);
  if (!status.slots) return empty("This worker is standing by", "Open the console of the worker that scores.");
  if (!cases.length) return empty("Nothing to ask yet", "Cases come from the default detector's latest odd edges.");
  const [names, cells] = tagColumns(cases.map(({ graph, tags }) => ({ graph: graph || null, ...tags })));
  const rows = cases.map((each, place) => [
    answers(each, error), stamp(each.time), nodeLink(each.src, each.graph), nodeLink(each.dst, each.graph),
    compact(each.score), h("meter", { value: each.worth, "aria-label": "How much it would teach" }), ...cells[place],
  ]);
  return table(["Label", "Time, UTC", "Source", "Target", "#Score", "Would teach", ...names], rows, ".tight");
}

export function labelsPage(query) {
  const tiles = h("dl.card.tiles"), list = h("div"), error = h("p.body.error", { role: "alert" });
  const showTiles = live(tiles, (held, horizon) => [tile("Labelled edges held", held), tile("A label finds edges from the last", horizon)]);
  const others = () => {
    query.delete("held");
    dispatchEvent(new Event("stale"));
  };
  return {
    name: "cases",
    element: h(".stack", h("h1", "Labels"), tiles,
      card("Cases whose labels would teach most", h("button.push", { onclick: others }, "Choose again"), error, list)),
    show({ status, cases }) {
      const horizon = status.label_horizon_seconds;
      showTiles(whole(status.held_labels), horizon === null ? "–" : duration(horizon));
      if (query.has("held")) return;
      if (cases.length) query.set("held", "1");
      fill(list, drawCases(cases, status, error));
    },
  };
}
