// What a search found: its ranking against what luck gives, and the best trial's last test.

import { chart, colour, countAxis, plain } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { figure, listing } from "../parts/listing.js";
import { fieldName, inPageWords, settingWords } from "../parts/terms.js";
import { card, row } from "../parts/widgets.js";
import { bps, count, counted, fixed, signed } from "../parts/words.js";
import { meanings, provenBadge, verdictText } from "./verdict.js";

const BEYOND_LUCK = 0.05;

export const trialWords = ({ values }) =>
  Object.entries(values).map(([path, value]) => `${fieldName(path)}: ${settingWords(path, value)}`);

export function searchCards(result) {
  const trials = result.trials.map((trial, place) => ({
    ...trial.trades,
    ...trial,
    rank: place + 1,
  }));
  return [
    card(null, null, row(provenBadge(result)), verdictText(result.verdict), meanings()),
    result.luck && luckCard(trials, result.luck),
    trialsCard(trials),
  ];
}

function luckCard(trials, { usual_bps, rare_bps }) {
  const dots = (name, passes, symbol) => {
    const own = trials.filter(
      ({ p_value, score }) => score !== null && p_value < BEYOND_LUCK === passes,
    );
    const text = own.map((trial) =>
      [...trialWords(trial).map(plain), `${bps(trial.mean_bps)} a trade`].join("<br>"),
    );
    return {
      name,
      x: own.map(({ rank }) => rank),
      y: own.map(({ mean_bps }) => mean_bps),
      ...{ text, hoverinfo: "text", mode: "markers" },
      marker: { color: colour("accent"), size: trials.length > 100 ? 5 : 10, symbol },
    };
  };
  const ends = [0.5, trials.length + 0.5];
  const level = (name, value, dash, more) => ({
    ...{ name, x: ends, y: [value, value], mode: "lines", hoverinfo: "skip", ...more },
    line: { color: colour("warning"), width: 1.5, dash },
  });
  const wash = { fill: "tozeroy", fillcolor: colour("warning-wash") };
  const traces = [
    level("Luck's best, 1 time in 20", rare_bps, "solid", wash),
    level("Luck's usual best", usual_bps, "dot"),
    dots("Beyond luck", true, "circle"),
    dots("Could be luck", false, "circle-open"),
  ];
  const layout = {
    height: 340,
    showlegend: true,
    xaxis: countAxis("Rank", trials.length),
    yaxis: { title: "bps a trade, after costs", zeroline: true },
  };
  const idle = trials.filter(({ count }) => !count).length;
  const about = [
    "Each dot is a trial. The shaded band is what the best of so many could seem to make by luck. ",
    "Trials rank by how sure their gain is, so one with few trades can lie high and rank low.",
    idle > 0 &&
      ` ${counted(idle, "trial")} made no trade, and ${idle > 1 ? "have" : "has"} no dot.`,
  ];
  return card("The ranking against luck", about, chart("The ranking against luck", traces, layout));
}

function trialsCard(trials) {
  const settings = (trial) => [
    trialWords(trial).join(" · "),
    trial.error && el("small", {}, `Failed: ${inPageWords(trial.error.detail)}`),
  ];
  const columns = [
    { title: "Trial", cell: settings },
    figure("Rank", "rank", count),
    figure("Trades", "count", count),
    figure("A trade", "mean_bps", bps),
    figure("Skill", "brier_skill", signed),
    figure("By luck", "p_value", (p) => (p > 0 && p < 0.001 ? "< 0.001" : fixed(p))),
  ];
  const order = { sort: "rank", order: "ascending" };
  return card(
    counted(trials.length, "trial"),
    "“By luck” is how often luck alone gives the best of these trials so good a result. " +
      `Below ${BEYOND_LUCK}, luck is an unlikely cause.`,
    listing(columns, { order, length: 10 }).show(trials),
  );
}
