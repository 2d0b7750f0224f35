// Routing, the refresh that keeps a page live, the keyboard, and signing in.
//
// A page is `{ element, name, show(data), keys }`. It is shown the answer of `api/NAME` to the
// query in its address, every two seconds. A hidden tab asks seldom, to keep its title true.

import { get } from "./api.js";
import { empty, facts, fill, h, openDialog } from "./dom.js";
import { incidentPage } from "./incident.js";
import { labelsPage } from "./labels.js";
import { mutesPage } from "./mutes.js";
import { nodePage } from "./node.js";
import { overviewPage } from "./overview.js";
import { showFault, showStatus } from "./status.js";

const PAGES = new Map([["/incident", incidentPage], ["/node", nodePage], ["/mutes", mutesPage], ["/labels", labelsPage]]);
const REFRESH_MS = 2000, LOADING_MS = 400, HIDDEN_MS = 30_000;
const SHORTCUTS = [
  ["j  k", "Next and previous incident"],
  ["Enter", "Open it"],
  ["/", "Search"],
  ["b  c  u", "Mark benign, confirm, undo"],
  ["i  m  l", "Go to the incidents, the mutes, the labels"],
  ["Esc", "Back to the list"],
];
const main = document.getElementById("page");
let page, query, timer, latest;
sessionStorage.list ??= "#/"; // the list as it was left

async function refresh() {
  clearTimeout(timer);
  if (!page) return;
  let wait = REFRESH_MS;
  const asked = (latest = get(page.name, query));
  try {
    const data = await asked;
    if (asked !== latest) return;
    if (!page.element.isConnected) fill(main, page.element);
    showStatus(data.status, page.name, sessionStorage.list);
    if (!data.status.is_loaded) wait = LOADING_MS;
    page.show(data);
  } catch (error) {
    if (asked !== latest) return;
    if (error.status === 401) return signIn();
    showFault(error);
    if (!page.element.isConnected) fill(main, h(".card", empty(error.message, "This page keeps trying.")));
  }
  timer = setTimeout(refresh, document.hidden ? HIDDEN_MS : wait);
}

/** Change the present page's query, with no new entry in the history. */
function change(values) {
  for (const [name, value] of Object.entries(values)) value ? query.set(name, value) : query.delete(name);
  history.replaceState(null, "", (sessionStorage.list = `#/?${query}`));
  refresh();
}

function route() {
  const [path, search] = location.hash.slice(1).split("?");
  query = new URLSearchParams(search);
  page = (PAGES.get(path) ?? overviewPage)(query, change);
  if (!PAGES.has(path)) sessionStorage.list = `#/?${query}`;
  document.querySelector("dialog")?.close();
  document.getElementById("leave").hidden = !localStorage.token;
  scrollTo(0, 0);
  refresh();
}

function signIn() {
  const token = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    localStorage.token = token.value.trim();
    route();
  };
  const form = h("form.card.stack.signin", { onsubmit },
    h("h1", "Sign in"),
    h("p.soft", "This console needs the token that its worker was given."),
    h("label", "Token", token),
    h("p.error", { role: "alert" }, localStorage.token && "The worker did not accept that token."),
    h("button.primary", "Sign in"));
  localStorage.removeItem("token");
  page = null;
  document.getElementById("leave").hidden = true;
  fill(main, form);
  token.focus();
}

function step(by) {
  const rows = [...main.querySelectorAll("a.row")];
  rows[Math.max(Math.min(rows.indexOf(document.activeElement) + by, rows.length - 1), 0)]?.focus();
}

function showShortcuts() {
  const rows = SHORTCUTS.map(([keys, meaning]) => [h("span.line", keys.split("  ").map((key) => h("kbd", key))), meaning]);
  const close = h("button.push", { onclick: () => dialog.close() }, "Close");
  const dialog = openDialog("Keyboard", h(".stack", h("h2", "Keyboard"), facts(rows), close));
}

const toList = () => page?.name !== "incidents" && location.assign(sessionStorage.list);
const KEYS = { j: () => step(1), k: () => step(-1), i: toList, Escape: toList, m: () => location.assign("#/mutes"), l: () => location.assign("#/labels"), "?": showShortcuts };

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const action = page?.keys?.[event.key] ?? KEYS[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;
document.getElementById("theme").addEventListener("click", () => {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
});
document.getElementById("keys").addEventListener("click", showShortcuts);
document.getElementById("leave").addEventListener("click", () => {
  localStorage.removeItem("token");
  location.reload();
});
addEventListener("hashchange", route);
addEventListener("stale", refresh);
document.addEventListener("visibilitychange", refresh);
route();
