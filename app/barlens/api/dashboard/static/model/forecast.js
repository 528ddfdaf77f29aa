// Whether a model's forecast is worth anything: its verdict, then the evidence.

import { get } from "../api.js";
import { barsAxis, chart, colour, sideMarker } from "../parts/charts.js";
import { field, select } from "../parts/forms.js";
import { card, linkButton, panel, row, warnings } from "../parts/widgets.js";
import { barTime, capitalised, counted, localTime, percent } from "../parts/words.js";
import { refOf } from "../routes.js";
import { foldsCard, reportCards, SIDES, verdictCard } from "./report.js";

const LENGTHS = [120, 250, 500];
const FRACTAL_CAUTION =
  "Skill at calling fractals is not profit: half of a fractal is known when its bar " +
  "closes, so even a random walk scores well. Judge by the return after signals, less " +
  "your costs.";

export async function forecastTab(model) {
  const { report } = model;
  const [holdout, jobs] = await Promise.all([
    report && get(`/models/${refOf(model)}/holdout`),
    get("/jobs"),
  ]);
  const walk = walkForwardCard(model, jobs);
  if (!report)
    return [
      card(
        "Not scored",
        "No rows were held back, so nothing shows whether this model forecasts anything. " +
          "Train it again with a holdout, or walk it forward.",
      ),
      warnings(model.warnings),
      walk,
    ];
  const [scores, returns] = reportCards(report);
  const verdict = verdictCard(
    report,
    model.label?.type === "fractal" ? FRACTAL_CAUTION : undefined,
  );
  return [
    verdict,
    warnings(model.warnings),
    scores,
    await signalsCard(holdout, report),
    returns,
    walk,
  ];
}

async function signalsCard(holdout, { threshold }) {
  const picture = panel((length) => {
    const newest = Object.entries(holdout).map(([name, values]) => [name, values?.slice(-length)]);
    return signalsChart(Object.fromEntries(newest), threshold);
  });
  const length = select(
    null,
    LENGTHS.map((rows) => [rows, `The newest ${counted(rows, "row")}`]),
    LENGTHS[0],
    picture.show,
  );
  const timing = holdout.close ? "Each is known only once its bar has closed." : "";
  const about = `Forecasts by the fit that had not seen these rows. ${timing}`;
  return card(
    "Signals on the holdout",
    about,
    row(field("Show", length)),
    await picture.show(LENGTHS[0]),
  );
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
  const layout = {
    height: close ? 420 : 280,
    showlegend: true,
    xaxis: barsAxis(labels),
    yaxis: {
      title: "Probability",
      domain: [0, close ? 0.26 : 1],
      range: [-0.05, 1.05],
      tickvals: [0, threshold, 1],
      tickformat: ".0%",
    },
    yaxis2: close && { title: "Close", domain: [0.33, 1], exponentformat: "none" },
  };
  const prices = close ? [line(close, "y2", { color: colour("muted") })] : [];
  return chart(
    "Signals and probabilities on the newest holdout rows",
    [...prices, ...lines, ...marks],
    layout,
  );
}

function walkForwardCard(model, jobs) {
  const start = linkButton("Walk forward", `#/walk-forward?model=${refOf(model)}`);
  const job = jobs.find(
    ({ kind, model: name, result }) => kind === "walk_forward" && name === model.name && result,
  );
  if (!job)
    return card(
      "Walk-forward folds",
      "One holdout can be lucky. A walk-forward trains and scores again and again over " +
        "time, with your costs.",
      row(start),
    );
  const about =
    `The newest walk-forward under this name, sent ${localTime(job.created_at)}. Its ` +
    `data and settings may differ from this version's. ${job.result.verdict}`;
  return foldsCard(
    job.result,
    about,
    row(linkButton("Full report and signals", `#/jobs/${job.id}`), start),
  );
}
