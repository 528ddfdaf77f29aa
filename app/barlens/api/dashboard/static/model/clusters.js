// k-means clusters: their sizes and rates, and the centre of a chosen one.

import { get } from "../api.js";
import { candles, chart, colour, namesAxis, plain } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { field, select } from "../parts/forms.js";
import { figure, listing } from "../parts/listing.js";
import { card, columns, facts, muted, panel, row } from "../parts/widgets.js";
import { bps, count, counted, fixed, percent, significant, trainedOn } from "../parts/words.js";
import { refOf, remember } from "../routes.js";
import { featureWords, isWindow, lagAxis, lagMap } from "./features.js";
import { suits } from "./use.js";

const MOST_FEATURES_SHOWN = 24;
const FIGURES = [
  ["Rows", "sizes", count],
  ["Buy rate", "buy_rates", percent],
  ["Sell rate", "sell_rates", percent],
  ["Next move", "next_return_bps", bps],
  ["Next range", "next_range_bps", (range) => `${fixed(range, 1)} bps`],
  ["Lasts", "mean_run", (bars) => `${fixed(bars, 1)} bars`],
];

export async function clustersTab(model, query) {
  const clusters = await get(`/models/${refOf(model)}/clusters`);
  const { sizes } = clusters;
  const bySize = [...sizes.keys()].sort((first, second) => sizes[second] - sizes[first]);
  const first = bySize.find((cluster) => String(cluster) === query.get("cluster")) ?? bySize[0];
  const overview = panel((chosen) =>
    columns(
      sizesCard(clusters, bySize, chosen, choose),
      clusters.buy_rates && ratesCard(clusters, chosen, choose),
    ),
  );
  const centre = panel((chosen) => centreView(clusters, chosen, model));
  const picker = select(
    null,
    bySize.map((cluster) => [cluster, `${cluster} (${counted(sizes[cluster], "row")})`]),
    first,
    choose,
  );

  function choose(cluster) {
    picker.value = cluster;
    remember("cluster", cluster);
    overview.show(cluster);
    centre.show(cluster);
  }
  return [
    await overview.show(first),
    card(
      "Inside a cluster",
      "Choose one here, in a picture above, or in the list below.",
      row(field("Cluster", picker)),
      await centre.show(first),
    ),
    listCard(clusters, (cluster) => {
      choose(cluster);
      picker.focus();
    }),
  ];
}

function listCard(clusters, choose) {
  const known = FIGURES.filter(([, key]) => clusters[key]);
  const items = clusters.sizes.map((size, cluster) => ({
    cluster,
    ...Object.fromEntries(known.map(([, key]) => [key, clusters[key][cluster]])),
  }));
  const cell = ({ cluster }) =>
    el("button", { class: "link", onclick: () => choose(cluster) }, `Cluster ${cluster}`);
  const columns = [{ title: "Cluster", cell }, ...known.map((column) => figure(...column))];
  const order = { sort: "sizes", order: "descending" };
  const about = "From the training rows, so the extremes are partly chance.";
  return card("All clusters", about, listing(columns, { order, length: 10 }).show(items));
}

function hoverText({ sizes, buy_rates, sell_rates }, cluster) {
  const rates = buy_rates
    ? `<br>Buy ${percent(buy_rates[cluster])}<br>Sell ${percent(sell_rates[cluster])}`
    : "";
  return `Cluster ${cluster}<br>${counted(sizes[cluster], "row")}${rates}`;
}

function sizesCard(clusters, bySize, chosen, choose) {
  const bars = {
    type: "bar",
    x0: 1,
    y: bySize.map((cluster) => clusters.sizes[cluster]),
    marker: { color: colour("bar") },
    hovertext: bySize.map((cluster) => hoverText(clusters, cluster)),
    hoverinfo: "text",
  };
  const layout = {
    bargap: bySize.length > 60 ? 0 : 0.15,
    hovermode: "x",
    xaxis: { title: "Rank by size", tickformat: "d", dtick: bySize.length < 10 ? 1 : undefined },
    yaxis: { title: "Rows" },
    annotations: [pointer(chosen, bySize.indexOf(chosen) + 1, clusters.sizes[chosen])],
  };
  return card(
    "Cluster sizes",
    `${counted(bySize.length, "cluster")}, largest first.`,
    chart("Cluster sizes", [bars], layout, (point) => choose(bySize[point.pointIndex])),
  );
}

function ratesCard(clusters, chosen, choose) {
  const { sizes, buy_rates: x, sell_rates: y } = clusters;
  const largest = Math.max(...sizes);
  const marker = {
    color: colour("bar"),
    opacity: 0.6,
    size: sizes.map((size) => 4 + 10 * Math.sqrt(size / largest)),
    line: { width: 0 },
  };
  const dots = {
    x,
    y,
    mode: "markers",
    marker,
    text: sizes.map((size, cluster) => hoverText(clusters, cluster)),
    hoverinfo: "text",
  };
  const axis = (title) => ({ title, tickformat: ".0%" });
  const layout = {
    xaxis: axis("Buy rate"),
    yaxis: axis("Sell rate"),
    annotations: [pointer(chosen, x[chosen], y[chosen])],
  };
  return card(
    "Buy and sell rates",
    "From training rows, pulled towards the base rate.",
    chart("Buy and sell rates by cluster", [dots], layout, (point) => choose(point.pointIndex)),
  );
}

function pointer(cluster, x, y) {
  const ink = colour("text");
  return {
    x,
    y,
    text: `Cluster ${cluster}`,
    ax: 44,
    ay: -22,
    arrowhead: 6,
    arrowwidth: 1.25,
    arrowcolor: ink,
    font: { color: ink },
    bgcolor: colour("surface"),
  };
}

async function centreView(clusters, cluster, model) {
  const [{ features, centers, mean, deviation }, { recipe }] = [clusters, model];
  const values = new Map(features.map((name, place) => [name, centers[cluster][place]]));
  const scores = new Map(
    features.map((name, place) => [
      name,
      (centers[cluster][place] - mean[place]) / (deviation[place] || 1),
    ]),
  );
  const figures = FIGURES.map(([title, key, written]) => [
    title,
    clusters[key] && written(clusters[key][cluster]),
  ]);
  const details = isWindow(recipe)
    ? lagPicture(scores, recipe)
    : featurePicture(values, scores, recipe);
  const isWhole = isWindow(recipe) && !model.select;
  const bars = isWhole ? centreBars(values, recipe) : recipe && (await averageBars(model, cluster));
  return [facts(figures), bars ? columns(bars, details) : details];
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
      `${counted(lag, "bar")} ago<br>close − open ${significant(prices.close[bar] - prices.open[bar])}`,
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
