// What a search varies: any setting of the form, each with the values to try.

import { el, fill } from "../parts/dom.js";
import { group, lines, requiredSelect, valueIn } from "../parts/forms.js";
import { fieldName, settingWords } from "../parts/terms.js";
import { muted, row } from "../parts/widgets.js";
import { counted } from "../parts/words.js";

const CAN_VARY = /^(kind|threshold|scale|dataset|horizon|(label|params|select|recipe)\.\w+)$/;
const ABOUT =
  "Every combination is one trial. Put commas between values, and semicolons between formulas. " +
  "“Default” is a value too.";

/** `parts` are the form's other fields, whose settings and choices it offers. */
export function varyEditor(parts, given = {}) {
  const controls = parts.flatMap((part) => [...part.querySelectorAll("[name]")]);
  const formulas = () => controls.find(({ name }) => name === "recipe.add")?.read() ?? {};
  const paths = () => [
    ...controls.filter((each) => CAN_VARY.test(each.name) && !each.read).map(({ name }) => name),
    ...Object.keys(formulas()).map((name) => `recipe.add.${name}`),
  ];
  const choicesOf = (path) =>
    controls
      .filter(({ name }) => name === path)
      .flatMap((control) => (control.type === "radio" ? control : [...(control.options ?? [])]))
      .filter(({ value }) => value)
      .map(({ value }) => JSON.parse(value));

  function line([path, values] = []) {
    const choices = [...new Set([...paths(), ...(path ? [path] : [])])];
    const named = choices.map((each) => [each, fieldName(each)]);
    const setting = Object.assign(requiredSelect(null, named, path), {
      ariaLabel: "Setting to vary",
    });
    const value = values
      ?.map((each) => settingWords(path, each))
      .join(isFormula(path) ? "; " : ", ");
    const input = el("input", { "aria-label": "Values to try", required: true, value });
    setting.onchange = () =>
      (input.placeholder = choicesOf(valueIn(setting))
        .map((each) => settingWords(valueIn(setting), each))
        .join(", "));
    input.read = () =>
      input.value === value && valueIn(setting) === path
        ? values
        : parsed(input.value, valueIn(setting), choicesOf(valueIn(setting)));
    return [setting, input];
  }
  const editor = lines("setting", Object.entries(given), line);
  const total = el("span", { class: "muted" });
  function read() {
    const vary = new Map();
    for (const [setting, input] of editor.controls()) {
      const path = valueIn(setting);
      setting.setCustomValidity(vary.has(path) ? "This setting is already varied above." : "");
      if (path) vary.set(path, input.read());
    }
    const trials = [...vary.values()].reduce((product, { length }) => product * length, 1);
    fill(total, counted(trials, "trial"));
    return Object.fromEntries(vary);
  }
  const content = el("div", { class: "stack" }, muted(ABOUT), editor.list, row(editor.more, total));
  return group("vary", fieldName("vary"), read, content);
}

const isFormula = (path) => path?.startsWith("recipe.add.");

/** A word that is neither a choice nor a number goes as it is, for the service to judge. */
function parsed(text, path, choices) {
  const words = text.split(separator(text, path, choices)).map((word) => word.trim());
  return words.filter(Boolean).map((word) => {
    const isNamed = (choice) => settingWords(path, choice).toLowerCase() === word.toLowerCase();
    const choice = [...choices, null].find(isNamed);
    if (choice !== undefined) return choice;
    return !isFormula(path) && isFinite(word) ? Number(word) : word;
  });
}

function separator(text, path, choices) {
  if (isFormula(path)) return ";";
  if (choices.length) return /[,;]/;
  // Among numbers that spaces or semicolons part, "1,5" may be one and a half, so it stays whole.
  return /[;\s]/.test(text.trim()) ? /,?(?:[;\s]+|$)/ : ",";
}
