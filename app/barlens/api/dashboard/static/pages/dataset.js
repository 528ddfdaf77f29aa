// A dataset: what was read, the reader's notes, its bars, and deleting it or some of its rows.

import { get, send } from "../api.js";
import { barsAxis, candles, chart } from "../parts/charts.js";
import { confirmed } from "../parts/dialogs.js";
import { el } from "../parts/dom.js";
import { field, fields, form, section, select } from "../parts/forms.js";
import { datasetKind, isTradeList, lossOfRows } from "../parts/stored.js";
import { fieldName } from "../parts/terms.js";
import {
  action,
  card,
  facts,
  heading,
  linkButton,
  notice,
  panel,
  row,
  warnings,
} from "../parts/widgets.js";
import { barTime, count, counted, spacing } from "../parts/words.js";
import { go } from "../routes.js";

const LENGTHS = [120, 500, 2000];
const TIME_RULE = {
  pattern: String.raw`\s*\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?\s*`,
  title: "A date, or a date and a time, such as 2024-01-31 or 2024-01-31 15:00",
};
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
    !isList && Boolean(dataset.first_time) && linkButton("Search", `#/search?dataset=${name}`),
    isList
      ? linkButton("Train a filter", `#/train?trades=${name}`, "primary")
      : linkButton("Train on this", `#/train?dataset=${name}`, "primary"),
  ];
  const summary = facts([
    [isList ? "Trades" : "Rows", count(dataset.rows)],
    ["Symbol", dataset.symbol],
    ["Timeframe", isBars ? spacing(dataset.spacing_seconds) : null],
    ["First", dataset.first_time && barTime(dataset.first_time)],
    ["Last", dataset.last_time && barTime(dataset.last_time)],
    ["Last close", dataset.last_close],
  ]);
  return [
    heading(name, ABOUT[datasetKind(dataset)], actions),
    warnings(dataset.warnings, "Noticed while reading it"),
    card(null, null, summary),
    isBars && (await barsCard(dataset)),
    card(
      counted(dataset.columns.length, "numeric column"),
      null,
      el(
        "ul",
        { class: "chips" },
        dataset.columns.map((column) => el("li", {}, column)),
      ),
    ),
    dataset.first_time && rowDeletion(dataset),
  ];
}

async function barsCard({ name, first_time, last_time }) {
  const prices = panel(async () => {
    const query = new URLSearchParams({ limit: length.value, ...(day.value && { to: day.value }) });
    const { time, ...bars } = await get(`/datasets/${name}/bars?${query}`);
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
  const lengths = LENGTHS.map((bars) => [bars, counted(bars, "bar")]);
  const length = select(null, lengths, LENGTHS[0], prices.show);
  const [min, max] = [first_time, last_time].map((time) => time.slice(0, 10));
  // A year passes through 0002 and 0020 as it is typed.
  const onchange = () => day.validity.valid && prices.show();
  const day = el("input", { type: "date", min, max, onchange });
  return card(
    "Newest bars",
    "Hollow bars closed higher, and filled bars lower.",
    row(field("Show", length), field("Up to", day)),
    await prices.show(),
  );
}

function rowDeletion({ name, first_time, last_time }) {
  const end = (path, placeholder, hint) =>
    field(fieldName(path), el("input", { name: path, placeholder, ...TIME_RULE }), hint);
  const ends = fields(
    end("from", barTime(first_time), "Left empty, from the first row."),
    end("to", barTime(last_time), "Left empty, to the last row. A date alone is that whole day."),
  );
  async function submit(request) {
    const { from, to } = request;
    if (!from && !to) throw new Error("Give “From”, “To” or both.");
    const consequence = `All rows from ${from ?? "its start"} to ${to ?? "its end"} will be lost.`;
    if (!(await confirmed(`Delete rows of ${name}?`, consequence, "Delete"))) return;
    const path = `/datasets/${name}`;
    const before = await get(path);
    const after = await send("DELETE", `${path}/rows?${new URLSearchParams(request)}`);
    const news = notice("good", `Deleted ${counted(before.rows - after.rows, "row")} of ${name}.`);
    return { address: `#${path}`, news };
  }
  return section("Delete some rows", form(ends, "Delete these rows", submit, "danger"));
}

async function remove({ name, rows }) {
  if (!(await confirmed(`Delete ${name}?`, lossOfRows(rows), "Delete"))) return;
  await send("DELETE", `/datasets/${name}`);
  go("#/");
}
