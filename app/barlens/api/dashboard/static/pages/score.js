// Scores a stored version on other data, or at another cost.

import { get, send } from "../api.js";
import { draftForm } from "../parts/draft.js";
import { fields } from "../parts/forms.js";
import { loadSchema } from "../parts/schema.js";
import { refOf, suits } from "../parts/stored.js";
import { card, heading, muted } from "../parts/widgets.js";
import { barTime } from "../parts/words.js";
import * as parts from "../training/fields.js";
import { settingsFrom, TERMS, withData } from "../training/settings.js";

export async function scorePage({ query }) {
  const job = query.has("job") ? await get(`/jobs/${query.get("job")}`) : null;
  const [model, stored] = await Promise.all([
    get(`/models/${job ? `${job.model}@${job.version}` : query.get("model")}`),
    get("/datasets"),
    loadSchema(),
  ]);
  const datasets = stored.filter((dataset) => suits(model, dataset));
  const settings = settingsFrom(job?.request ?? ownRequest(model));
  for (const path of ["model", "_labels"]) settings.delete(path);
  const own = datasets.find(({ name }) => name === settings.get("dataset"));
  if (!job) settings.set("from", parts.firstUnseenDay(model, own));

  function build() {
    const dataset = datasets.find(({ name }) => name === settings.get("dataset"));
    const roles = ["buy", "sell", "side", "returns"];
    const seen =
      `It learned from rows up to ${barTime(model.trained_until)}. A score on those ` +
      "is in sample, and proves nothing: to try another cost on them, walk it forward.";
    const data = dataset && [
      model.trades
        ? parts.tradeListFields(dataset, stored, settings)
        : [
            parts.moreSymbols(dataset, datasets, settings),
            !model.label && fields(parts.outcomeFields(dataset, settings, roles)),
          ],
      fields(parts.periodFields(dataset, settings)),
      model.trained_until && muted(seen),
    ];
    const about = "An empty field keeps the version's own setting.";
    return [
      card("Data", null, fields(parts.datasetField("dataset", datasets, settings)), data),
      card("Costs and signals", about, parts.termFields(dataset, settings, Boolean(model.trades))),
    ];
  }
  async function submit(request) {
    const { id } = await send("POST", "/evaluations", {
      model: refOf(model),
      ...withData(request),
    });
    return { address: `#/jobs/${id}` };
  }
  return [
    heading(`Score ${refOf(model)}`, "The version stays as it is, and nothing is trained."),
    draftForm(settings, build, "Score", submit).keepInHistory(),
  ];
}

function ownRequest(model) {
  return {
    ...Object.fromEntries(TERMS.map((term) => [term, model[term]])),
    ...(!model.label && model.outcome_columns),
    dataset: model.data.dataset,
    datasets: model.data.datasets?.map(({ dataset }) => dataset),
    trades: model.trades?.split(","),
    trades_shift_hours: model.request?.trades_shift_hours,
  };
}
