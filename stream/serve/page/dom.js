// Building elements. Data only ever becomes text nodes and attribute values, never markup.

const LONGEST = 2000;

/** Text with its control and direction characters spelled out, so that no id can pose as another. */
export function plain(text) {
  const whole = String(text);
  return (whole.length > LONGEST ? `${whole.slice(0, LONGEST)}…` : whole).replace(
    /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u{${character.codePointAt(0).toString(16)}}`,
  );
}

const isShown = (value) => value !== null && value !== undefined && value !== false && value !== "";

export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter(isShown);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : plain(child))));
  return element;
}

function build(create, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag || "div");
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, name === "href" ? value : plain(value));
  }
  return fill(element, children);
}

/** An HTML element, as `h("a.link", { href }, "text")`. The attributes may be left out. */
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);

/** The same for SVG. */
export const s = (selector, ...children) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, children);

/** A function that redraws an element when its data has changed, and keeps the keyboard's place. */
export function live(element, draw) {
  let drawn;
  return (...data) => {
    const key = JSON.stringify(data);
    if (key === drawn) return;
    drawn = key;
    const name = (each) => each.getAttribute("href") ?? each.textContent;
    const focused = element.contains(document.activeElement) && name(document.activeElement);
    fill(element, draw(...data));
    if (!focused) return;
    [...element.querySelectorAll("a, button")].find((each) => name(each) === focused)?.focus({ preventScroll: true });
  };
}

export const card = (title, extra, ...body) => h("section.card", h("header", h("h2", title), extra), body);

export const empty = (title, advice) => h(".empty", h("strong", title), advice);

export const facts = (pairs) => h("dl.facts", pairs.filter(Boolean).map(([term, value]) => [h("dt", term), h("dd", value)]));

export const tile = (term, value, tone) =>
  h(`.tile${value === "0" ? ".zero" : ""}`, h(tone ? `dt.dot.${tone}` : "dt", term), h("dd", value));

export const legend = (entries) => h(".legend", entries.map(([tone, text]) => h(`span.${tone}`, text)));

/** A table. A column whose title begins with # holds numbers. */
export function table(titles, rows, kind = "") {
  const align = (place) => (titles[place].startsWith("#") ? ".number" : "");
  const names = titles.map((title) => title.replace(/^#/, ""));
  const head = h("tr", names.map((name, place) => h(`th${align(place)}`, name)));
  const body = rows.map((row) => h("tr", row.map((cell, place) => h(`td${align(place)}`, { "data-title": names[place] }, cell))));
  return h(".scroll", h(`table${kind}`, h("thead", head), h("tbody", body)));
}

/** Buttons of which one is pressed. */
export function choices(name, options, chosen, choose) {
  const buttons = options.map(([value, text]) => {
    const onclick = () => {
      for (const each of buttons) each.setAttribute("aria-pressed", each === button);
      choose(value);
    };
    const button = h("button", { "aria-pressed": String(value === chosen), onclick }, text);
    return button;
  });
  return h(".choices", { role: "group", "aria-label": name }, buttons);
}

export function openDialog(title, content) {
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, content);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const backLink = () => h("a.back.soft.small", { href: sessionStorage.list ?? "#/" }, "← Incidents");

export const incidentUrl = (id) => `#/incident?${new URLSearchParams({ id })}`;

export const nodeUrl = (id, graph) => `#/node?${new URLSearchParams(graph ? { id, graph } : { id })}`;

export const nodeLink = (id, graph) => h("a.id.link", { href: nodeUrl(id, graph) }, id);
