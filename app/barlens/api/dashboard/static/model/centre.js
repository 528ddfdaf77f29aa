// One cluster's centre: as bars, and as the features that set it apart.

import { get } from "../api.js";
import { candles, chart, colour, namesAxis, plain } from "../parts/charts.js";
import { refOf, suits, trainedOn } from "../parts/stored.js";
import { columns, muted } from "../parts/widgets.js";
import { counted, significant } from "../parts/words.js";
import { featureWords, isWindow, lagAxis, lagMap } from "./features.js";

const MOST_FEATURES_SHOWN = 24;

export async function centrePictures(clusters, cluster, model) {
  const [{ features, centers, mean, deviation }, { recipe }] = [clusters, model];
  const values = new Map(features.map((name, place) => [name, centers[cluster][place]]));
  const scores = new Map(
    features.map((name, place) => [
      name,
      (centers[cluster][place] - mean[place]) / (deviation[place] || 1),
    ]),
  );
  const details = isWindow(recipe)
    ? lagPicture(scores, recipe)
    : featurePicture(values, scores, recipe);
  const isWhole = isWindow(recipe) && !model.select;
  const bars = isWhole ? centreBars(values, recipe) : recipe && (await averageBars(model, cluster));
  return bars ? columns(bars, details) : details;
}

/** A centre that has every feature of the window spells its bars out. */
function centreBars(values, recipe) {
  const prices = { open: [], high: [], low: [], close: [] };
  for (let lag = recipe.window - 1, open = 0; lag >= 0; lag--) {
    const close = open + values.get(`body_${lag}`);
    const [high, low] = [open + values.get(`upper_${lag}`), open - values.get(`lower_${lag}`)];
    for (const [name, price] of Object.entries({ open, high, low, close }))
      prices[name].push(price);
    open = close;
  }
  return [
    muted("Its average window, each bar opening at the last close."),
    windowChart(prices, recipe.relative ? "Move in ATRs" : "Move in price"),
  ];
}

/** Any other centre does not, so its bars are looked up in the data. */
async function averageBars(model, cluster) {
  const stored = (await get("/datasets")).filter((dataset) => suits(model, dataset));
  const dataset = trainedOn(model).find((name) => stored.some((each) => each.name === name));
  if (!dataset) return null;
  const path = `/models/${refOf(model)}/clusters/${cluster}/bars?dataset=${dataset}`;
  const { members, ...prices } = await get(path);
  if (!members) return [muted(`None of the newer bars of ${dataset} falls in this cluster.`)];
  return [
    muted(`Its average window, over ${counted(members, "bar")} of ${dataset}.`),
    windowChart(prices, "From the last close, in ATRs"),
  ];
}

function windowChart(prices, title) {
  const x = prices.close.map((close, bar) => prices.close.length - 1 - bar);
  const text = x.map(
    (lag, bar) =>
      `${counted(lag, "bar")} ago<br>` +
      `close − open ${significant(prices.close[bar] - prices.open[bar])}`,
  );
  const layout = { height: 290, xaxis: lagAxis(x.length), yaxis: { title, nticks: 7 } };
  return chart("The cluster's average window", [candles({ x, ...prices }, text)], layout);
}

function lagPicture(scores, recipe) {
  const look = {
    zmid: 0,
    colorscale: [
      [0, colour("below")],
      [0.5, colour("grid")],
      [1, colour("above")],
    ],
  };
  return [
    muted("How it differs from all rows, in the features that are clustered."),
    lagMap("The centre by feature and lag", scores, recipe, look),
  ];
}

function featurePicture(values, scores, recipe) {
  const names = [...scores.keys()]
    .sort((first, second) => Math.abs(scores.get(second)) - Math.abs(scores.get(first)))
    .slice(0, MOST_FEATURES_SHOWN);
  const x = names.map((name) => scores.get(name));
  const bars = {
    type: "bar",
    orientation: "h",
    x,
    marker: { color: x.map((score) => colour(score < 0 ? "below" : "above")) },
    hovertext: names.map((name) => `${plain(name)}<br>${significant(values.get(name))}`),
    hoverinfo: "text",
  };
  const yaxis = namesAxis(names.map((name) => featureWords(name, recipe)));
  const layout = {
    height: 60 + 24 * names.length,
    bargap: 0.3,
    xaxis: { title: "The centre, in scaled units", zeroline: true },
    yaxis,
  };
  return [
    muted(
      "The clustered features that set it apart the most. With standard scaling, 0 is the " +
        "mean and 1 is a standard deviation.",
    ),
    chart("The cluster's centre", [bars], layout),
  ];
}
