// Numbers, times and the service's terms, as people read them.

export const NO_VALUE = "–";

export const SIDES = ["buy", "sell"];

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

const written = (value, options) =>
  value?.toLocaleString("en-US", options).replace("-", "−") ?? NO_VALUE;
const places = (digits) => ({
  minimumFractionDigits: digits,
  maximumFractionDigits: digits,
  signDisplay: "negative",
});

export const count = (value) => written(value);
export const fixed = (value, digits = 3) => written(value, places(digits));
export const signed = (value, digits = 3) =>
  written(value, { ...places(digits), signDisplay: "exceptZero" });
export const percent = (share, digits = 1) =>
  written(share, { ...places(digits), style: "percent" });
export const bps = (value) => ((value ?? null) === null ? NO_VALUE : `${signed(value, 2)} bps`);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

export function significant(value, digits = 4) {
  const isExtreme = value && Math.abs(Math.log10(Math.abs(value))) > 7;
  return written(value, {
    maximumSignificantDigits: digits,
    notation: isExtreme ? "scientific" : "standard",
  });
}

/** A bar's time has no zone, so it is shown as written and never passes through Date. */
export const barTime = (time) => time?.replace("T", " ").replace(/(:\d\d):00$/, "$1") ?? NO_VALUE;
export const period = (from, to) => (from ? `${from.slice(0, 10)} to ${to.slice(0, 10)}` : null);
export const localTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function spacing(seconds) {
  if (!seconds) return "uneven";
  const units = [
    [86_400, "day"],
    [3600, "hour"],
    [60, "minute"],
    [1, "second"],
  ];
  const [length, unit] = units.find(([length]) => seconds % length === 0);
  return counted(seconds / length, unit);
}

export const isTradeList = ({ kind, columns, first_time }) =>
  kind === "table" &&
  Boolean(first_time) &&
  columns.includes("profit") &&
  (columns.includes("side") || columns.includes("size"));
export const datasetKind = (dataset) => (isTradeList(dataset) ? "trades" : dataset.kind);

/** The datasets that a version was trained on. */
export const trainedOn = ({ data }) =>
  (data.datasets ?? [data]).map(({ dataset }) => dataset).filter(Boolean);

export function labelWords({ label, has_labels, is_judged, trades, serves, outcome_columns }) {
  const { returns, ...columns } = outcome_columns;
  if (trades) return `the trades of ${trades}`;
  if (!is_judged && serves.includes("softmax")) return "none";
  if (label?.type === "fractal") return "fractals";
  if (label)
    return `${label.type} of ${label.atr_multiple} ATR, ${counted(label.horizon, "bar")} ahead`;
  if (has_labels) return Object.values(columns).join(", ") || "own labels";
  return "none";
}

const JOBS = {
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
