// Whether a model's forecast is worth anything: its verdict, then the evidence.

import { get } from "../api.js";
import { barsAxis, chart, colour, sideMarker } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { switchable } from "../parts/forms.js";
import { askedAs, datasetsOf, refOf, trainedOn } from "../parts/stored.js";
import { card, linkButton, period, records, row, warnings } from "../parts/widgets.js";
import { barTime, capitalised, counted, localTime, percent, SIDES } from "../parts/words.js";
import { filterCard, scoreCards } from "../report/scores.js";
import { tradeCards } from "../report/trades.js";
import {
  judgedReport,
  SCORE_HEADERS,
  scoreCells,
  termWords,
  verdictCard,
  verdictText,
} from "../report/verdict.js";

const LENGTHS = [120, 250, 500];
const NO_HOLDOUT =
  "No rows were held back, so nothing shows whether this model forecasts anything. " +
  "Train it again with a holdout, or walk it forward.";
const FRACTAL_CAUTION =
  "Skill at calling fractals is not profit: half of a fractal is known when its bar " +
  "closes, so even a random walk scores well.";

export async function forecastTab(model) {
  const [ref, { report }] = [refOf(model), model];
  const checks = checksCard(model, await get(`/jobs?model=${ref}&limit=1000`));
  if (!judgedReport(model))
    return [
      report ? card(null, null, verdictText(report.verdict)) : card("Not scored", NO_HOLDOUT),
      warnings(model.warnings),
      checks,
    ];
  const [trades, signals] = await Promise.all([
    tradeCards(report, {
      path: `/models/${ref}/trades`,
      datasets: trainedOn(model),
      fileName: `${model.name}-${model.version}-trades.csv`,
    }),
    !report.filter && signalsCard(model),
  ]);
  return [
    verdictCard(report, model.label?.type === "fractal" && FRACTAL_CAUTION),
    warnings(model.warnings),
    report.filter ? filterCard(report.filter) : trades,
    checks,
    signals,
    scoreCards(report),
  ];
}

async function signalsCard(model) {
  const holdout = await get(`/models/${refOf(model)}/holdout`);
  function picture(length) {
    const newest = Object.entries(holdout).map(([name, values]) => [name, values?.slice(-length)]);
    return signalsChart(Object.fromEntries(newest), model.report.threshold);
  }
  const lengths = LENGTHS.map((rows) => [rows, `The newest ${counted(rows, "row")}`]);
  const about = [
    "The holdout is the newest rows, forecast by a fit that had not seen them.",
    holdout.close && " Each forecast is known only once its bar has closed.",
    trainedOn(model).length > 1 && " Only the first of its symbols is shown.",
  ];
  return card("Signals on the holdout", about, await switchable("Show", lengths, picture));
}

function signalsChart({ row: rowNumbers, time, close, signal, ...probabilities }, threshold) {
  const labels = time?.map(barTime) ?? rowNumbers.map((number) => `Row ${number}`);
  const text = labels.map((label, at) =>
    [
      label,
      close && `Close ${close[at]}`,
      ...SIDES.map((side) => `${capitalised(side)} ${percent(probabilities[side][at])}`),
    ]
      .filter(Boolean)
      .join("<br>"),
  );
  const line = (y, yaxis, style) => ({
    y,
    yaxis,
    text,
    hoverinfo: "text",
    mode: "lines",
    line: { width: 1.25, ...style },
    showlegend: false,
  });
  const marks = SIDES.map((side) => {
    const x = [...signal.keys()].filter((at) => signal[at] === side);
    const y = x.map((at) => (close ?? probabilities[side])[at]);
    return {
      name: `${capitalised(side)} signal`,
      x,
      y,
      yaxis: close ? "y2" : "y",
      mode: "markers",
      marker: sideMarker(side),
      hoverinfo: "skip",
    };
  });
  const lines = SIDES.map((side) =>
    line(probabilities[side], "y", {
      color: colour(side),
      dash: side === "sell" ? "2px,2px" : "solid",
    }),
  );
  const level = {
    ...{ type: "line", xref: "paper", x0: 0, x1: 1, y0: threshold, y1: threshold },
    line: { color: colour("faint"), width: 1 },
  };
  const layout = {
    height: close ? 420 : 280,
    showlegend: true,
    xaxis: barsAxis(labels),
    yaxis: { title: "Probability", domain: [0, close ? 0.26 : 1], nticks: 4, tickformat: ".1~%" },
    shapes: threshold ? [level] : [],
    yaxis2: close && { title: "Close", domain: [0.33, 1], exponentformat: "none" },
  };
  const prices = close ? [line(close, "y2", { color: colour("muted") })] : [];
  return chart(
    "Signals and probabilities on the newest holdout rows",
    [...prices, ...lines, ...marks],
    layout,
  );
}

function checksCard(model, jobs) {
  const rows = jobs
    .filter(({ result }) => result)
    .map(({ id, request, result, created_at }) => {
      const title = result.folds
        ? `Walk-forward, ${counted(result.folds.length, "fold")}`
        : "Score";
      return [
        [el("a", { href: `#/jobs/${id}` }, title), el("small", {}, localTime(created_at))],
        [
          datasetsOf(request ?? {}).join(", "),
          el("small", {}, period(result.from, result.to)),
          el("small", {}, termWords(result)),
        ],
        ...scoreCells(result),
      ];
    });
  const canSearch = !model.trades && Boolean(model.trained_until);
  const canWatch = !model.trades && Boolean(model.recipe ?? model.data.spacing_seconds);
  return card(
    `More tests of version ${model.version}`,
    "One holdout can be lucky. A walk-forward trains with these settings and scores again and " +
      `again over time.${canWatch ? " A watch scores the model on bars that are yet to come." : ""}`,
    rows.length > 0 && records(["Test", "On", ...SCORE_HEADERS], rows, 3),
    row(
      linkButton("Walk forward", `#/walk-forward?model=${refOf(model)}`),
      canSearch && linkButton("Search around it", `#/search?model=${refOf(model)}`),
      canWatch && linkButton("Watch it live", `#/watch?model=${askedAs(model)}`),
    ),
  );
}
