// Giving feedback, and showing the feedback that stands.

import { judge } from "./api.js";
import { facts, fill, h, openDialog } from "./dom.js";
import { capital, duration, some, utc } from "./format.js";
import { shapeName } from "./rows.js";

const SPANS = { "1h": "1 hour", "1d": "1 day", "7d": "7 days", "30d": "30 days", ever: "Until undone" };

export const scopeText = ({ shape, nodes, max_edges: most, graph }) =>
  `${shapeName(shape)} at ${nodes.slice(0, 3).join(", ")}${nodes.length > 3 ? ` and ${nodes.length - 3} more` : ""}` +
  `${graph ? ` in ${graph}` : ""}, up to ${some(most, "odd edge")}`;

export const expiryText = (until, now) => (until === null ? "Never" : until > now ? `In ${duration(until - now)}` : "Expired");

/** A dialog that sends feedback, with the fields of its form, once it is confirmed. */
function ask(title, action, feedback, ...content) {
  const error = h("p.error", { role: "alert" }), confirm = h("button.primary", action);
  const onsubmit = async (event) => {
    event.preventDefault();
    const fields = Object.fromEntries(new FormData(event.target));
    if (fields.normal) fields.normal = true;
    if (fields.by) localStorage.by = fields.by;
    confirm.disabled = true;
    try {
      await judge({ by: localStorage.by ?? "", ...feedback, ...fields });
      dialog.close();
    } catch (refusal) {
      fill(error, `It may not have been saved. ${refusal.message}.`);
      confirm.disabled = false;
    }
  };
  const cancel = h("button.push", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = openDialog(title, h("form.stack", { onsubmit }, h("h2", title), content, error, h(".line", cancel, confirm)));
  (dialog.querySelector("input:invalid") ?? dialog.querySelector("[name=note]") ?? confirm).focus();
}

const nameField = () => h("label", "Your name", h("input", { name: "by", value: localStorage.by, required: true, maxlength: 100 }));

const noteField = (placeholder) => h("label", "Why", h("input", { name: "note", placeholder, maxlength: 1000, autocomplete: "off" }));

export function askBenign({ alert, scope, mute_for: usual, learns }) {
  const spans = Object.entries({ ...SPANS, [usual]: SPANS[usual] ?? usual });
  ask("Mark as benign", "Mute its repeats", { incident: alert.id, verdict: "benign", scope },
    h("p.soft", "Alerts stay quiet only if they match all of this. A larger incident, another shape or another node alerts again."),
    h(".scope", facts([
      ["Shape", [shapeName(scope.shape), h("span.soft", `, or still forming: up to ${some(scope.forming_edges, "edge")}`)]],
      [scope.nodes.length > 1 ? "Nodes" : "Node", h(".chips", scope.nodes.map((node) => h("span.id", node)))],
      scope.graph && ["Graph", scope.graph],
      ["Size", `Up to ${some(scope.max_edges, "odd edge")}`],
    ])),
    h(".pair", nameField(),
      h("label", "Mute for", h("select", { name: "mute_for" }, spans.map(([value, text]) => h("option", { value, selected: value === usual }, text))))),
    noteField("The weekly vulnerability scan"),
    learns && h("label.check", h("input", { type: "checkbox", name: "normal" }),
      h("span", "It was a false alarm: learn that such edges are normal",
        h("p.small.soft", "Leave this off if it was odd but expected, as a known scanner is."))));
}

export function askConfirmed({ alert, learns }) {
  ask("Confirm this incident", "Confirm", { incident: alert.id, verdict: "confirmed" },
    h("p.soft", "Everyone who uses the console will see that it is real. Any mute from it ends.", learns && " Its oddest edges are labelled as odd, to learn from."),
    nameField(), noteField("A ticket, or what you found"));
}

export function askUndo({ incident, verdict, scope, labelled }) {
  ask("Undo this verdict", "Undo", { incident, verdict: "undo" },
    h("p.soft", verdict === "benign" ? "Its repeats will alert again." : "The incident will be unreviewed again.",
      labelled.length > 0 && " The labels from it are withdrawn."),
    scope && h(".scope", scopeText(scope)));
}

export function verdictBanner(given, isOutgrown, now) {
  const { verdict, by, note, at, until, scope, labelled } = given;
  const isOver = until !== null && until <= now;
  const mute = isOver ? "Its mute has expired." : scope && `Muted ${until === null ? "until undone" : `for another ${duration(until - now)}`}: ${scopeText(scope)}.`;
  return h(`.card.line.verdict.${isOutgrown ? "escalated" : verdict}`,
    h("div",
      h("p", h("b", capital(verdict)), by && `, says ${by}`, note && `: ${note}`, h("span.small.soft", ` · ${utc(at)}`)),
      h("p.small.soft", mute, isOutgrown && " It has since grown beyond that.",
        labelled.length > 0 && ` It labels ${some(labelled.length, "event")} as ${verdict === "benign" ? "normal" : "odd"}.`)),
    h("button", { onclick: () => askUndo(given) }, "Undo", h("kbd", { "aria-hidden": "true" }, "u")));
}
