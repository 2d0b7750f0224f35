// A node's edges over time, and its usual contacts.

import { card, empty, h, legend, nodeLink, s, table } from "./dom.js";
import { clock, compact, duration, roundUp, utc, whole } from "./format.js";

const HEIGHT = 150, LEFT = 44, TOP = 8, BOTTOM = 128, STEPS = 24;

export function activityCard(title, { start_time: start, step_s: step, sent, received, odd }, note) {
  const [across, every] = innerWidth < 600 ? [340, 8] : [860, 4];
  const totals = sent.map((count, place) => count + received[place]);
  const most = roundUp(Math.max(...totals, 1)), width = (across - LEFT) / STEPS;
  const y = (count) => BOTTOM - ((BOTTOM - TOP) * count) / most;
  const places = [...Array(STEPS).keys()], blank = STEPS - totals.length;
  const column = (place) => {
    const x = LEFT + (blank + place) * width + 2, usual = Math.max(totals[place] - odd[place], 0);
    const block = (tone, from, to) => s(`rect.column.${tone}`, { x, y: y(to), width: width - 4, height: y(from) - y(to), rx: 1.5 });
    const about = `${utc(start + place * step)}: ${whole(sent[place])} sent, ${whole(received[place])} received, ${whole(odd[place])} odd`;
    return s("g", s("title", about), block("usual", 0, usual), block("odd", usual, totals[place]));
  };
  const chart = s("svg.chart", { viewBox: `0 0 ${across} ${HEIGHT}`, role: "img", "aria-label": title },
    [0, most].map((count) => [
      s("line.grid", { x1: LEFT, x2: across, y1: y(count), y2: y(count) }),
      s("text", { x: LEFT - 8, y: y(count) + 4, "text-anchor": "end" }, compact(count)),
    ]),
    totals.map((_, place) => column(place)),
    places.filter((place) => place % every === 2).map((place) =>
      s("text", { x: LEFT + place * width, y: HEIGHT - 4, "text-anchor": "middle" }, clock(start + (place - blank) * step, STEPS * step))));
  const about = h("span.small.soft.push", `Edges in steps of ${duration(step)}${note}`);
  return card(title, [legend([["usual", "Ordinary"], ["odd", "Odd"]]), about], h(".body", chart));
}

export function contactsCard({ contacts }, graph) {
  if (!contacts.length) return card("Usual contacts", null, empty("None known", "It has had no ordinary edge lately."));
  const rows = contacts.map(({ id, role, edges }) => [
    h("span.soft", role === "dst" ? "To" : "From"),
    nodeLink(id, graph),
    h("meter", { value: edges, max: contacts[0].edges, "aria-hidden": "true" }),
    compact(edges),
  ]);
  return card("Usual contacts", null, table(["", "Peer", "", "#Edges"], rows, ".tight"));
}
