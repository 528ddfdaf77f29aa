// A report on a forecast: from a holdout, an evaluation or a walk-forward.

import { chart, colour, namesAxis, sideMarker, whiskers } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { badge, card, columns, facts, muted, records, sideName, table } from "../parts/widgets.js";
import {
  bps,
  capitalised,
  count,
  counted,
  fixed,
  NO_VALUE,
  percent,
  period,
  signed,
} from "../parts/words.js";

export const SIDES = ["buy", "sell"];
export const SCORE_HEADERS = ["Verdict", "Gain over naive", "Return per signal"];

const CAUTION =
  "Skill at calling a label is not profit. Judge by the return after signals, less your costs.";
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

/** A figure, with its 95% interval under it. */
function estimate(scores, name, written) {
  const interval = scores[`${name}_interval`];
  const range = interval?.map((end) => written(end).replace(" bps", "")).join(" to ");
  return [written(scores[name]), range && el("small", {}, range)];
}

function skillBadge({ beats_naive, in_sample_rows, overall }) {
  if (in_sample_rows) return badge("In sample", "bad");
  if (overall.gain_over_naive_interval?.[1] < 0) return badge("Worse than naive", "bad");
  return beats_naive ? badge("Beats naive", "good") : badge("No proven gain");
}

/** The cells under SCORE_HEADERS. */
export function scoreCells(report) {
  if (!report) return ["Not scored", NO_VALUE, NO_VALUE];
  return [
    skillBadge(report),
    estimate(report.overall, "gain_over_naive", signed),
    estimate(report.overall, "mean_return_bps", bps),
  ];
}

export function verdictCard(report, caution = CAUTION) {
  const { overall } = report;
  const figures = [
    ["Gain in skill over naive", estimate(overall, "gain_over_naive", signed)],
    ["Return per signal", estimate(overall, "mean_return_bps", bps)],
    [
      "Signals",
      [
        count(overall.signals),
        el("small", {}, `at ${report.threshold} or more, cost ${report.cost_bps} bps`),
      ],
    ],
    ["Rows scored", [count(report.rows), el("small", {}, period(report.from, report.to))]],
  ];
  const verdict = el("h2", { class: "verdict" }, report.verdict);
  return card(
    null,
    null,
    el("div", {}, skillBadge(report)),
    verdict,
    facts(figures, "large"),
    muted(caution),
  );
}

export function reportCards(report) {
  const rows = SCORES.map(([name, title, meaning, written]) => [
    [title, meaning && el("small", {}, meaning)],
    ...SIDES.map((side) => estimate(report[side], name, written)),
  ]);
  const headers = ["Score", ...SIDES.map((side) => [sideName(side)])];
  return [
    columns(card("Scores", "With 95% intervals.", table(headers, rows)), calibrationCard(report)),
    returnsCard(report),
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

function returnsCard(report) {
  const title = "Return after signals";
  if (report.overall.mean_return_bps === null) {
    return card(
      title,
      report.overall.signals
        ? "Unknown: the data has no prices, and no returns column was chosen."
        : "No probability reached the threshold, so there were no signals.",
    );
  }
  const drift = { mean_return_bps: report.overall.market_return_bps };
  const entries = [
    ["Buy signals", report.buy, sideMarker("buy", 12)],
    ["Sell signals", report.sell, sideMarker("sell", 12)],
    ["All signals", report.overall, { color: colour("text"), size: 10 }],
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
    xaxis: { title: "Basis points per signal", zeroline: true, rangemode: "tozero" },
    yaxis: namesAxis(entries.map(([name]) => name)),
  };
  const about =
    `The mean move over a horizon of ${counted(report.horizon, "row")}, in the signal's ` +
    `direction, less a cost of ${report.cost_bps} bps. An interval that crosses 0 could ` +
    "be chance. Always buying shows the market's drift, without cost.";
  return card(title, about, chart(title, traces, layout));
}

export function foldsCard(
  { folds },
  about = "Each fold is scored by a model that saw only earlier rows. An edge that is real shows in most folds.",
  ...more
) {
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
    count(fold.overall.signals),
    count(fold.rows),
  ]);
  return card(
    "Walk-forward folds",
    about,
    columns(
      byFold("gain_over_naive", "Gain over naive", signed),
      byFold("mean_return_bps", "Return per signal, bps", bps),
    ),
    records(["Fold", "Period", ...SCORE_HEADERS, "Signals", "Rows"], rows, 3),
    more,
  );
}
