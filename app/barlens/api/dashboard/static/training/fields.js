// The parts of the forms that train and score. Each reads its values from `settings`.

import { el } from "../parts/dom.js";
import { shaping } from "../parts/draft.js";
import {
  byName,
  field,
  fields,
  group,
  lines,
  requiredSelect,
  select,
  ticks,
  valueIn,
} from "../parts/forms.js";
import { componentFields, schemaFields } from "../parts/schema.js";
import { isTradeList, KINDS } from "../parts/stored.js";
import { fieldName, valueName } from "../parts/terms.js";
import { isPresent } from "../parts/values.js";
import { muted, row } from "../parts/widgets.js";
import { formulaEditor } from "./formulas.js";
import { TERMS } from "./settings.js";

export const OUTCOMES = {
  buy: "0 or 1.",
  sell: "0 or 1.",
  side: "−1, 0 or 1, in place of buy and sell.",
  returns: "The return after each row: 0.001 is 10 basis points.",
  target: "What FREL ranks by, if not the labels.",
};
const COST = { placeholder: "Such as 1", description: "Commission and slippage for a round trip." };
const DAY_MS = 86_400_000;
const WINDOW_SETTINGS = ["window", "relative", "rsi", "cci", "atr", "macd"];

export function datasetField(path, datasets, settings, hint) {
  const control = requiredSelect(path, byName(datasets), settings.get(path));
  return field(fieldName(path), shaping(control), hint);
}

const alike = (dataset, datasets) =>
  datasets.filter(
    (other) =>
      other !== dataset &&
      !isTradeList(other) &&
      ["kind", "spacing_seconds"].every((fact) => other[fact] === dataset[fact]),
  );

export function moreSymbols(dataset, datasets, settings) {
  const names = alike(dataset, datasets).map(({ name }) => name);
  const about = muted("Datasets of the same timeframe, to be taken together with this one.");
  const ticked = settings.get("datasets") ?? [];
  return names.length > 0 && ticks("datasets", fieldName("datasets"), names, ticked, about);
}

export function kindChoices(settings, mustForecast) {
  const fits = ([kind]) => kind !== "frel" || !mustForecast || kind === settings.get("kind");
  const choices = Object.entries(KINDS)
    .filter(fits)
    .map(([kind, { name, about }]) => {
      const [value, checked] = [JSON.stringify(kind), kind === settings.get("kind")];
      const radio = shaping(el("input", { type: "radio", name: "kind", value, checked }));
      return el("label", {}, radio, el("strong", {}, name), el("small", {}, about));
    });
  return el("fieldset", { class: "kinds" }, el("legend", {}, "Kind"), choices);
}

/** A choice, followed by the fields that go with it. `branches` has [text, build] by value. */
function branching(path, label, branches, settings) {
  const chosen = settings.get(path) in branches ? settings.get(path) : Object.keys(branches)[0];
  const choices = Object.entries(branches).map(([value, [text]]) => [value, text]);
  return [fields(field(label, shaping(select(path, choices, chosen)))), branches[chosen][1]?.()];
}

const constant = (name, value) =>
  Object.assign(el("input", { type: "hidden", name }), { read: () => value });

export function labelFields(dataset, datasets, settings) {
  const own = () => fields(outcomeFields(dataset, settings), ownHorizon(settings));
  if (dataset.kind !== "bars") return own();
  const labelled = (type, component, about) => [
    valueName(type),
    () => [
      muted(about),
      constant("label.type", type),
      component && fields(componentFields(component, "label", settings)),
    ],
  ];
  const branches = {
    barrier: labelled(
      "barrier",
      "BarrierLabel",
      "Buy or sell by which of two barriers the price touches first. They become each " +
        "trade's target and stop. An ATR is the usual range of a bar.",
    ),
    return: labelled(
      "return",
      "ReturnLabel",
      "Buy or sell where the close has moved far enough after the horizon.",
    ),
    fractal: labelled(
      "fractal",
      null,
      "Buy where the bar's low is a local bottom, and sell where its high is a local top. " +
        "Fractals are easy to call even on a random walk, so skill here is not profit.",
    ),
    own: ["My own columns", own],
    trades: ["My strategy's trades", () => tradeListFields(dataset, datasets, settings)],
    unset: ["None", () => muted("A k-means then only groups the bars. Other kinds get fractals.")],
  };
  return branching("_labels", "Labels", branches, settings);
}

const ownHorizon = (settings, hint = "How many rows ahead your labels look.") =>
  schemaFields("TrainingRequest", ["horizon"], settings, { description: hint, default: 1 });

export function tradeListFields(dataset, datasets, settings) {
  const lists = datasets.filter(
    (each) => isTradeList(each) || each.name === settings.get("trades"),
  );
  return [
    !lists.length && muted("Upload your tester's report or list of trades first."),
    fields(
      datasetField("trades", lists, settings),
      schemaFields("TrainingRequest", ["trades_shift_hours"], settings),
      settings.has("_labels") &&
        ownHorizon(settings, "The longest trade's bars, if the list has no exit times."),
    ),
    (lists.length > 1 || settings.get("pairs")) &&
      pairFields(alike(dataset, datasets), lists, settings),
  ];
}

/** A strategy's other symbols, as [dataset, list of trades] pairs. */
function pairFields(datasets, lists, settings) {
  const picker = (ariaLabel, things, chosen) =>
    Object.assign(requiredSelect(null, byName(things), chosen), { ariaLabel });
  const editor = lines("symbol", settings.get("pairs") ?? [], ([bars, list] = []) => [
    picker("Another symbol's bars", datasets, bars),
    picker("Its list of trades", lists, list),
  ]);
  const read = () =>
    editor.controls().length ? editor.controls().map((pair) => pair.map(valueIn)) : undefined;
  const about = muted("Each has its own bars and its own list, with profits in the same currency.");
  return group(
    "pairs",
    fieldName("pairs"),
    read,
    el("div", { class: "stack" }, about, editor.list, row(editor.more)),
  );
}

/** Columns that are named after their roles are offered for them, in a form that starts empty. */
export function outcomeFields({ columns }, settings, roles = Object.keys(OUTCOMES)) {
  const named = (role) => columns.find((column) => column.toLowerCase() === role);
  const guess = (role) =>
    role === "side" && (named("buy") || named("sell")) ? undefined : named(role);
  const guesses = settings.get("_guesses") && roles.includes("buy");
  const choices = [[undefined, "None"], ...columns.map((column) => [column, column])];
  return roles.map((role) => {
    const chosen = guesses && !settings.has(role) ? guess(role) : settings.get(role);
    return field(fieldName(role), select(role, choices, chosen), OUTCOMES[role]);
  });
}

export function termFields(dataset, settings, isFilter) {
  const ofSpread = (term) => term === "spread" || term === "point";
  const applies = (term) =>
    !ofSpread(term) || dataset?.columns.includes("spread") || isPresent(settings.get(term));
  const terms = isFilter ? ["threshold"] : TERMS.filter(applies);
  const own = (term) => term === "cost_bps" && COST;
  return fields(terms.map((term) => schemaFields("TrainingRequest", [term], settings, own(term))));
}

export function featureFields(dataset, settings) {
  const columns = () =>
    ticks(
      "columns",
      fieldName("columns"),
      dataset.columns,
      settings.get("columns") ?? dataset.columns,
      muted("Label, return and target columns are always left out."),
    );
  const branches = {
    built: ["Built from the bars", () => recipeFields(dataset, settings)],
    columns: ["The dataset's own columns", columns],
  };
  return [
    dataset.kind === "bars" ? branching("_features", "Features", branches, settings) : columns(),
    settings.has("exclude") && fields(schemaFields("TrainingRequest", ["exclude"], settings)),
  ];
}

function recipeFields(dataset, settings) {
  const base = settings.get("recipe.base");
  const onMoves = ["barrier", "return", "trades"].includes(settings.get("_labels"));
  const isWindow = base ? base === "window" : !onMoves;
  const names = ["base", ...(isWindow ? WINDOW_SETTINGS : base ? ["atr"] : []), "exclude"];
  const paths = names.map((name) => `recipe.${name}`);
  const [choice, ...others] = schemaFields("Recipe", paths, settings);
  return [fields(shaping(choice), others), formulaEditor(dataset, settings.get("recipe.add"))];
}

export function periodFields({ first_time, last_time }, settings) {
  const end = (name, hint) => {
    const value = settings.get(name);
    // A date picker would drop a time of day.
    const type = !value || /^\d{4}-\d\d-\d\d$/.test(value) ? "date" : "text";
    return field(fieldName(name), el("input", { name, type, value }), hint);
  };
  return (
    first_time && [
      end("from", `The data starts on ${first_time.slice(0, 10)}.`),
      end("to", `It ends on ${last_time.slice(0, 10)}.`),
    ]
  );
}

/** The day after a version's training ends, if the dataset goes on that far. */
export function firstUnseenDay({ trained_until }, dataset) {
  if (!trained_until) return undefined;
  const day = new Date(Date.parse(trained_until.slice(0, 10)) + DAY_MS).toISOString().slice(0, 10);
  return dataset?.last_time >= day ? day : undefined;
}

export function parameterFields(dataset, settings) {
  const kind = settings.get("kind");
  const selections = {
    default: ["Default"],
    none: ["None: use every feature", () => constant("select", null)],
    top: ["Keep FREL's best", () => fields(componentFields("Select", "select", settings))],
  };
  const isLabelled =
    dataset.kind === "bars" && !["own", "trades"].includes(settings.get("_labels"));
  const common = ["scale", "preset", "seed", ...(settings.has("symbol") ? ["symbol"] : [])];
  return [
    fields(componentFields(KINDS[kind].schema, "params", settings)),
    kind !== "frel" && branching("_select", "Feature selection", selections, settings),
    fields(
      schemaFields("TrainingRequest", common, settings),
      isLabelled && outcomeFields(dataset, settings, ["target", "returns"]),
    ),
  ];
}
