// One form for a training, a walk-forward, which repeats it over time, and a search, which varies it.

import { get, send } from "../api.js";
import { mayReplaceActive } from "../model/versions.js";
import { draftForm } from "../parts/draft.js";
import { field, fields, nameInput, requestIn, section } from "../parts/forms.js";
import { loadSchema, schemaFields } from "../parts/schema.js";
import { isTradeList, refOf } from "../parts/stored.js";
import { isSame } from "../parts/values.js";
import { card, heading, linkButton, row, warnings } from "../parts/widgets.js";
import * as parts from "../training/fields.js";
import { settingsFrom, startingPoint, TERMS, withData } from "../training/settings.js";
import { varyEditor } from "../training/vary.js";

const ONLY_IF_STORED = ["name", "holdout", "refit", "activate", "params.start_from"];
const FIRST_GRID = { "label.horizon": [4, 12], "label.atr_multiple": [1, 2] };

export const trainPage = ({ query }) =>
  trainingForm(query, {
    title: "Train a model",
    about: "The newest rows are held back first, to score the model on rows that it has not seen.",
    button: "Train",
    isStored: true,
    lastPart: (settings) =>
      section(
        "Holdout and activation",
        fields(schemaFields("TrainingRequest", ["holdout", "refit", "activate"], settings)),
      ),
    start: async (request) =>
      (request.activate === false || (await mayReplaceActive(request.name))) &&
      send("POST", "/models", request),
  });

export const walkForwardPage = ({ query }) =>
  trainingForm(query, {
    title: "Walk forward",
    about: "Trains on the past and scores what came next, again and again. It stores no model.",
    button: "Walk forward",
    unused: [...ONLY_IF_STORED, "of"],
    lastPart: (settings) =>
      card(null, null, fields(schemaFields("EvaluationRequest", ["folds", "step"], settings))),
    start: ({ folds, step, ...train }, of) =>
      send("POST", "/evaluations", { train, folds, step, of }),
  });

export const searchPage = ({ query }) =>
  trainingForm(query, {
    title: "Search",
    about:
      "Walks many settings forward, allows for the luck of trying so many, and tests the best " +
      "on the newest rows, which no trial sees.",
    button: "Search",
    unused: ONLY_IF_STORED,
    lastPart: (settings, others) =>
      card(
        null,
        null,
        varyEditor(others, settings.get("vary") ?? firstGrid(others)),
        fields(schemaFields("SearchRequest", ["folds"], settings)),
      ),
    start: ({ folds, vary, ...train }) => send("POST", "/searches", { train, vary, folds }),
  });

const firstGrid = (others) =>
  others.some((part) => part.querySelector("[name='label.horizon']")) ? FIRST_GRID : {};

async function trainingForm(
  query,
  { title, about, button, isStored, unused = [], lastPart, start },
) {
  const [datasets, { model, request }] = await Promise.all([
    get("/datasets"),
    startingPoint(query),
    loadSchema(),
  ]);
  if (!datasets.length) {
    const upload = row(linkButton("Upload data", "#/upload", "primary"));
    return [heading(title, about), card("There is no data to train on", null, upload)];
  }
  const settings = request ? settingsFrom(request) : firstSettings(query, datasets);
  settings.set("kind", settings.get("kind") ?? "perceptron");
  for (const path of unused) settings.delete(path);

  function build() {
    const dataset = datasets.find(({ name }) => name === settings.get("dataset"));
    const data = dataCard(dataset, datasets, settings, isStored);
    if (!dataset) return data;
    const others = [data, ...settingCards(dataset, datasets, settings)];
    return [others, lastPart(settings, others)];
  }
  async function submit(entered) {
    const isWhole = model && !form.querySelector(".set-aside");
    const isOwn = isWhole && isSame(withoutScoring(entered), withoutScoring(untouched));
    const job = await start(checked(entered, form), isOwn ? refOf(model) : undefined);
    return job && { address: `#/jobs/${job.id}` };
  }
  const form = draftForm(settings, build, button, submit);
  const untouched = requestIn(form);
  const origin = model && ` The settings start as those of ${refOf(model)}.`;
  return [
    heading(title, [about, origin]),
    warnings(unrecorded(model, request)),
    form.keepInHistory(),
  ];
}

/** For a form that starts from nothing, and asks the money question first. */
function firstSettings(query, datasets) {
  const trades = query.get("trades");
  const usable = datasets.filter((each) => (trades ? each.kind === "bars" : !isTradeList(each)));
  // Nothing says which of several markets a strategy traded.
  const dataset =
    query.get("dataset") ?? (trades && usable.length > 1 ? undefined : usable[0]?.name);
  const settings = settingsFrom({ dataset, label: { type: "barrier" }, ...(trades && { trades }) });
  return settings.set("_guesses", true);
}

function unrecorded(model, request) {
  const hasLists = ["rows", ...Object.keys(parts.OUTCOMES)].some(
    (name) => request?.[name]?.length === 0,
  );
  return [
    model &&
      !model.request &&
      "This version's request was not kept, so the form shows what its settings came to. " +
        "Enter any end date, target column or preset again.",
    hasLists && "Some of its data came inside the request. Choose a dataset and columns for it.",
  ].filter(Boolean);
}

function dataCard(dataset, datasets, settings, isStored) {
  const filters = dataset ? isFilter(dataset, settings) : settings.get("_labels") === "trades";
  const [stem, ending] = filters
    ? [settings.get("trades"), "filter"]
    : [dataset?.name, settings.get("kind").replace("fptree", "rules")];
  const name = nameInput(settings.get("name") ?? (stem && `${stem.slice(0, 80)}-${ending}`));
  return card(
    null,
    null,
    fields(
      parts.datasetField(
        "dataset",
        datasets,
        settings,
        filters && "The bars that the strategy traded.",
      ),
      isStored && field("Name", name, "A name that exists gets a new version."),
    ),
    dataset && !filters && parts.moreSymbols(dataset, datasets, settings),
    parts.kindChoices(settings, filters || !isStored),
  );
}

const isFilter = (dataset, settings) =>
  dataset.kind === "bars" && settings.get("_labels") === "trades";

function settingCards(dataset, datasets, settings) {
  const costs =
    "A basis point (bps) is a hundredth of a percent: about a pip on EURUSD. Give a cost even " +
    "if it is 0, or nothing can be proven without a spread column.";
  const terms = parts.termFields(dataset, settings, isFilter(dataset, settings));
  return [
    card("What to forecast", null, parts.labelFields(dataset, datasets, settings)),
    settings.get("kind") !== "frel" &&
      card("Costs and signals", !isFilter(dataset, settings) && costs, terms),
    section(
      "Features and period",
      parts.featureFields(dataset, settings),
      fields(parts.periodFields(dataset, settings)),
    ),
    section("Parameters", parts.parameterFields(dataset, settings)),
  ].filter(Boolean);
}

const withoutScoring = (request) =>
  Object.entries(request).filter(([name]) => ![...TERMS, "folds", "step"].includes(name));

/** Refuses what the service would read as a wish for its default. */
function checked(request, form) {
  const { kind, buy, sell, side, target } = request;
  const wantsOwn = form.querySelector("[name=_labels]") && form.querySelector("[name=buy]");
  if (wantsOwn && !(buy || sell || side || (target && kind === "frel")))
    throw new Error("Choose a buy, sell or side column. A target alone is enough only for FREL.");
  if (!request.columns) return withData(request);
  // An outcome among the features would give the answer away.
  const outcomes = Object.keys(parts.OUTCOMES).map((role) => request[role]);
  const columns = request.columns.filter((column) => !outcomes.includes(column));
  if (!columns.length) throw new Error("Tick at least one feature that is not a label.");
  return withData({ ...request, columns });
}
