// A watch: its alarms, what its journal has made, its challenger, and the form that sets it.

import { download, get, send } from "../api.js";
import { confirmed } from "../parts/dialogs.js";
import { el } from "../parts/dom.js";
import { byName, field, fields, form, nameInput, select } from "../parts/forms.js";
import { figure, listing } from "../parts/listing.js";
import { loadSchema, schemaFields } from "../parts/schema.js";
import { inPageWords, spelt, valueName } from "../parts/terms.js";
import {
  action,
  badge,
  card,
  facts,
  heading,
  linkButton,
  livePanel,
  records,
  sideName,
} from "../parts/widgets.js";
import { barTime, bps, count, counted, localTime, NO_VALUE, percent } from "../parts/words.js";
import { scoreCards } from "../report/scores.js";
import { equityCard, groupCards } from "../report/trades.js";
import { verdictCard } from "../report/verdict.js";
import { go } from "../routes.js";

// As many as the watch's own report covers.
const NEWEST_ENTRIES = 10_000;
const POLL_MS = 5000;
const ALARMS = {
  stale: "No new bars",
  unfamiliar: "Unfamiliar market",
  decay: "Worse forecasts",
  drawdown: "Deep drawdown",
  retraining_failed: "Retraining failed",
};

export const alarmBadges = ({ alarms }) =>
  alarms.length ? alarms.map(({ code }) => badge(ALARMS[code], "bad")) : badge("No alarms");

export async function watchPage({ name, signal }) {
  const path = `/watches/${name}`;
  const { model, dataset } = await get(path);
  async function build(watch) {
    const journal = await get(`${path}/signals?limit=${NEWEST_ENTRIES}`);
    return [
      watch.alarms.map(alarmNotice),
      stateCard(watch),
      resultCards(watch, journal),
      journal.length > 0 && journalCard(journal),
      watch.history.length > 0 && historyCard(watch),
      watch.report && scoreCards(watch.report),
    ];
  }
  const about = [
    el("a", { href: `#/models/${model}` }, model),
    " forecasts each new bar of ",
    el("a", { href: `#/datasets/${dataset}` }, dataset),
    ", and is scored once the outcome is known.",
  ];
  const actions = [
    action("Delete", () => remove(name), "danger"),
    action("Download journal", () => download(`${path}/signals?format=csv`, `${name}-journal.csv`)),
    linkButton("Change the settings", `#/watch?name=${name}`),
  ];
  return [heading(name, about, actions), await livePanel(() => get(path), build, signal, POLL_MS)];
}

function alarmNotice({ code, since, detail }) {
  const title = el("strong", {}, `${ALARMS[code]}, since ${localTime(since)}`);
  return el("div", { class: "notice error" }, title, el("p", {}, inPageWords(detail)));
}

function stateCard({ model, version, challenger, job, bars, retrain_every, promote }) {
  const link = (number) =>
    el("a", { href: `#/models/${model.split("@")[0]}@${number}` }, `Version ${number}`);
  const rival = challenger
    ? [link(challenger), el("small", {}, "Forecasts in the background")]
    : "None";
  const retraining = retrain_every && [
    counted(retrain_every, "bar"),
    el("small", {}, `Promoted: ${valueName(promote).toLowerCase()}`),
  ];
  const figures = [
    ["Forecasting", link(version)],
    ["Challenger", job ? el("a", { href: `#/jobs/${job}` }, "In training") : rival],
    ["Retrains every", retraining ?? NO_VALUE],
    ["Bars in the journal", count(bars)],
  ];
  return card(null, null, facts(figures, "large"));
}

function resultCards({ report, dataset }, journal) {
  if (!report)
    return card(
      "Nothing is settled yet",
      `Add each bar to ${dataset} as it closes. A forecast is scored once its horizon has passed.`,
    );
  const traded = journal.filter(({ net_bps, buy_label }) => net_bps !== null && buy_label !== null);
  const results = traded.map(({ time, net_bps }) => [time, net_bps]);
  // The report leaves out entries from before a change of labels or costs.
  const figures = report.trades?.count === results.length && report.trades;
  return [
    verdictCard(report),
    results.length > 0 && equityCard(results, figures),
    report.trades && groupCards(report.trades),
  ];
}

function journalCard(journal) {
  const notes = ({ late, unfamiliar, doubt }) =>
    [late && "Late, so not traded", unfamiliar && "Unfamiliar", doubt && spelt(doubt)]
      .filter(Boolean)
      .join(" · ");
  const columns = [
    { title: "Bar", cell: (entry) => [barTime(entry.time), el("small", {}, notes(entry))] },
    { title: "Signal", cell: ({ signal }) => sideName(signal) },
    { title: "Version", cell: ({ version }) => version },
    figure("Buy", "buy", percent),
    figure("Sell", "sell", percent),
    figure("Made", "net_bps", bps),
  ];
  return card(
    "Journal",
    "Newest first. Each forecast was written down before its outcome was known.",
    listing(columns, { firstFigure: 2, length: 10 }).show(journal.toReversed()),
  );
}

function historyCard({ history }) {
  const rows = history
    .toReversed()
    .map(({ event, version, time, reason }) => [
      spelt(event),
      version ?? NO_VALUE,
      barTime(time),
      inPageWords(reason),
    ]);
  return card("Retraining", null, records(["Event", "Version", "At the bar", "Why"], rows, 4));
}

async function remove(name) {
  const consequence =
    "Its journal and its challenger will be lost. The dataset and the model stay.";
  if (!(await confirmed(`Delete ${name}?`, consequence, "Delete"))) return;
  await send("DELETE", `/watches/${name}`);
  go("#/");
}

/** With `?name=` it changes a watch, and with `?model=` it starts one. */
export async function watchFormPage({ query }) {
  const [models, datasets, watches] = await Promise.all([
    ...["/models", "/datasets", "/watches"].map(get),
    loadSchema(),
  ]);
  const stored = watches.find(({ name }) => name === query.get("name"));
  const model = stored?.model ?? query.get("model");
  const known = models.find(({ name }) => name === model?.split("@")[0]);
  const settings = new Map(Object.entries(stored ?? { dataset: known?.data.dataset }));
  const forecasters = models.filter(
    ({ serves, trades }) => serves.includes("probability") && !trades,
  );
  const choose = (path, choices, chosen) =>
    Object.assign(select(path, [[undefined, "Choose one"], ...choices], chosen), {
      required: true,
    });
  const refs = new Map([...byName(forecasters), ...(model ? [[model, model]] : [])]);
  const name = Object.assign(nameInput(stored?.name ?? known?.name), { readOnly: Boolean(stored) });
  const content = fields(
    field("Name", name),
    field("Model", choose("model", [...refs], model), "A name follows its active version."),
    field("Dataset", choose("dataset", byName(datasets), settings.get("dataset"))),
    schemaFields(
      "WatchRequest",
      ["retrain_every", "promote", "webhook", "webhook_secret"],
      settings,
    ),
  );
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
    form(card(null, null, content), stored ? "Save" : "Watch", submit),
  ];
}
