// k-means clusters: their sizes and rates, which follows which, and a look inside a chosen one.

import { get } from "../api.js";
import { chart, colour, countAxis, fromZero, heatMap, namesAxis } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { field, select } from "../parts/forms.js";
import { figure, listing } from "../parts/listing.js";
import { refOf } from "../parts/stored.js";
import { card, columns, facts, panel, row } from "../parts/widgets.js";
import { bps, count, counted, fixed, percent } from "../parts/words.js";
import { remember } from "../routes.js";
import { centrePictures } from "./centre.js";
import { formulaList } from "./features.js";

const MOST_IN_TRANSITIONS = 12;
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
  const centre = panel(async (chosen) => [
    facts(
      FIGURES.map(([title, key, written]) => [
        title,
        clusters[key] && written(clusters[key][chosen]),
      ]),
    ),
    await centrePictures(clusters, chosen, model),
  ]);
  const next = panel((chosen) => clusters.transitions && transitionsCard(clusters, chosen, choose));
  const picker = select(
    null,
    bySize.map((cluster) => [cluster, `${cluster} (${counted(sizes[cluster], "row")})`]),
    first,
    choose,
  );

  function choose(cluster) {
    picker.value = cluster;
    remember("cluster", cluster);
    for (const part of [overview, centre, next]) part.show(cluster);
  }
  return [
    await overview.show(first),
    card(
      "Inside a cluster",
      "Choose one here, in a picture, or in the list below.",
      row(field("Cluster", picker)),
      await centre.show(first),
    ),
    await next.show(first),
    listCard(clusters, (cluster) => {
      choose(cluster);
      picker.focus();
    }),
    formulaList(model),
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
    xaxis: countAxis("Rank by size", bySize.length),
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
  const axis = (title) => ({ title, tickformat: ".2~%", nticks: 6 });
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

/** Of many clusters, it shows the chosen one and those that follow it most often. */
function transitionsCard({ transitions }, chosen, choose) {
  const after = (cluster) => (cluster === chosen ? 2 : transitions[chosen][cluster]);
  const shown = [...transitions.keys()]
    .sort((first, second) => after(second) - after(first))
    .slice(0, MOST_IN_TRANSITIONS)
    .sort((first, second) => first - second);
  const z = shown.map((from) => shown.map((to) => transitions[from][to]));
  const text = shown.map((from) =>
    shown.map(
      (to) =>
        `Cluster ${to} follows ${percent(transitions[from][to])} of the bars of cluster ${from}`,
    ),
  );
  const colorbar = { tickformat: ".0%" };
  const names = namesAxis(shown.map((cluster) => `${cluster === chosen ? "▸ " : ""}${cluster}`));
  const layout = {
    height: 90 + 26 * shown.length,
    xaxis: {
      title: "The next bar's cluster",
      tickvals: names.tickvals,
      ticktext: shown,
      showgrid: false,
    },
    yaxis: { title: "This bar's cluster", ...names },
  };
  const about = [
    "Each row is a cluster, and shows where its next bar fell. The diagonal is staying put.",
    shown.length < transitions.length &&
      ` These are cluster ${chosen} and those that follow it most.`,
  ];
  const cells = heatMap({ z, text, hoverinfo: "text", colorbar, ...fromZero() });
  const title = "What follows what";
  return card(
    title,
    about,
    chart(title, [cells], layout, ({ y }) => choose(shown[y])),
  );
}
