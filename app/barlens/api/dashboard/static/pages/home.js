// The first page: how to start, or the models side by side.

import { get } from "../api.js";
import { el } from "../parts/dom.js";
import { dropZone, offerFile } from "../parts/files.js";
import { contents, datasetsOf, KINDS, labelWords } from "../parts/stored.js";
import {
  badge,
  card,
  columns,
  heading,
  linkButton,
  livePanel,
  muted,
  period,
  records,
  row,
} from "../parts/widgets.js";
import { bps, count, localTime } from "../parts/words.js";
import {
  judgedReport,
  meanings,
  provenBadge,
  SCORE_HEADERS,
  scoreCells,
} from "../report/verdict.js";
import { stateBadge } from "./job.js";
import { FORMATS } from "./upload.js";
import { alarmBadges, WATCH_PAUSE_MS } from "./watch.js";

const NEWEST_SEARCHES = 5;

export async function homePage({ signal }) {
  const [datasets, models, searches, watches] = await Promise.all([
    ...["/datasets", "/models", `/jobs?kind=search&limit=${NEWEST_SEARCHES}`].map(get),
    livePanel(
      () => get("/watches"),
      (all) => all.length > 0 && watchList(all),
      signal,
      WATCH_PAUSE_MS,
    ),
  ]);
  const importing = linkButton("Import a model", "#/import");
  if (!datasets.length && !models.length)
    return [heading("Start with your bars", "Nothing is stored yet.", importing), firstSteps()];
  return [
    heading(
      "Overview",
      null,
      importing,
      linkButton("Upload data", "#/upload"),
      linkButton("Search", "#/search"),
      linkButton("Train", "#/train", "primary"),
    ),
    watches,
    models.length
      ? modelList(models)
      : card("Models", "None yet. The defaults are a good place to start."),
    searches.length > 0 && searchList(searches),
    datasets.length ? datasetList(datasets) : card("Datasets", null, dropZone(FORMATS, offerFile)),
  ];
}

function firstSteps() {
  return [
    dropZone(FORMATS, offerFile),
    columns(
      card(
        "1. Upload",
        "Export bars from your terminal, broker or exchange, and drop the file in as it is. " +
          "A table of your own features works too.",
      ),
      card(
        "2. Train",
        "Pick a kind of model. The newest rows are held back, to see whether its trades " +
          "would have made money after your costs.",
      ),
      card(
        "3. Ask",
        "Copy a curl line, or call the service from MetaTrader or Python as each bar closes.",
      ),
    ),
    muted(
      "No file at hand? ",
      el("code", {}, "barlens serve --demo"),
      " adds synthetic bars with a planted edge and without, and models of both.",
    ),
  ];
}

function modelList(models) {
  const rows = models.map((model) => [
    [el("a", { href: `#/models/${model.name}` }, model.name), !model.active && badge("Not active")],
    KINDS[model.kind].name,
    labelWords(model),
    ...scoreCells(judgedReport(model)),
  ]);
  const about =
    "Each model's active version, scored on rows that it had not seen. Proven means that its " +
    "trades clearly made money.";
  const list = records(["Model", "Kind", "Labels", ...SCORE_HEADERS], rows, 4);
  return card("Models", about, list, meanings());
}

function searchList(jobs) {
  const rows = jobs.map(({ id, request, result, created_at, state }) => [
    el("a", { href: `#/jobs/${id}` }, localTime(created_at)),
    datasetsOf(request).join(", "),
    result ? provenBadge(result) : stateBadge({ state }),
    count(result?.trials.length),
    bps(result?.final?.trades?.mean_bps),
  ]);
  const headers = ["Sent", "On", "Verdict", "Trials", "A trade, on unseen rows"];
  const more =
    jobs.length === NEWEST_SEARCHES && row(linkButton("All searches", "#/jobs?kind=search"));
  return card("Searches", null, records(headers, rows, 3), more);
}

function watchList(watches) {
  const rows = watches.map((watch) => [
    el("a", { href: `#/watches/${watch.name}` }, watch.name),
    watch.model,
    watch.dataset,
    alarmBadges(watch),
    count(watch.bars),
  ]);
  return card("Watches", null, records(["Watch", "Model", "Dataset", "Alarms", "Bars"], rows, 4));
}

function datasetList(datasets) {
  const rows = datasets.map((dataset) => [
    el("a", { href: `#/datasets/${dataset.name}` }, dataset.name),
    contents(dataset),
    dataset.symbol,
    period(dataset.first_time, dataset.last_time),
    count(dataset.rows),
  ]);
  return card(
    "Datasets",
    null,
    records(["Dataset", "Timeframe or kind", "Symbol", "Period", "Rows"], rows, 4),
  );
}
