// How a version was trained: its data, every setting as resolved, and a perceptron's loss.

import { get } from "../api.js";
import { chart, colour, countAxis } from "../parts/charts.js";
import { flattened } from "../parts/draft.js";
import { labelWords, refOf, trainedOn } from "../parts/stored.js";
import { fieldName, settingWords } from "../parts/terms.js";
import { isPresent } from "../parts/values.js";
import { card, facts, warnings } from "../parts/widgets.js";
import { barTime, count, localTime, significant } from "../parts/words.js";
import { FILLED_IN, TERMS } from "../training/settings.js";
import { formulaList } from "./features.js";

const RESOLVED = ["kind", "params", "label", "trades", "recipe", "select", "scale", ...TERMS];
const ONLY_AS_SENT = ["from", "to", "target", "preset", "trades_shift_hours"];
const NOT_SHOWN = [...FILLED_IN, "recipe.add"];

/** A Map of texts, by the names that the form gives the settings. */
export function settingsOf(model) {
  const picked = (from, names) => Object.fromEntries(names.map((name) => [name, from?.[name]]));
  const formulas = Object.entries(model.recipe?.add ?? {});
  const settings = flattened({
    ...picked(model, RESOLVED),
    ...model.outcome_columns,
    horizon: model.label ? null : model.horizon,
    ...picked(model.request, ONLY_AS_SENT),
    ...picked(model, ["holdout", "refit", "seed"]),
    ...Object.fromEntries(formulas.map(([name, formula]) => [`recipe.add.${name}`, formula])),
  });
  return new Map(
    [...settings]
      .filter(([path, value]) => isPresent(value) && !NOT_SHOWN.includes(path))
      .map(([path, value]) => [
        (path.startsWith("select.") ? "Selection: " : "") + fieldName(path),
        settingWords(path, value),
      ]),
  );
}

export const periodFacts = ({ trained_from, trained_until }) => [
  ["First row", trained_from && barTime(trained_from)],
  ["Last row", trained_until && barTime(trained_until)],
];

export async function trainingTab(model) {
  const { training } = model;
  const summary = facts([
    ["Dataset", trainedOn(model).join(", ") || "Sent with the request"],
    ...periodFacts(model),
    ["Rows", count(training.rows)],
    ["Rows left out as incomplete", training.rows_left_out ? count(training.rows_left_out) : null],
    ["Features", count(model.features.length)],
    ["Labels", labelWords(model)],
    ["Stored", localTime(model.created_at)],
    ["Took", `${significant(training.seconds, 3)} s`],
    ["Computed on", training.device ?? "NumPy"],
  ]);
  return [
    warnings(model.warnings),
    model.kind === "perceptron" && (await lossCard(model)),
    card("Training", null, summary),
    card("Settings", "With every default filled in.", facts([...settingsOf(model)])),
    formulaList(model),
  ];
}

async function lossCard(model) {
  const { training, validation } = await get(`/models/${refOf(model)}/loss`);
  const curve = (name, y, line) => ({
    name,
    x0: 1,
    y,
    mode: "lines+markers",
    marker: { size: 4 },
    line,
    hovertemplate: "%{y:.4f}",
  });
  const curves = [
    curve("Training rows", training, { color: colour("muted"), dash: "dot" }),
    curve("Held-back rows", validation, { color: colour("accent") }),
  ];
  const layout = {
    showlegend: true,
    hovermode: "x unified",
    xaxis: countAxis("Epoch", training.length),
    yaxis: { title: "Cross-entropy" },
  };
  return card(
    "Loss curve",
    "Once only the training rows improve, the network is learning noise, and training stops.",
    chart("Loss by epoch", curves, layout),
  );
}
