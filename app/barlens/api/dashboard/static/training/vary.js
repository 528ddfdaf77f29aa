// What a search varies: any setting of the form, each with the values to try.

import { el, fill } from "../parts/dom.js";
import { group, lines, select, valueOf } from "../parts/forms.js";
import { fieldName, valueName } from "../parts/terms.js";
import { muted, row } from "../parts/widgets.js";
import { counted } from "../parts/words.js";

const CAN_VARY = /^(kind|threshold|scale|dataset|horizon|(label|params|select|recipe)\.\w+)$/;
const ABOUT =
  "Every combination is one trial. Put commas between values, and semicolons between formulas.";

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
    const setting = select(null, [[undefined, "Choose a setting"], ...named], path);
    Object.assign(setting, { required: true, ariaLabel: "Setting to vary" });
    const value = values?.map(valueName).join(isFormula(path) ? "; " : ", ");
    const input = el("input", { "aria-label": "Values to try", required: true, value });
    setting.onchange = () =>
      (input.placeholder = choicesOf(valueOf(setting)).map(valueName).join(", "));
    input.read = () =>
      input.value === value && valueOf(setting) === path
        ? values
        : parsed(input.value, valueOf(setting), choicesOf(valueOf(setting)));
    return [setting, input];
  }
  const editor = lines("setting", Object.entries(given), line);
  const total = el("span", { class: "muted" });
  function read() {
    const vary = new Map();
    for (const [setting, input] of editor.controls()) {
      const path = valueOf(setting);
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
  const words = text.split(isFormula(path) ? ";" : /[,;]/).map((word) => word.trim());
  return words.filter(Boolean).map((word) => {
    const isNamed = (choice) => valueName(choice).toLowerCase() === word.toLowerCase();
    if (isFormula(path)) return isNamed(null) ? null : word;
    return choices.find(isNamed) ?? (isFinite(word) ? Number(word) : word);
  });
}
