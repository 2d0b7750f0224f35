// The top bar: where you are, and how the worker stands.

import { h, live } from "./dom.js";
import { capital, compact, duration, some } from "./format.js";

const part = (id, draw) => live(document.getElementById(id), draw);

const showNav = part("nav", (name, listAddress, mutes) => [
  h("a", { href: listAddress, "aria-current": !["mutes", "cases"].includes(name) && "page" }, "Incidents"),
  h("a", { href: "#/mutes", "aria-current": name === "mutes" && "page" }, "Mutes", mutes > 0 && h("span.count", mutes)),
  h("a", { href: "#/labels", "aria-current": name === "cases" && "page" }, "Labels"),
]);

const showHealth = part("health", (tone, state, figures) => [
  h(`span.dot.${tone}`, h("b", state)),
  figures.map(([term, value]) => h("span", `${term} `, h("b", value))),
]);

const showNotice = part("notice", (tone, text) => text && h(`.notice.${tone}`, text));

export function showStatus(status, pageName, listAddress) {
  const { counts, slots, unready, warmup_ratio: warmup, event_time_lag_seconds: behind } = status;
  const open = counts.critical + counts.high + counts.medium + counts.low;
  document.title = `${open ? `(${open}) ` : ""}${status.name} console`;
  showNav(pageName, listAddress, status.mutes);

  const figures = [["Service", status.name]];
  if (slots) {
    figures.push(["Warm-up", warmup < 1 ? `${Math.floor(100 * warmup)}%` : "done"]);
    figures.push(["Lag", `${compact(status.consumer_lag_records)} records`]);
    if (behind !== null) figures.push(["Latest event", behind < 1 ? "just now" : `${duration(behind)} ago`]);
  }
  if (unready) showHealth("warn", capital(unready), figures);
  else if (!slots) showHealth("low", "Standing by", figures);
  else showHealth(warmup < 1 ? "warn" : "good", warmup < 1 ? "Warming up" : "Scoring", figures);

  if (status.fault) showNotice("bad", `This page may be out of date. ${status.fault}.`);
  else if (!status.is_loaded && counts.all) showNotice("low", `Reading the alerts topic: ${some(counts.all, "incident")} so far.`);
  else showNotice();
}

export function showFault(error) {
  const isStarting = error.status === 503;
  document.title = `${isStarting ? "Starting" : "Not connected"} · oddedge`;
  showHealth(isStarting ? "warn" : "bad", isStarting ? "Starting" : "Not connected", []);
  showNotice("bad", !isStarting && `${error.message}. What you see may be out of date.`);
}
