// How good a report's forecasts are, apart from what its trades made, and how each fold did.

import { chart, colour, countAxis, namesAxis, sideMarker, whiskers } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { card, columns, period, records, sideName, table } from "../parts/widgets.js";
import {
  bps,
  capitalised,
  count,
  counted,
  fixed,
  NO_VALUE,
  percent,
  SIDES,
  signed,
  significant,
} from "../parts/words.js";
import { estimate, filterGroups, SCORE_HEADERS, scoreCells } from "./verdict.js";

const SCORES = [
  ["brier_skill", "Skill", "0 is none, 1 is perfect", fixed],
  ["naive_skill", "The naive forecast's skill", "What a model has to beat", fixed],
  ["gain_over_naive", "Gain over naive", "Unclear if it spans 0", signed],
  ["auc", "AUC", "0.5 is chance", fixed],
  ["calibration_error", "Calibration error", "Lower is better", fixed],
  ["base_rate", "Base rate", "Rows with the label", percent],
  ["hit_rate", "Hit rate", "Signals with the label", percent],
  ["signals", "Signals", null, count],
];

export function scoreCards(report) {
  const rows = SCORES.map(([name, title, meaning, written]) => [
    [title, meaning && el("small", {}, meaning)],
    ...SIDES.map((side) => estimate(report[side], name, written)),
  ]);
  const about = "How good the probabilities are, whatever the trades made.";
  const headers = ["Score", ...SIDES.map((side) => [sideName(side)])];
  return [
    report.overall.mean_return_bps !== null && sidesCard(report),
    columns(card("Scores", about, table(headers, rows)), calibrationCard(report)),
  ];
}

function calibrationCard(report) {
  const ideal = {
    x: [0, 1],
    y: [0, 1],
    mode: "lines",
    name: "Perfect",
    line: { color: colour("faint"), dash: "dot", width: 1.5 },
    hoverinfo: "skip",
  };
  const sides = SIDES.map((side) => {
    const bins = report[side].calibration;
    const y = bins.map((bin) => bin.observed);
    return {
      name: capitalised(side),
      x: bins.map((bin) => bin.predicted),
      y,
      error_y: whiskers(
        y,
        bins.map((bin) => bin.observed_interval),
        colour(side),
      ),
      text: bins.map(
        (bin) =>
          `Forecast ${percent(bin.predicted)}<br>Happened ` +
          `${percent(bin.observed)}<br>${counted(bin.rows, "row")}`,
      ),
      hoverinfo: "text",
      mode: "lines+markers",
      marker: sideMarker(side),
      line: { width: 1.5 },
    };
  });
  const axis = (title) => ({ title, range: [-0.03, 1.03], tickformat: ".0%" });
  const layout = {
    height: 440,
    margin: { l: 8, r: 16, t: 8, b: 8 },
    showlegend: true,
    xaxis: axis("Forecast probability"),
    yaxis: axis("How often it happened"),
  };
  return card(
    "Calibration",
    "On the dotted line, a forecast of 70% comes true 70% of the time.",
    chart("Calibration", [...sides, ideal], layout),
  );
}

/** `entries` are [name, scores, marker]. Each shows the figure `key`, with its interval. */
function rangesChart(title, axisTitle, entries, key, written) {
  const traces = entries.map(
    ([name, { [key]: mean, [`${key}_interval`]: interval }, marker], place) => ({
      x: [mean],
      y: [place],
      error_x: whiskers([mean], [interval ?? null], marker.color),
      text: [
        `${name}: ${written(mean)}<br>${interval?.map((end) => written(end)).join(" to ") ?? ""}`,
      ],
      hoverinfo: "text",
      mode: "markers",
      marker,
    }),
  );
  return chart(title, traces, {
    height: 70 + 35 * entries.length,
    xaxis: { title: axisTitle, zeroline: true, rangemode: "tozero" },
    yaxis: namesAxis(entries.map(([name]) => name)),
  });
}

function sidesCard(report) {
  const title = "Buying and selling";
  const drift = { mean_return_bps: report.overall.market_return_bps };
  const entries = [
    ["Buying", report.buy, sideMarker("buy", 12)],
    ["Selling", report.sell, sideMarker("sell", 12)],
    ["Both", report.overall, { color: colour("text"), size: 10 }],
    ["Always buying", drift, { color: colour("muted"), size: 9, symbol: "diamond-open" }],
  ];
  const about =
    "What each side made after costs. A range that crosses 0 could be chance. Always buying " +
    `shows the market's drift over ${counted(report.horizon, "row")}, without cost.`;
  return card(title, about, rangesChart(title, "bps a trade", entries, "mean_return_bps", bps));
}

export function filterCard(filter) {
  const title = "Kept and skipped";
  const marker = (name) => ({ color: colour(name === "Kept" ? "accent" : "muted"), size: 10 });
  const entries = filterGroups(filter).map(([name, group]) => [name, group, marker(name)]);
  return card(
    title,
    "A filter is worth using if the kept trades clearly make money, and more than all trades do.",
    rangesChart(title, "Mean profit, in the list's own units", entries, "mean_profit", significant),
  );
}

export function foldsCard({ folds }) {
  const about =
    "Each fold is scored by a model that saw only earlier rows. A real edge shows in most folds.";
  const numbers = folds.map((fold, place) => place + 1);
  const byFold = (name, title, written) => {
    const y = folds.map(({ overall }) => overall[name]);
    const error_y = whiskers(
      y,
      folds.map(({ overall }) => overall[`${name}_interval`]),
      colour("accent"),
    );
    const trace = {
      x: numbers,
      y,
      error_y,
      mode: "markers",
      marker: { color: colour("accent"), size: 9 },
      text: y.map((value) => written(value)),
      hoverinfo: "text",
    };
    return (
      y.some((value) => value !== null) &&
      chart(`${title} by fold`, [trace], {
        height: 230,
        xaxis: countAxis("Fold", folds.length),
        yaxis: { title, zeroline: true, rangemode: "tozero" },
      })
    );
  };
  const rows = folds.map((fold, place) => [
    `Fold ${numbers[place]}`,
    period(fold.from, fold.to) ?? NO_VALUE,
    ...scoreCells(fold),
    count(fold.trades?.count),
    count(fold.rows),
  ]);
  return card(
    "Walk-forward folds",
    about,
    columns(
      byFold("mean_return_bps", "A trade, bps", bps),
      byFold("gain_over_naive", "Gain over naive", signed),
    ),
    records(["Fold", "Period", ...SCORE_HEADERS, "Trades", "Rows"], rows, 3),
  );
}
