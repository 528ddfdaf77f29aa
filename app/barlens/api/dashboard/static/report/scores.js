// How good a report's forecasts are, apart from what its trades made, and how each fold did.

import { chart, colour, namesAxis, sideMarker, whiskers } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { card, columns, records, sideName, table } from "../parts/widgets.js";
import {
  bps,
  capitalised,
  count,
  counted,
  fixed,
  NO_VALUE,
  percent,
  period,
  SIDES,
  signed,
} from "../parts/words.js";
import { estimate, SCORE_HEADERS, scoreCells } from "./verdict.js";

const SCORES = [
  ["brier_skill", "Skill", "0 is the base rate, and 1 is perfect", fixed],
  ["naive_skill", "The naive forecast's skill", "What needs no model", fixed],
  ["gain_over_naive", "Gain over naive", "Could be chance if it spans 0", signed],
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
  const about = "Skill is how much closer the probabilities come than the labels' usual rates do.";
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

function sidesCard(report) {
  const title = "Buying and selling";
  const drift = { mean_return_bps: report.overall.market_return_bps };
  const entries = [
    ["Buying", report.buy, sideMarker("buy", 12)],
    ["Selling", report.sell, sideMarker("sell", 12)],
    ["Both", report.overall, { color: colour("text"), size: 10 }],
    ["Always buying", drift, { color: colour("muted"), size: 9, symbol: "diamond-open" }],
  ];
  const traces = entries.map(
    ([name, { mean_return_bps: mean, mean_return_bps_interval: interval }, marker], place) => ({
      x: [mean],
      y: [place],
      error_x: whiskers([mean], [interval ?? null], marker.color),
      text: [`${name}: ${bps(mean)}${interval ? `<br>${interval.map(bps).join(" to ")}` : ""}`],
      hoverinfo: "text",
      mode: "markers",
      marker,
    }),
  );
  const layout = {
    height: 210,
    xaxis: { title: "Basis points each", zeroline: true, rangemode: "tozero" },
    yaxis: namesAxis(entries.map(([name]) => name)),
  };
  const about =
    "What each side made after costs. A range that crosses 0 could be chance. Always buying " +
    `shows the market's drift over ${counted(report.horizon, "row")}, without cost.`;
  return card(title, about, chart(title, traces, layout));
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
    const xaxis = {
      title: "Fold",
      dtick: Math.ceil(folds.length / 10),
      range: [0.5, folds.length + 0.5],
      showgrid: false,
    };
    return (
      y.some((value) => value !== null) &&
      chart(`${title} by fold`, [trace], {
        height: 230,
        xaxis,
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
