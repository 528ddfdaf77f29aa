// One form for a training and for a walk-forward, which repeats a training over time.

import { get, send } from "../api.js";
import { mayReplaceActive } from "../model/versions.js";
import { el, fill } from "../parts/dom.js";
import { field, fields, form, nameInput, section, select, valueOf } from "../parts/forms.js";
import { componentFields, loadSchema } from "../parts/schema.js";
import { card, heading, linkButton, row } from "../parts/widgets.js";
import { KINDS } from "../parts/words.js";
import { go } from "../routes.js";
import { dataFields, selectionFields, withColumns } from "./train-fields.js";

export function trainPage({ query }) {
  const about =
    "The defaults suit bars. The newest rows are held back first, to score the model on " +
    "rows that it has not seen.";
  const last = (base) => section("Holdout and activation", holdoutFields(base));
  const start = async (request) =>
    (!request.activate || (await mayReplaceActive(request.name))) &&
    send("POST", "/models", request);
  return trainingForm(query, heading("Train a model", about), last, "Train", start);
}

export function walkForwardPage({ query }) {
  const about =
    "Trains on the past and scores what came next, again and again. It stores no model.";
  const last = () => card("Folds and costs", null, foldFields());
  const start = ({ scoring, ...train }) => send("POST", "/evaluations", { train, ...scoring });
  return trainingForm(query, heading("Walk forward", about), last, "Walk forward", start);
}

/** With `?model=`, the form starts from that version's settings. */
async function trainingForm(query, title, lastPart, buttonText, start) {
  const [datasets, base] = await Promise.all([
    get("/datasets"),
    query.has("model") ? get(`/models/${query.get("model")}`) : null,
    loadSchema(),
  ]);
  if (!datasets.length)
    return [
      title,
      card(
        "There is no data to train on",
        null,
        row(linkButton("Upload data", "#/upload", "primary")),
      ),
    ];

  const wanted = query.get("dataset") ?? base?.data.dataset;
  const choices = datasets.map(({ name }) => [name, name]);
  // Another dataset must never stand in unnoticed for one that is gone.
  if (base && !datasets.some(({ name }) => name === wanted))
    choices.unshift([undefined, "Choose one"]);
  const dataset = select("dataset", choices, wanted, showData);
  dataset.required = true;
  const kinds = kindChoices(base?.kind ?? "perceptron", showKind);
  const name = nameInput(base?.name);
  const [data, params, selection] = [
    el("div", { class: "stack" }),
    fields(),
    el("div", { class: "stack" }),
  ];
  const kind = () => valueOf(kinds.querySelector(":checked"));

  function suggestName() {
    if (base || (name.value && name.value !== name.dataset.suggested)) return;
    name.value = name.dataset.suggested = `${valueOf(dataset).slice(0, 80)}-${kind()}`;
  }
  function showData() {
    const chosen = datasets.find((each) => each.name === valueOf(dataset));
    fill(data, chosen && dataFields(chosen, base));
    suggestName();
  }
  function showKind() {
    const same = base?.kind === kind() ? base : null;
    fill(params, componentFields(KINDS[kind()].schema, "params", withoutSubsamples(same?.params)));
    fill(
      selection,
      kind() !== "frel" && selectionFields(same ? withoutSubsamples(same.select) : undefined),
    );
    suggestName();
  }
  showData();
  showKind();

  const content = [
    card(
      null,
      null,
      fields(
        field("Dataset", dataset),
        field("Name", name, "A name that exists gets a new version."),
      ),
      kinds,
    ),
    data,
    section("Parameters", params, selection, fields(commonFields(base))),
    lastPart(base),
  ];
  async function submit(request) {
    const job = await start(withColumns(request, data));
    if (job) go(`#/jobs/${job.id}`);
  }
  return [title, form(content, buttonText, submit)];
}

/** These two were sized to the rows of that training, and may not fit another. */
const withoutSubsamples = (settings) =>
  settings && { ...settings, bootstraps: null, bootstrap_size: null };

function kindChoices(chosen, onchange) {
  const choices = Object.entries(KINDS).map(([kind, { name, about }]) => {
    const radio = el("input", {
      type: "radio",
      name: "kind",
      value: JSON.stringify(kind),
      checked: kind === chosen,
    });
    return el("label", {}, radio, el("strong", {}, name), el("small", {}, about));
  });
  return el("fieldset", { class: "kinds", onchange }, el("legend", {}, "Kind"), choices);
}

const numberInput = (name, attributes) =>
  el("input", { name, type: "number", min: 0, step: "any", ...attributes });

function commonFields(base) {
  return [
    field(
      "Scaling",
      select(
        "scale",
        [
          [undefined, "Default"],
          ["standard", "Standard"],
          ["none", "None"],
        ],
        base?.scale,
      ),
    ),
    field(
      "Preset",
      select("preset", [
        [undefined, "None"],
        ["article", "As published"],
      ]),
      "The articles' settings replace the defaults shown. They forecast poorly.",
    ),
    field("Seed", numberInput("seed", { step: 1, value: base?.seed, placeholder: 0 })),
  ];
}

function holdoutFields(base) {
  const activations = [
    [true, "At once"],
    ["if_skill", "If it beats the naive forecast"],
    [false, "Not yet"],
  ];
  return fields(
    field(
      "Holdout",
      numberInput("holdout", {
        max: 0.99,
        value: base?.report && base.holdout,
        placeholder: "Default",
      }),
      "The newest share of rows, such as 0.2.",
    ),
    field(
      "Refit",
      select(
        "refit",
        [
          [true, "Yes"],
          [false, "No"],
        ],
        base?.refit,
      ),
      "After scoring, fit again on every row.",
    ),
    field(
      "Activate",
      select("activate", activations),
      "The active version answers clients that give only the name.",
    ),
  );
}

function foldFields() {
  return fields(
    field(
      "Folds",
      numberInput("scoring.folds", { min: 1, max: 100, step: 1, value: 5, required: true }),
      "Each is one more training.",
    ),
    field(
      "Threshold",
      numberInput("scoring.threshold", { max: 1, placeholder: 0.5 }),
      "The probability that makes a signal.",
    ),
    field(
      "Cost in basis points",
      numberInput("scoring.cost_bps", { placeholder: 0 }),
      "Spread and commission for a round trip.",
    ),
  );
}
