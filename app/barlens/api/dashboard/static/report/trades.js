// A report's trades as pictures: their running total, their places on the chart, and their groups.

import { download, get, getText } from "../api.js";
import { barsAxis, candles, chart, colour, plain, sideMarker } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { byName, field, switchable } from "../parts/forms.js";
import { action, card, columns, facts, muted, panel, row } from "../parts/widgets.js";
import {
  barTime,
  bps,
  capitalised,
  counted,
  fixed,
  percent,
  SIDES,
  significant,
} from "../parts/words.js";

const SHOWN_BARS = 80;
const FEW_TRADES = 30;
const EXITS = { target: "its target", stop: "its stop", time: "its time limit" };
const GROUPS = [
  ["hour", "By hour", "Of the entry, on the data's own clock."],
  ["threshold", "By threshold", "The probability that a signal needs. The best is partly luck."],
  ["symbol", "By symbol", "Each holds its own position."],
  ["year", "By year", "Of the entry."],
];

/** `path` gives the trades as CSV, and `datasets` names the bars that they were made on. */
export async function tradeCards({ trades: figures }, { path, datasets, fileName }) {
  if (!figures?.count) return figures && groupCards(figures);
  const [trades, stored] = await Promise.all([getText(path).then(tradesIn), get("/datasets")]);
  const closed = trades.toSorted(({ exit_time: a }, { exit_time: b }) => (a > b) - (a < b));
  const results = closed.map(({ exit_time, net_bps }) => [exit_time, net_bps]);
  const saving = action("Download trades", () => download(path, fileName));
  const bars = stored.filter(({ name, kind }) => kind === "bars" && datasets.includes(name));
  return [
    equityCard(results, figures, row(saving)),
    await chartCard(trades, bars),
    groupCards(figures),
  ];
}

/** Only the first column, the symbol, can be in quotes. */
function tradesIn(csv) {
  const [header, ...lines] = [...csv.matchAll(/^("(?:[^"]|"")*"|[^,\n]*),(.*)$/gm)];
  const names = header[2].split(",");
  return lines.map(([, symbol, rest]) => {
    const trade = Object.fromEntries(rest.split(",").map((cell, place) => [names[place], cell]));
    for (const name of ["entry", "exit", "net_bps"]) trade[name] = parseFloat(trade[name]);
    return Object.assign(trade, {
      symbol: symbol.replace(/^"(.*)"$/s, "$1").replaceAll('""', '"'),
    });
  });
}

/** `results` are [time, net bps], in the order in which they count. */
export function equityCard(results, figures, ...more) {
  const [totals, falls] = [[0], [0]];
  let peak = 0;
  for (const [, net] of results) {
    totals.push(totals.at(-1) + net);
    peak = Math.max(peak, totals.at(-1));
    falls.push(totals.at(-1) - peak);
  }
  const labels = ["Start", ...results.map(([time], n) => barTime(time) || `Trade ${n + 1}`)];
  const text = labels.map(
    (label, n) => `${label}<br>Total ${bps(totals[n])}<br>Drawdown ${bps(falls[n])}`,
  );
  const line = (y, yaxis, ink, wash) => ({
    ...{ y, yaxis, text, hoverinfo: "text", mode: "lines", fill: "tozeroy" },
    line: { color: colour(ink), width: 1.5 },
    fillcolor: colour(wash),
  });
  const traces = [
    line(totals, "y2", "accent", "accent-wash"),
    line(falls, "y", "danger", "danger-wash"),
  ];
  const layout = {
    height: 340,
    hovermode: "x",
    xaxis: barsAxis(labels),
    yaxis: { title: "Drawdown", domain: [0, 0.24], nticks: 3, exponentformat: "none" },
    yaxis2: { title: "Total, bps", domain: [0.31, 1], zeroline: true, exponentformat: "none" },
  };
  return card(
    "Equity and drawdown",
    "The running total after costs, trade by trade, and how far it lay below its peak. Every " +
      "trade stakes the same sum, and 100 bps are 1% of it.",
    chart("Equity and drawdown", traces, layout),
    figures && tradeFacts(figures),
    more,
  );
}

function tradeFacts(figures) {
  return facts([
    ["Total", bps(figures.total_bps)],
    ["A trade before costs", bps(figures.gross_bps)],
    ["Deepest drawdown", bps(-10_000 * figures.max_drawdown)],
    ["Profit factor", fixed(figures.profit_factor, 2)],
    ["Sharpe ratio", fixed(figures.sharpe, 2)],
    ["Time in a position", percent(figures.exposure, 0)],
  ]);
}

async function chartCard(trades, datasets) {
  // The file has an apostrophe before a symbol that a spreadsheet would run, such as @ES.
  const bare = (symbol) => symbol.replaceAll("'", "");
  const bySymbol = Map.groupBy(trades, ({ symbol }) => bare(symbol));
  const own = new Map(
    datasets.map(({ name, symbol }) => [name, bySymbol.get(bare(symbol ?? name))]),
  );
  const traded = datasets.filter(({ name }) => own.get(name)?.some(({ entry }) => !isNaN(entry)));
  if (!traded.length) return null;
  return card(
    "Trades on the chart",
    "A triangle is an entry. Its line runs to the exit: solid for a gain, dotted for a loss.",
    await switchable("Dataset", byName(traded), (name) => tradeBrowser(name, own.get(name))),
  );
}

/** Shows the bars up to one trade's exit, which a slider chooses. */
async function tradeBrowser(dataset, trades) {
  const picture = panel(async (last) => {
    const query = new URLSearchParams({ to: trades[last].exit_time, limit: SHOWN_BARS });
    const bars = await get(`/datasets/${dataset}/bars?${query}`).catch((error) => {
      if (error.code !== "empty_period") throw error;
    });
    return (
      (bars && tradesChart(bars, trades)) || muted(`${dataset} no longer holds these trades' bars.`)
    );
  });
  const last = trades.length - 1;
  const onchange = () => picture.show(Number(slider.value));
  const slider = el("input", { type: "range", max: last, value: last, onchange });
  return [await picture.show(last), last > 0 && field("Move through the trades", slider)];
}

/** Null if the bars are not those that were traded. */
function tradesChart({ time, ...prices }, trades) {
  const places = new Map(time.map((moment, bar) => [moment, bar]));
  const shown = trades.filter((trade) => places.has(trade.exit_time));
  const entered = shown.filter((trade) => places.has(trade.entry_time));
  const entryBar = (trade) => places.get(trade.entry_time);
  if (!shown.length || entered.some((trade) => prices.open[entryBar(trade)] !== trade.entry))
    return null;
  const entries = SIDES.map((side) => {
    const own = entered.filter((trade) => trade.side === side);
    return {
      name: capitalised(side),
      x: own.map(entryBar),
      y: own.map(({ entry }) => entry),
      text: own.map(tradeWords),
      hoverinfo: "text",
      mode: "markers",
      marker: { ...sideMarker(side, 12), line: { color: colour("surface"), width: 1 } },
    };
  });
  const path = (side, isGain) => {
    const own = entered.filter((trade) => trade.side === side && trade.net_bps > 0 === isGain);
    return {
      x: own.flatMap((trade) => [entryBar(trade), places.get(trade.exit_time), null]),
      y: own.flatMap(({ entry, exit }) => [entry, exit, null]),
      mode: "lines",
      line: { color: colour(side), width: 2, dash: isGain ? "solid" : "2px,2px" },
      hoverinfo: "skip",
      showlegend: false,
    };
  };
  const paths = SIDES.flatMap((side) => [path(side, true), path(side, false)]);
  const labels = time.map(barTime);
  const bars = { ...candles(prices, labels, "faint"), hoverinfo: "skip", showlegend: false };
  return chart("Trades on the chart", [bars, ...paths, ...entries], {
    height: 380,
    showlegend: true,
    xaxis: barsAxis(labels),
    yaxis: { exponentformat: "none" },
  });
}

const tradeWords = ({ side, entry_time, entry, exit, reason, net_bps }) =>
  `${capitalised(side)} at ${entry}, ${barTime(entry_time)}<br>` +
  `Out at ${significant(exit, 7)}, by ${EXITS[reason]}<br>${bps(net_bps)} after costs`;

export function groupCards(figures) {
  const cards = GROUPS.flatMap(([key, title, about]) => {
    const groups = figures[`by_${key}`];
    if (groups.length < 2 || !groups.some(({ count }) => count)) return [];
    const pale = groups.some(({ count }) => count < FEW_TRADES);
    const caution = pale && ` Pale bars have under ${FEW_TRADES} trades.`;
    return card(title, [about, caution], groupChart(title, key, groups));
  });
  return [cards.slice(0, 2), cards.slice(2)].map((pair) => pair.length > 0 && columns(...pair));
}

function groupChart(title, key, groups) {
  const x = groups.map((group) => plain(String(group[key])));
  const y = groups.map(({ mean_bps }) => mean_bps);
  const hovertext = groups.map(
    ({ count, win_rate, mean_bps }, place) =>
      `${capitalised(key)} ${x[place]}<br>${counted(count, "trade")}, ` +
      `${percent(win_rate, 0)} won<br>${bps(mean_bps)} each`,
  );
  const marker = {
    color: y.map((mean) => colour(mean < 0 ? "below" : "above")),
    opacity: groups.map(({ count }) => (count < FEW_TRADES ? 0.45 : 1)),
  };
  return chart(title, [{ type: "bar", x, y, marker, hovertext, hoverinfo: "text" }], {
    height: 230,
    hovermode: "x",
    xaxis: { type: "category", nticks: { hour: 13, threshold: 7 }[key], showgrid: false },
    yaxis: { title: "bps a trade, after costs", zeroline: true },
  });
}
