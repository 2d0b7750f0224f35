// This worker's traffic and scores over time, with a mark where each incident opened.

import { fill, h, incidentUrl, legend, s } from "./dom.js";
import { clock, compact, roundUp, whole } from "./format.js";

const HEIGHT = 196, LEFT = 44, RIGHT = 6;
const TRAFFIC = { top: 14, bottom: 74 }, SCORES = { top: 98, bottom: 152 }, MARKS_Y = 166;
const RATE_STEPS = 5, TICKS_S = [5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14400, 43200, 86400];

/** The steps from the first that has edges to the last that has ended. */
function steps({ points, step_s: step }, now) {
  const found = new Map(points.map((point) => [point[0], point]));
  const all = [];
  for (let at = points[0]?.[0]; at + step <= now || (at <= now && !all.length); at += step) {
    const [, edges, flagged, highest, total] = found.get(at) ?? [at, 0, 0, null, 0];
    all.push({ at, rate: edges / step, flagged, highest, mean: edges ? total / edges : null });
  }
  return all;
}

export function recentRate(series, now) {
  const last = steps(series, now).slice(-RATE_STEPS);
  return last.reduce((sum, step) => sum + step.rate, 0) / (last.length || 1);
}

/** A line through the steps that have a value. A lone one shows as a dot. */
function curve(all, name, x, y) {
  return all.map((step, place) => {
    if (step[name] === null) return "";
    const point = `${x(step.at).toFixed(1)},${y(step[name]).toFixed(1)}`;
    return place && all[place - 1][name] !== null ? `L${point}` : `M${point}h0`;
  }).join("");
}

function draw(series, status, width, point) {
  const { now } = status, { marks } = series, all = steps(series, now);
  // A young worker's few steps fill the chart, which then widens to the span that was chosen.
  const first = Math.min(all[0]?.at ?? 0, ...marks.map((mark) => mark.at));
  const span = Math.min(Math.max(now - first, series.span_s / 10), series.span_s);
  const x = (at) => LEFT + (width - LEFT - RIGHT) * Math.min(1 - (now - at) / span, 1);
  const scale = ({ top, bottom }, least, most) => (value) => bottom - ((bottom - top) * (value - least)) / (most - least);
  const mostRate = roundUp(Math.max(...all.map((step) => step.rate), 0.01));
  const yRate = scale(TRAFFIC, 0, mostRate);
  // Detectors' scores range from a few to a hundred million.
  const mostScore = roundUp(Math.max(...all.map((step) => step.highest ?? 0), 1));
  const leastScore = Math.floor(Math.min(...all.map((step) => step.mean ?? 0), 0));
  const squeeze = mostScore > 200 ? Math.asinh : Number;
  const yScore = (score) => scale(SCORES, squeeze(leastScore), squeeze(mostScore))(squeeze(score));

  const level = (y, value) => [
    s("line.grid", { x1: LEFT, x2: width - RIGHT, y1: y, y2: y }),
    s("text", { x: LEFT - 8, y: y + 4, "text-anchor": "end" }, compact(value)),
  ];
  const every = TICKS_S.find((each) => span / each <= width / 110), ticks = [];
  for (let at = Math.ceil((now - span * 0.98) / every) * every; at < now - span * 0.03; at += every) ticks.push(at);
  const traffic = curve(all, "rate", x, yRate);
  const cursor = s("line.cursor", { y1: TRAFFIC.top, y2: SCORES.bottom, visibility: "hidden" });
  const onpointermove = ({ offsetX }) => {
    const distance = (step) => Math.abs(x(step.at) - offsetX);
    const nearest = all.reduce((best, step) => (distance(step) < distance(best) ? step : best), all[0]);
    if (!nearest) return;
    for (const [name, value] of [["x1", x(nearest.at)], ["x2", x(nearest.at)], ["visibility", "visible"]]) cursor.setAttribute(name, value);
    point(nearest);
  };
  const why = status.slots ? "No edges in this time" : "Traffic shows on the worker that is scoring";

  return s("svg.chart", { height: HEIGHT, role: "group", "aria-label": "Traffic and scores", onpointermove },
    level(TRAFFIC.bottom, 0), level(SCORES.bottom, leastScore),
    ticks.map((at) => s("text", { x: x(at), y: HEIGHT - 6, "text-anchor": "middle" }, clock(at, every < 60 ? 0 : 601))),
    all.length ? [
      level(TRAFFIC.top, mostRate), level(SCORES.top, mostScore),
      s("text.axis", { x: width - RIGHT, y: TRAFFIC.top - 4, "text-anchor": "end" }, "Traffic"),
      s("text.axis", { x: width - RIGHT, y: SCORES.top - 4, "text-anchor": "end" }, "Scores"),
      s("path.area", { d: `${traffic}V${TRAFFIC.bottom}H${x(all[0].at)}Z` }),
      s("path.curve.traffic", { d: traffic }),
      s("path.curve.usual", { d: curve(all, "mean", x, yScore) }),
      s("path.curve.odd", { d: curve(all, "highest", x, yScore) }),
    ] : s("text", { x: width / 2, y: 48, "text-anchor": "middle" }, why),
    marks.map((mark) => s("a", { href: incidentUrl(mark.id), tabindex: "-1" },
      s("title", mark.summary), s(`circle.mark.${mark.severity}`, { cx: x(mark.at), cy: MARKS_Y, r: 5 }))),
    cursor);
}

export function timelineChart(spans) {
  const key = h("div");
  let shown, isPointed = false;
  const point = (step) => {
    isPointed = Boolean(step);
    const figure = (name) => (step && step[name] !== null ? ` ${compact(step[name])}` : "");
    const entries = [
      ["traffic", `Edges a second${figure("rate")}`],
      ["odd", `Highest score${figure("highest")}`],
      ["usual", `Mean score${figure("mean")}`],
    ];
    fill(key, h(".line.small.soft", legend(entries), step && `· ${whole(step.flagged)} flagged at ${clock(step.at, 0)} UTC`));
  };
  const redraw = () => shown && !isPointed && body.isConnected && fill(body, draw(...shown, body.clientWidth - 32, point));
  const body = h(".body", { onpointerleave: () => (point(null), redraw()) });
  point(null);
  return {
    element: h("section.card", h("header", h("h2", "Traffic and scores"), key, h("span.push"), spans), body),
    show(...data) {
      shown = data;
      redraw();
    },
  };
}
