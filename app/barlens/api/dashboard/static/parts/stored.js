// Datasets, models and jobs: how the page tells them apart, and what it calls them.

import { counted, spacing } from "./words.js";

export const KINDS = {
  perceptron: {
    name: "Perceptron",
    about: "The strongest forecast: a small neural network.",
    schema: "PerceptronParams",
  },
  fptree: {
    name: "Rules",
    about: "A forecast that you can read, as if–then rules.",
    schema: "RuleParams",
  },
  kmeans: {
    name: "k-means",
    about: "Groups similar windows, and counts what followed each group.",
    schema: "KMeansParams",
  },
  frel: {
    name: "FREL",
    about: "Ranks the features by how much they matter. No forecast.",
    schema: "FrelParams",
  },
};

export const isTradeList = ({ kind, columns, first_time }) =>
  kind === "table" &&
  Boolean(first_time) &&
  columns.includes("profit") &&
  (columns.includes("side") || columns.includes("size"));
export const datasetKind = (dataset) => (isTradeList(dataset) ? "trades" : dataset.kind);

/** Bars go by their timeframe. */
export const contents = (dataset) =>
  dataset.spacing_seconds && dataset.kind === "bars"
    ? spacing(dataset.spacing_seconds)
    : datasetKind(dataset);

export const refOf = (model) => `${model.name}@${model.version}`;

/** The bare name follows the active version, so only that version can be asked for by it. */
export const askedAs = (model) => (model.active ? model.name : refOf(model));

/** The service knows a symbol's other spellings, so it is left to refuse another symbol. */
export function suits({ recipe, features, data }, dataset) {
  if (recipe) return dataset.kind === "bars" && dataset.spacing_seconds === data.spacing_seconds;
  const columns = new Set(dataset.columns);
  return features.every((feature) => columns.has(feature));
}

/** The datasets that a version was trained on. */
export const trainedOn = ({ data }) =>
  (data.datasets ?? [data]).map(({ dataset }) => dataset).filter(Boolean);

/** The datasets that a job's request names. */
export const datasetsOf = ({ train, ...request }) =>
  [(train ?? request).datasets ?? (train ?? request).dataset ?? []].flat();

export function labelWords({ label, has_labels, is_judged, trades, serves, outcome_columns }) {
  const { returns, ...columns } = outcome_columns;
  if (trades) return `the trades of ${trades.replaceAll(",", ", ")}`;
  if (!is_judged && serves.includes("softmax")) return "none";
  if (label?.type === "fractal") return "fractals";
  if (label)
    return `${label.type} of ${label.atr_multiple} ATR, ${counted(label.horizon, "bar")} ahead`;
  if (has_labels) return Object.values(columns).join(", ") || "own labels";
  return "none";
}

export const JOBS = {
  training: "Training",
  evaluation: "Score",
  walk_forward: "Walk-forward",
  search: "Search",
};
export const jobTitle = ({ kind, model, version }) =>
  model ? `${JOBS[kind]} of ${model}${version ? `@${version}` : ""}` : JOBS[kind];
export const isUnderWay = (job) => job.state === "queued" || job.state === "running";

export const lossOfRows = (rows) =>
  `Its ${counted(rows, "row")} will be lost. Models trained on it stay as they are.`;
