// How a version was trained: its data, every setting as resolved, and a perceptron's loss.

import { get } from "../api.js";
import { chart, colour } from "../parts/charts.js";
import { card, facts, warnings } from "../parts/widgets.js";
import { count, labelWords, localTime, period, significant } from "../parts/words.js";
import { refOf } from "../routes.js";

function written(value) {
  if (!(value instanceof Object) || Array.isArray(value)) return [value].flat().join(", ");
  return Object.entries(value)
    .map(([name, formula]) => `${name} = ${formula}`)
    .join("; ");
}

/** By the names that a request gives them, such as `params.clusters`. */
export function settingsOf({
  kind,
  params,
  label,
  outcome_columns,
  recipe,
  select,
  horizon,
  scale,
  holdout,
  refit,
  seed,
}) {
  const entries = Object.entries({
    kind,
    params,
    label,
    ...outcome_columns,
    horizon: label ? null : horizon,
    recipe,
    select,
    scale,
    holdout,
    refit,
    seed,
  });
  const flat = entries.flatMap(([name, value]) =>
    value instanceof Object
      ? Object.entries(value).map(([part, each]) => [`${name}.${part}`, each])
      : [[name, value]],
  );
  return new Map(
    flat
      .filter(([name, value]) => value !== null && name !== "recipe.base_formulas")
      .map(([name, value]) => [name, written(value)]),
  );
}

export async function trainingTab(model) {
  const { training, data } = model;
  const summary = facts([
    ["Dataset", data.dataset ?? "Sent with the request"],
    ["Period", period(model.trained_from, model.trained_until)],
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
    xaxis: { title: "Epoch", dtick: Math.ceil(training.length / 8) },
    yaxis: { title: "Cross-entropy" },
  };
  return card(
    "Loss curve",
    "Once only the training rows improve, the network is learning noise, and training stops.",
    chart("Loss by epoch", curves, layout),
  );
}
