// Controls whose names are paths into a request, such as `params.clusters`.

import { go } from "../routes.js";
import { el } from "./dom.js";
import { inPageWords } from "./terms.js";
import { announce, attempt, linkButton, panel, row } from "./widgets.js";

let fieldCount = 0;

export function field(label, control, hint) {
  const id = (control.id = `field-${++fieldCount}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  const help = hint && el("small", { id: `${id}-hint` }, inPageWords(hint));
  return el("div", { class: "field" }, el("label", { for: id }, label), control, help);
}

export const fields = (...content) => el("div", { class: "fields" }, content);
export const section = (title, ...content) =>
  el(
    "details",
    { class: "card" },
    el("summary", {}, title),
    el("div", { class: "stack" }, content),
  );

/** Takes [value, text] pairs. A value can be anything that JSON holds, or undefined for none. */
export function select(name, choices, chosen, onchange) {
  const options = choices.map(([value, text]) =>
    el("option", { value: JSON.stringify(value) ?? "", selected: value === chosen }, text),
  );
  const control = el("select", { name }, options);
  if (onchange) control.onchange = () => onchange(valueIn(control));
  return control;
}

/** Starts empty unless `chosen` is on offer: nothing may stand in unnoticed for what is gone. */
export function requiredSelect(name, choices, chosen) {
  const empty = choices.some(([value]) => value === chosen) ? [] : [[undefined, "Choose one"]];
  return Object.assign(select(name, [...empty, ...choices], chosen), { required: true });
}

/** What `build` makes of the first choice, under a list that switches to the others. */
export async function switchable(label, choices, build, first = choices[0][0]) {
  const view = panel(build);
  const picker = field(label, select(null, choices, first, view.show));
  return [choices.length > 1 && row(picker), await view.show(first)];
}

export const byName = (things) => things.map(({ name }) => [name, name]);

/** Several controls that give one value, which `read` returns. */
export const group = (name, legend, read, ...content) =>
  Object.assign(el("fieldset", { name }, el("legend", {}, legend), content), { read });

/** Its value lists the ticked names. Those that start ticked keep their order. */
export function ticks(name, legend, names, ticked, ...about) {
  const [known, chosen] = [new Set(names), new Set(ticked)];
  const boxes = [...new Set([...ticked.filter((each) => known.has(each)), ...names])].map((value) =>
    el("input", { type: "checkbox", value, checked: chosen.has(value) }),
  );
  const labels = boxes.map((box) => el("label", {}, box, box.value));
  const read = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return group(name, legend, read, about, el("div", { class: "ticks" }, labels));
}

/** Lines that the user adds and removes. `controlsFor(entry)` makes the controls of one. */
export function lines(noun, entries, controlsFor) {
  const list = el("div", { class: "lines" });
  const changed = () => list.dispatchEvent(new Event("input", { bubbles: true }));
  function add(entry) {
    const controls = controlsFor(entry);
    const onclick = () => {
      line.remove();
      changed();
      more.focus();
    };
    const remove = el("button", { type: "button", onclick }, "Remove");
    const line = Object.assign(el("div", {}, controls, remove), { controls });
    list.append(line);
    return controls[0];
  }
  const more = el("button", { type: "button", onclick: () => add().focus() }, `Add a ${noun}`);
  entries.forEach(add);
  return { list, more, controls: () => [...list.children].map((line) => line.controls) };
}

export function nameInput(value) {
  const title = "Letters, digits, dots, dashes and underscores, starting with a letter or a digit";
  return el("input", {
    name: "name",
    value,
    required: true,
    pattern: String.raw`[A-Za-z0-9][\w.\-]{0,99}`,
    title,
    autocapitalize: "off",
    spellcheck: "false",
  });
}

/** Undefined for an empty control, which leaves the choice to the service. */
export function valueIn(control) {
  if (control.read) return control.read();
  const text = control.value.trim();
  if (text === "") return undefined;
  if (control.tagName === "SELECT" || control.type === "radio") return JSON.parse(text);
  return control.type === "number" ? Number(text) : text;
}

/** A Map by path, without the empty controls. */
export function valuesIn(form) {
  const controls = [...form.querySelectorAll("[name]:not([type=radio]:not(:checked))")];
  const values = controls.map((control) => [control.name, valueIn(control)]);
  return new Map(values.filter(([, value]) => value !== undefined));
}

/** A path that starts with an underscore only shapes the form. */
export function requestIn(form) {
  const request = {};
  for (const [path, value] of valuesIn(form)) {
    const [outer, inner] = path.split(".");
    if (path[0] !== "_") request[outer] = inner ? { ...request[outer], [inner]: value } : value;
  }
  return request;
}

/**
 * `submit` gets the request that the controls spell, and its error shows under the button. It
 * returns the `address` to go on to and any `news` to show there, or nothing to stay.
 */
export function form(content, buttonText, submit, tone = "primary") {
  const button = el("button", { class: tone }, buttonText);
  const element = el("form", { class: "stack" }, content, row(button));
  async function finish() {
    const { address, news } = (await submit(requestIn(element))) || {};
    if (!address) return;
    if (element.isConnected) go(address, news);
    else announce(news ?? el("p", {}, `${buttonText}: done.`), linkButton("Open it", address));
  }
  element.onsubmit = (event) => {
    event.preventDefault();
    attempt(button, button.parentNode, finish);
  };
  // A browser cannot point at a wrong value inside a closed section.
  element.addEventListener("invalid", ({ target }) => reveal(target), true);
  return element;
}

export const reveal = (control) => control.closest("details")?.setAttribute("open", "");
