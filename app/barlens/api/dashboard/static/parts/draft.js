// A form that changes shape with its choices, and loses nothing that it was given.

import { el, fill } from "./dom.js";
import { form, reveal, valueIn, valuesIn } from "./forms.js";
import { fieldName, settingWords } from "./terms.js";
import { isPresent, isSame } from "./values.js";
import { bullets } from "./widgets.js";

const GROUPS = ["params", "label", "recipe", "select"];

/** A request as a Map by path. */
export const flattened = (request) =>
  new Map(
    Object.entries(request).flatMap(([name, value]) =>
      GROUPS.includes(name) && value instanceof Object
        ? Object.entries(value).map(([part, each]) => [`${name}.${part}`, each])
        : [[name, value]],
    ),
  );

/** Marks a control on which the form's other fields depend. */
export function shaping(part) {
  (part.querySelector("[name]") ?? part).dataset.shapes = "";
  return part;
}

/**
 * `build()` makes the fields from `settings`, a Map by path that keeps all that is entered.
 * After `keepInHistory()`, that also outlasts a reload, or leaving the page and going back.
 */
export function draftForm(settings, build, buttonText, submit) {
  const [body, setAside] = [
    el("div", { class: "stack" }),
    el("div", { class: "stack", role: "status" }),
  ];
  const element = form([body, setAside], buttonText, submit);
  const named = (name) =>
    body.querySelector(`[name="${CSS.escape(name)}"]:not([type=radio]:not(:checked))`);

  function rebuild() {
    const open = [...body.querySelectorAll("[open] > summary")].map((each) => each.textContent);
    for (const summary of fill(body, build()).querySelectorAll("summary"))
      if (open.includes(summary.textContent)) reveal(summary);
  }
  function showSetAside() {
    const used = valuesIn(body);
    // Until such a choice is made, nothing tells what will fit it.
    const open = body.querySelector("[data-shapes]:invalid");
    const unused = [...settings]
      .filter(([path]) => (open ? path === open.name : path[0] !== "_"))
      .filter(([path, value]) => isGiven(value) && !isSame(used.get(path), value));
    fill(setAside, unused.length > 0 && setAsideNotice(unused));
  }
  function onEntry({ type, target }) {
    const control = target.closest("[name]");
    if (!control) return;
    settings.set(control.name, valueIn(control));
    if (type === "change" && "shapes" in control.dataset) {
      rebuild();
      named(control.name)?.focus();
    }
    showSetAside();
  }
  function start() {
    rebuild();
    for (const [path, value] of settings) if (isGiven(value) && named(path)) reveal(named(path));
    showSetAside();
    return element;
  }
  element.keepInHistory = () => {
    const address = location.hash;
    element.onchange = element.onclick = () => {
      if (location.hash === address) history.replaceState([...settings], "");
    };
    for (const [path, value] of history.state ?? []) settings.set(path, value);
    return history.state ? start() : element;
  };
  body.oninput = body.onchange = onEntry;
  return start();
}

const isGiven = (value) => isPresent(value) && value.length !== 0;

function setAsideNotice(unused) {
  const items = unused.map(([path, value]) => `${fieldName(path)}: ${settingWords(path, value)}`);
  const title = el("strong", {}, "Set aside, since they do not fit these choices");
  return el("div", { class: "notice warning set-aside" }, title, bullets(items));
}
