// The user's own formulas, with a picture of each beside the newest prices.

import { get, send } from "../api.js";
import { barsAxis, chart, colour } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { group, lines, switchable } from "../parts/forms.js";
import { action, muted, panel, row, table } from "../parts/widgets.js";
import { barTime, significant } from "../parts/words.js";

const PREVIEWED_BARS = 250;
const LETTER = String.raw`\p{L}\p{M}\p{N}_`;
const NAME_RULE = {
  pattern: String.raw`\s*[${LETTER}]([${LETTER} .%\/\-]{0,62}[${LETTER}%])?\s*`,
  title: "Up to 64 letters and digits, with any spaces, dots or dashes between them",
};

export function formulaEditor(dataset, given) {
  const input = (label, value, placeholder, rule) =>
    el("input", {
      "aria-label": label,
      value,
      placeholder,
      ...rule,
      required: true,
      autocapitalize: "off",
      spellcheck: "false",
    });
  const editor = lines("formula", Object.entries(given ?? {}), ([name, formula] = []) => [
    input("Formula's name", name, "stretch", NAME_RULE),
    input("Formula", formula, "(close - sma(close, 50)) / atr(14)"),
  ]);
  function read() {
    const formulas = new Map();
    for (const [name, formula] of editor.controls()) {
      const key = name.value.trim();
      name.setCustomValidity(formulas.has(key) ? "Two formulas have this name." : "");
      formulas.set(key, formula.value);
    }
    return formulas.size ? Object.fromEntries(formulas) : undefined;
  }
  const output = panel((build) => build());
  const preview = () =>
    editor.controls().every((line) => line.every((each) => each.reportValidity())) &&
    output.show(() => previewOf(dataset, read()));
  const buttons = row(
    editor.more,
    action("Preview", preview),
    action("List the functions", () => output.show(functionList)),
  );
  const about = muted("Each becomes one more feature, and can read only bars that have closed.");
  const content = el("div", { class: "stack" }, about, editor.list, buttons, output);
  return group("recipe.add", "Formulas", read, content);
}

async function previewOf({ name: dataset }, add) {
  if (!add) return muted("Add a formula first.");
  const bars = await get(`/datasets/${dataset}/bars?limit=${PREVIEWED_BARS}`);
  const request = { dataset, from: bars.time[0], recipe: { base: "none", add } };
  const { names, time, rows } = await send("POST", "/features", request);
  function picture(column) {
    const byTime = new Map(time.map((moment, place) => [moment, rows[place][column]]));
    const values = bars.time.map((moment) => byTime.get(moment) ?? null);
    return previewChart(names[column], bars, values);
  }
  return switchable("Show", [...names.entries()], picture, names.length - 1);
}

function previewChart(name, { time, close }, values) {
  const labels = time.map(barTime);
  const text = labels.map(
    (label, bar) => `${label}<br>Close ${close[bar]}<br>Formula ${significant(values[bar])}`,
  );
  const line = (y, yaxis, ink) => ({
    ...{ y, yaxis, text, hoverinfo: "text", mode: "lines" },
    line: { color: colour(ink), width: 1.25 },
  });
  const traces = [line(values, "y", "accent"), line(close, "y2", "muted")];
  return chart(`Preview of ${name}`, traces, {
    height: 340,
    xaxis: barsAxis(labels),
    yaxis: { title: "Formula", domain: [0, 0.48], zeroline: true },
    yaxis2: { title: "Close", domain: [0.55, 1], exponentformat: "none" },
  });
}

async function functionList() {
  const rows = (await get("/features/functions")).map(({ call, meaning }) => [
    el("code", {}, call),
    meaning,
  ]);
  return el("div", { class: "tall", tabindex: 0 }, table(["Function", "Meaning"], rows, 2));
}
