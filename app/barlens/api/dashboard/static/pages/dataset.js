// A dataset: what was read, the reader's warnings, and the newest bars.

import { get, send } from "../api.js";
import { barsAxis, candles, chart } from "../parts/charts.js";
import { confirmed } from "../parts/dialogs.js";
import { el } from "../parts/dom.js";
import { field, select } from "../parts/forms.js";
import {
  action,
  card,
  facts,
  heading,
  linkButton,
  panel,
  row,
  warnings,
} from "../parts/widgets.js";
import {
  barTime,
  count,
  counted,
  datasetKind,
  isTradeList,
  lossOfRows,
  spacing,
} from "../parts/words.js";
import { go } from "../routes.js";

const LENGTHS = [120, 500, 2000];
const ABOUT = {
  bars: "Price bars",
  table: "A table. Its labels are chosen when you train.",
  trades: "A strategy's trades. A filter learns from the bars which of them to take.",
};

export async function datasetPage({ name }) {
  const dataset = await get(`/datasets/${name}`);
  const isBars = dataset.kind === "bars";
  const isList = isTradeList(dataset);
  const actions = [
    action("Delete", () => remove(dataset), "danger"),
    linkButton("Add rows", `#/upload?name=${name}&add`),
    !isList && linkButton("Search", `#/search?dataset=${name}`),
    isList
      ? linkButton("Train a filter", `#/train?trades=${name}`, "primary")
      : linkButton("Train on this", `#/train?dataset=${name}`, "primary"),
  ];
  const summary = facts([
    ["Rows", count(dataset.rows)],
    ["Symbol", dataset.symbol],
    ["Spacing", isBars ? spacing(dataset.spacing_seconds) : null],
    ["First", dataset.first_time && barTime(dataset.first_time)],
    ["Last", dataset.last_time && barTime(dataset.last_time)],
    ["Last close", dataset.last_close],
  ]);
  return [
    heading(name, ABOUT[datasetKind(dataset)], actions),
    warnings(dataset.warnings),
    card(null, null, summary),
    isBars && (await newestBars(name)),
    card(
      counted(dataset.columns.length, "numeric column"),
      null,
      el(
        "ul",
        { class: "chips" },
        dataset.columns.map((column) => el("li", {}, column)),
      ),
    ),
  ];
}

async function newestBars(name) {
  const prices = panel(async (limit) => {
    const { time, ...bars } = await get(`/datasets/${name}/bars?limit=${limit}`);
    const labels = time.map(barTime);
    const text = labels.map((label, bar) =>
      [label, ...Object.keys(bars).map((price) => `${price} ${bars[price][bar]}`)].join("<br>"),
    );
    return chart(`The newest ${time.length} bars`, [candles(bars, text)], {
      height: 380,
      xaxis: barsAxis(labels),
      yaxis: { exponentformat: "none" },
    });
  });
  const length = select(
    null,
    LENGTHS.map((bars) => [bars, counted(bars, "bar")]),
    LENGTHS[0],
    prices.show,
  );
  return card(
    "Newest bars",
    "Hollow bars closed higher, and filled bars lower.",
    row(field("Show", length)),
    await prices.show(LENGTHS[0]),
  );
}

async function remove({ name, rows }) {
  if (!(await confirmed(`Delete ${name}?`, lossOfRows(rows), "Delete"))) return;
  await send("DELETE", `/datasets/${name}`);
  go("#/");
}
