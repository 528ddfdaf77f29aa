// A watch: its alarms, what its journal has made, and its challenger.

import { download, get, send } from "../api.js";
import { confirmed } from "../parts/dialogs.js";
import { el, fill } from "../parts/dom.js";
import { figure, listing } from "../parts/listing.js";
import { inPageWords, spelt, valueName } from "../parts/terms.js";
import {
  action,
  badge,
  card,
  facts,
  heading,
  linkButton,
  livePanel,
  sideName,
} from "../parts/widgets.js";
import { barTime, bps, count, counted, localTime, NO_VALUE, percent } from "../parts/words.js";
import { scoreCards } from "../report/scores.js";
import { equityCard, groupCards } from "../report/trades.js";
import { verdictCard } from "../report/verdict.js";
import { go } from "../routes.js";

// As many as the watch's own report covers.
const NEWEST_ENTRIES = 10_000;
export const WATCH_PAUSE_MS = 5000;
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
  // These stay in place as bars arrive, so that the user keeps the page that they have turned to.
  const [journal, history, scores] = [journalCard(), historyCard(), el("div", { class: "stack" })];
  async function build(watch) {
    const entries = await get(`${path}/signals?limit=${NEWEST_ENTRIES}`);
    journal.show(entries);
    history.show(watch.history);
    fill(scores, watch.report && scoreCards(watch.report));
    return [watch.alarms.map(alarmNotice), stateCard(watch), resultCards(watch, entries)];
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
    linkButton("Add bars", `#/upload?name=${dataset}&add`),
  ];
  const state = await livePanel(() => get(path), build, signal, WATCH_PAUSE_MS);
  return [heading(name, about, actions), state, journal, history, scores];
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
  if (journal.every(({ late, buy_label }) => late || buy_label === null))
    return card(
      "No trades yet",
      "So far the scored bars came late, several at a time, so they count as forecasts but were " +
        `not traded. Add each bar to ${dataset} as it closes.`,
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

/** Its `show` takes the entries oldest first, and hides the card while there are none. */
function newestFirst(title, about, columns, firstFigure) {
  const list = listing(columns, { firstFigure, length: 10 });
  const element = card(title, about, list);
  element.show = (entries) => {
    element.hidden = !entries.length;
    list.refresh(entries.toReversed());
  };
  return element;
}

function journalCard() {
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
  const about =
    "Each forecast is written down as its bar arrives. A signal makes no trade while another " +
    `is open. Past ${count(NEWEST_ENTRIES)} bars, the older ones are only in the download.`;
  return newestFirst("Journal", about, columns, 2);
}

function historyCard() {
  const what = ({ event, version, time }) => [
    version ? `Version ${version}: ${spelt(event).toLowerCase()}` : spelt(event),
    el("small", { class: "whole" }, barTime(time)),
  ];
  const columns = [
    { title: "Event", cell: what },
    { title: "Why", cell: ({ reason }) => inPageWords(reason) },
  ];
  return newestFirst("Retraining", null, columns, Infinity);
}

async function remove(name) {
  const consequence =
    "Its journal and its challenger will be lost. The dataset and the model stay.";
  if (!(await confirmed(`Delete ${name}?`, consequence, "Delete"))) return;
  await send("DELETE", `/watches/${name}`);
  go("#/");
}
