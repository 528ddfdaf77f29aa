// The parts of the training form that depend on the data. `base` is a model to start from, or null.

import { el, fill } from "../parts/dom.js";
import { field, fields, section, select, valueOf } from "../parts/forms.js";
import { componentFields } from "../parts/schema.js";
import { card, muted } from "../parts/widgets.js";

const OUTCOMES = {
  buy: ["Buy column", "0 or 1."],
  sell: ["Sell column", "0 or 1."],
  side: ["Side column", "−1, 0 or 1, in place of buy and sell."],
  returns: ["Returns column", "The return after each row: 0.001 is 10 basis points."],
  target: ["Target column", "What FREL ranks by, if not the labels."],
};

export function dataFields(dataset, base) {
  const isBars = dataset.kind === "bars";
  return [
    card(
      "What to forecast",
      null,
      isBars ? barLabels(dataset, base) : fields(ownLabels(dataset, base)),
    ),
    section(
      "Features and period",
      isBars ? barFeatures(dataset, base) : columnChoices(dataset, base),
      dataset.first_time && periodFields(dataset, base),
    ),
  ];
}

/** Adds the ticked feature columns. An outcome among them would give the answer away. */
export function withColumns(request, part) {
  // The service would fall back on fractals.
  if (
    part.querySelector(".own-labels") &&
    !(request.buy || request.sell || request.side || request.target)
  ) {
    throw new Error("Choose the columns that hold your labels.");
  }
  if (!part.querySelector(".ticks")) return request;
  const outcomes = Object.keys(OUTCOMES).map((role) => request[role]);
  const columns = [...part.querySelectorAll(".ticks :checked")]
    .map(({ value }) => value)
    .filter((column) => !outcomes.includes(column));
  if (!columns.length) throw new Error("Tick at least one feature that is not a label.");
  return { ...request, columns };
}

/** A choice, followed by the fields that go with it. */
function branching(label, choices, chosen, fieldsFor) {
  const branch = el("div", { class: "stack" });
  const control = select(null, choices, chosen, (choice) => fill(branch, fieldsFor(choice)));
  return [fields(field(label, control)), fill(branch, fieldsFor(valueOf(control)))];
}

function barLabels(dataset, base) {
  const moves = (type, component, about) => [
    muted(about),
    el("input", { type: "hidden", name: "label.type", value: type }),
    fields(componentFields(component, "label", base?.label?.type === type ? base.label : null)),
  ];
  const parts = {
    fractal: () =>
      muted(
        "Buy where the bar's low is a local bottom, and sell where its high is a local top. " +
          "Fractals are easy to call even on a random walk, so skill here is not profit.",
      ),
    return: () =>
      moves(
        "return",
        "ReturnLabel",
        "Buy or sell where the close has moved far enough after the horizon.",
      ),
    barrier: () =>
      moves(
        "barrier",
        "BarrierLabel",
        "Buy or sell by which of two barriers the price touches first.",
      ),
    own: () => el("div", { class: "fields own-labels" }, ownLabels(dataset, base)),
  };
  const choices = [
    ["fractal", "Fractals"],
    ["return", "A move of the close"],
    ["barrier", "The first barrier touched"],
    ["own", "My own columns"],
  ];
  return branching("Labels", choices, base && (base.label?.type ?? "own"), (choice) =>
    parts[choice](),
  );
}

function ownLabels({ columns }, base) {
  const named = (role) => columns.find((column) => column.toLowerCase() === role);
  const guess = (role) =>
    role === "side" && (named("buy") || named("sell")) ? undefined : named(role);
  const choices = [[undefined, "None"], ...columns.map((column) => [column, column])];
  const horizon = el("input", {
    name: "horizon",
    type: "number",
    min: 1,
    placeholder: 1,
    value: base?.label ? null : base?.horizon,
  });
  return [
    Object.entries(OUTCOMES).map(([role, [label, hint]]) =>
      field(label, select(role, choices, base ? base.outcome_columns[role] : guess(role)), hint),
    ),
    field("Horizon", horizon, "How many rows ahead the labels look."),
  ];
}

function barFeatures(dataset, base) {
  const choices = [
    [true, "Built from the bars"],
    [false, "The dataset's own columns"],
  ];
  return branching("Features", choices, !base || Boolean(base.recipe), (isBuilt) =>
    isBuilt
      ? fields(componentFields("Recipe", "recipe", base?.recipe))
      : columnChoices(dataset, base),
  );
}

function columnChoices({ columns }, base) {
  const used = new Set(base && !base.recipe ? base.features : columns);
  const ticks = columns.map((column) =>
    el(
      "label",
      {},
      el("input", { type: "checkbox", value: column, checked: used.has(column) }),
      column,
    ),
  );
  return el(
    "fieldset",
    {},
    el("legend", {}, "Feature columns"),
    muted("Label, return and target columns are always left out."),
    el("div", { class: "ticks" }, ticks),
  );
}

/** The end stays open, so that training again takes in the newer rows. */
function periodFields(dataset, base) {
  const start = base?.data.dataset === dataset.name ? base.trained_from?.slice(0, 10) : null;
  return fields(
    field(
      "From",
      el("input", { name: "from", type: "date", value: start }),
      `The data starts on ${dataset.first_time.slice(0, 10)}.`,
    ),
    field(
      "To",
      el("input", { name: "to", type: "date" }),
      `It ends on ${dataset.last_time.slice(0, 10)}.`,
    ),
  );
}

/** `settings` is a model's `select`: an object, null for none, or undefined for the default. */
export function selectionFields(settings) {
  const choices = [
    ["default", "Default"],
    ["none", "None: use every feature"],
    ["top", "Keep FREL's best"],
  ];
  const parts = {
    default: () => null,
    none: () => el("select", { name: "select", hidden: true }, el("option", {}, "null")),
    top: () => fields(componentFields("Select", "select", settings)),
  };
  return branching(
    "Feature selection",
    choices,
    settings === null ? "none" : settings && "top",
    (choice) => parts[choice](),
  );
}
