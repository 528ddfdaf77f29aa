// Controls whose names are paths into a request, such as `params.clusters`.

import { el } from "./dom.js";
import { attempt, row, withCode } from "./widgets.js";

let fieldCount = 0;

export function field(label, control, hint) {
  const id = (control.id = `field-${++fieldCount}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  const help = hint && el("small", { id: `${id}-hint` }, withCode(hint));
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
  if (onchange) control.onchange = () => onchange(valueOf(control));
  return control;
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
export function valueOf(control) {
  const text = control.value.trim();
  if (text === "") return undefined;
  if (control.tagName === "SELECT" || control.type === "radio" || "json" in control.dataset)
    return JSON.parse(text);
  if (control.type === "number") return Number(text);
  return "numbers" in control.dataset ? text.match(/\d+/g).map(Number) : text;
}

function read(form) {
  const request = {};
  for (const control of form.querySelectorAll("[name]:not([type=radio]:not(:checked))")) {
    const value = valueOf(control);
    if (value === undefined) continue;
    const [outer, inner] = control.name.split(".");
    request[outer] = inner ? { ...request[outer], [inner]: value } : value;
  }
  return request;
}

/** `submit` gets the request that the controls spell, and its error shows under the button. */
export function form(content, buttonText, submit) {
  const button = el("button", { class: "primary" }, buttonText);
  const element = el("form", { class: "stack" }, content, row(button));
  element.onsubmit = (event) => {
    event.preventDefault();
    attempt(button, button.parentNode, () => submit(read(element)));
  };
  // A browser cannot point at a wrong value inside a closed section.
  element.addEventListener("invalid", ({ target }) => reveal(target), true);
  return element;
}

export const reveal = (control) => control.closest("details")?.setAttribute("open", "");
