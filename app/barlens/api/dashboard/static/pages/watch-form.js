// Starts a watch, with `?model=` or from nothing, or with `?name=` changes one.

import { get, send } from "../api.js";
import { draftForm, shaping } from "../parts/draft.js";
import { byName, field, fields, nameInput, requiredSelect } from "../parts/forms.js";
import { loadSchema, schemaFields } from "../parts/schema.js";
import { suits, trainedOn } from "../parts/stored.js";
import { card, heading } from "../parts/widgets.js";
import { datasetField } from "../training/fields.js";

const OPTIONS = ["retrain_every", "promote", "webhook", "webhook_secret"];

export async function watchFormPage({ query }) {
  const [models, datasets, watches] = await Promise.all([
    ...["/models", "/datasets", "/watches"].map(get),
    loadSchema(),
  ]);
  const stored = watches.find(({ name }) => name === query.get("name"));
  const given = stored ?? { model: query.get("model") };
  const settings = new Map(
    ["name", "model", "dataset", ...OPTIONS].flatMap((path) =>
      given[path] ? [[path, given[path]]] : [],
    ),
  );
  const modelOf = (ref) => models.find(({ name }) => name === ref?.split("@")[0]);
  // A journal belongs to one model and one dataset, so a stored watch is offered only its own.
  const offered = stored
    ? [modelOf(stored.model)]
    : models.filter(({ serves, trades }) => serves.includes("probability") && !trades);
  const refs = new Map([...byName(offered), ...(given.model ? [[given.model, given.model]] : [])]);

  function build() {
    const model = modelOf(settings.get("model"));
    const fits = (dataset) =>
      stored
        ? dataset.name === stored.dataset
        : dataset.kind === "bars" && model && suits(model, dataset);
    const shown = new Map([
      ["name", model?.name],
      ["dataset", model && trainedOn(model)[0]],
      ...settings,
    ]);
    const picker = requiredSelect("model", [...refs], settings.get("model"));
    const name = Object.assign(nameInput(shown.get("name")), { readOnly: Boolean(stored) });
    const content = fields(
      field("Model", shaping(picker), "A name follows its active version."),
      datasetField("dataset", datasets.filter(fits), shown, "The bars that you will add to."),
      field("Name", name),
      schemaFields("WatchRequest", OPTIONS, settings),
    );
    return card(null, null, content);
  }
  async function submit({ name, ...request }) {
    if (!stored && (await get("/watches")).some((watch) => watch.name === name))
      throw new Error(`There is already a watch called ${name}. Choose another name.`);
    // The form shows the secret that the service made, which goes when its webhook does.
    if (!request.webhook && request.webhook_secret === stored?.webhook_secret)
      delete request.webhook_secret;
    await send("PUT", `/watches/${name}`, request);
    return { address: `#/watches/${name}` };
  }
  return [
    heading(
      stored ? `Change ${stored.name}` : "Watch a model",
      "The model forecasts each bar that you add to the dataset. The watch keeps a journal, " +
        "raises alarms, and can train a challenger: a newer version that may take its place.",
    ),
    draftForm(settings, build, stored ? "Save" : "Watch", submit),
  ];
}
