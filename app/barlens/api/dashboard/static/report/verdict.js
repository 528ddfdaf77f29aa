// What a report comes to: whether its trades made money, in a card or in a table's row.

import { el } from "../parts/dom.js";
import { inPageWords } from "../parts/terms.js";
import { badge, bullets, card, facts, muted, period, row, table } from "../parts/widgets.js";
import { bps, count, NO_VALUE, percent, signed, significant } from "../parts/words.js";

export const SCORE_HEADERS = ["Verdict", "A trade, after costs", "Gain over naive"];

const NOT_ABOUT_DATA = ["no_costs", "few_hours", "few_days", "few_trades"];
const BPS = ["bps", "Basis points: hundredths of a percent. One is about a pip on EURUSD."];
const MEANINGS = [
  [
    "Skill",
    "How much better the probabilities are than the usual rates. 0 is none, and 1 is perfect.",
  ],
  [
    "Naive forecast",
    "A rule that needs no model, such as “busy hours move more”. Beating it is not yet profit.",
  ],
  ["Ranges", "The true figure lies within its range 19 times in 20."],
];

export const meanings = (hasBps = true) =>
  facts(hasBps ? [BPS, ...MEANINGS] : MEANINGS, "meanings");

/** A figure, with its 95% interval under it. */
export function estimate(scores, name, written) {
  const interval = scores[`${name}_interval`];
  const range = interval?.map((end) => written(end).replace(" bps", "")).join(" to ");
  return [written(scores[name]), range && el("small", {}, range)];
}

export function provenBadge({ proven, in_sample_rows, doubts }) {
  if (in_sample_rows) return badge("In sample", "bad");
  if (doubts?.some(({ code }) => !NOT_ABOUT_DATA.includes(code)))
    return badge("Data in doubt", "bad");
  return proven ? badge("Proven", "good") : badge("Not proven");
}

function skillBadge({ beats_naive, overall }) {
  if (overall.gain_over_naive_interval?.[1] < 0) return badge("Worse than naive", "bad");
  return beats_naive && badge("Beats naive");
}

/** The cells under SCORE_HEADERS. */
export function scoreCells(report) {
  if (!report) return ["Not scored", NO_VALUE, NO_VALUE];
  return [
    provenBadge(report),
    report.trades ? estimate(report.trades, "mean_bps", bps) : NO_VALUE,
    estimate(report.overall, "gain_over_naive", signed),
  ];
}

/** A k-means that was given no labels has a report, of a forecast that nobody asked for. */
export const judgedReport = ({ is_judged, report }) => (is_judged ? report : null);

/** The first sentence is the answer, and the others are its reasons. */
export function verdictText(verdict) {
  const [answer, ...reasons] = inPageWords(verdict).split(/(?<=\.) (?=[A-Z\d“'"])/);
  const prose = reasons.length > 3 ? bullets(reasons) : reasons.join(" ");
  return [el("h2", { class: "verdict" }, answer), prose && el("div", { class: "prose" }, prose)];
}

export function termWords({ threshold, cost_bps, daily_cost_bps }) {
  const daily = daily_cost_bps ? ` and ${daily_cost_bps} a day` : "";
  return `cost ${cost_bps} bps${daily}${threshold === null ? "" : `, threshold ${threshold}`}`;
}

export function verdictCard(report, caution) {
  const { trades, filter } = report;
  const scored = [count(report.rows), el("small", {}, period(report.from, report.to))];
  return card(
    null,
    null,
    row(provenBadge(report), skillBadge(report)),
    verdictText(report.verdict),
    filter
      ? filterTable(filter)
      : facts(
          [...(trades ? tradeFigures : signalFigures)(report), ["Rows scored", scored]],
          "large",
        ),
    caution && muted(caution),
    meanings(Boolean(trades)),
  );
}

function tradeFigures({ trades, ...report }) {
  const won = trades.count > 0 && el("small", {}, `${percent(trades.win_rate, 0)} made money`);
  return [
    ["A trade, after costs", estimate(trades, "mean_bps", bps)],
    ["Trades", [count(trades.count), won]],
    [
      "Break-even cost",
      [bps(trades.break_even_bps), el("small", {}, `Scored at ${termWords(report)}`)],
    ],
  ];
}

/** For a table without returns, and a report from before there were trades. */
function signalFigures({ overall, ...report }) {
  return [
    ["Gain in skill over naive", estimate(overall, "gain_over_naive", signed)],
    ["Return per signal", estimate(overall, "mean_return_bps", bps)],
    ["Signals", [count(overall.signals), el("small", {}, termWords(report))]],
  ];
}

export const filterGroups = ({ all, kept, skipped, kept_profit_interval }) => [
  ["All", all],
  ["Kept", { ...kept, mean_profit_interval: kept_profit_interval }],
  ["Skipped", skipped],
];

function filterTable(filter) {
  const rows = filterGroups(filter).map(([name, group]) => [
    name,
    count(group.count),
    percent(group.win_rate),
    estimate(group, "mean_profit", significant),
  ]);
  return table(["Your strategy's trades", "Count", "Won", "Mean profit"], rows);
}
