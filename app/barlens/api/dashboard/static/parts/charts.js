// Plotly, in the page's colours. It is large, so it loads when the first chart is shown.

import { el, fill } from "./dom.js";
import { errorNotice } from "./widgets.js";

const CONFIG = { displayModeBar: false, showTips: false };
const LONGEST_LABEL = 25;
let loading;

const DARK_MODE = matchMedia("(prefers-color-scheme: dark)");
DARK_MODE.onchange = () => document.querySelectorAll("plotly-chart").forEach((each) => each.draw());

/** Looked up each time that a chart is drawn, since dark mode can begin while it is shown. */
export const colour = (name) => ({
  toJSON: () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim(),
});

/** Plotly reads tags in any text. Users' text goes through this, and never into a template. */
export const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

/** Each side has a shape as well as a colour. */
export const sideMarker = (side, size = 9) => ({
  color: colour(side),
  size,
  symbol: side === "buy" ? "triangle-up" : "triangle-down",
});

/** Names from the top down, at positions 0, 1, 2…: as a category, "2024" would be a number. */
export function namesAxis(names) {
  const ticktext = names.map((name) => plain(shortened(name)));
  return {
    tickvals: [...names.keys()],
    ticktext,
    range: [names.length - 0.5, -0.5],
    showgrid: false,
  };
}

/** The middle goes, since long names often differ only at the end. */
function shortened(name) {
  const [letters, kept] = [[...name], Math.floor(LONGEST_LABEL / 2)];
  return letters.length > LONGEST_LABEL
    ? [...letters.slice(0, kept), "…", ...letters.slice(-kept)].join("")
    : name;
}

/** One step a bar, so that weekends leave no holes. */
export function barsAxis(labels) {
  const tickvals = [0.12, 0.5, 0.88].map((share) => Math.floor(share * labels.length));
  const ticktext = tickvals.map((bar) => labels[bar].replace(" ", "<br>"));
  return {
    tickvals,
    ticktext,
    tickangle: 0,
    range: [-1, labels.length],
    showgrid: false,
    rangeslider: { visible: false },
  };
}

/** With `ink`, all are of that one colour, as a background. */
export function candles(prices, text, ink) {
  const look = (side, fillcolor) => ({ line: { color: colour(ink ?? side), width: 1 }, fillcolor });
  const looks = {
    increasing: look("buy", colour("surface")),
    decreasing: look("sell", colour(ink ?? "sell")),
  };
  return { type: "candlestick", ...prices, ...looks, text, hoverinfo: "text" };
}

/** Error bars from [low, high] pairs, any of which may be null. */
export function whiskers(values, intervals, color) {
  const reach = (end) =>
    intervals.map((interval, place) => interval && Math.abs(interval[end] - values[place]));
  return { array: reach(1), arrayminus: reach(0), color, thickness: 1.25, width: 3 };
}

/** Whole numbers, at a step that is round. */
export function countAxis(title, last) {
  const dtick = last <= 12 ? 1 : undefined;
  return { title, range: [0.5, last + 0.5], dtick, tickformat: ",d", showgrid: false };
}

export const heatMap = ({ colorbar, ...trace }) => ({
  ...{ type: "heatmap", xgap: 1, ygap: 1, ...trace },
  colorbar: { thickness: 8, outlinewidth: 0, xpad: 4, ...colorbar },
});

/** A heat map's look for figures from 0 up. */
export const fromZero = () => ({
  zmin: 0,
  colorscale: [
    [0, colour("grid")],
    [0.25, colour("bar")],
    [1, colour("accent")],
  ],
});

function loadPlotly() {
  return (loading ??= new Promise((onload, reject) => {
    const onerror = () => {
      loading = null;
      reject(new Error("The plotting library did not load. Check the service, then reload."));
    };
    document.head.append(el("script", { src: "static/plotly.min.js", onload, onerror }));
  }));
}

function themed({ xaxis, yaxis, yaxis2, ...layout }) {
  const axis = ({ title, ...own } = {}) => ({
    automargin: true,
    fixedrange: true,
    gridcolor: colour("grid"),
    ticks: "",
    ticklabelstandoff: 4,
    zeroline: false,
    zerolinecolor: colour("muted"),
    // A raised power needs an inline style, which the page's policy blocks.
    exponentformat: "e",
    minexponent: 6,
    title: { text: title, standoff: 8, font: { size: 12 } },
    ...own,
  });
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 8, r: 8, t: 8, b: 8 },
    // Dragging would keep a phone from scrolling the page.
    dragmode: false,
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: {
      bgcolor: colour("surface"),
      bordercolor: colour("border"),
      font: { color: colour("text") },
      align: "left",
    },
    xaxis: axis(xaxis),
    yaxis: axis(yaxis),
    ...(yaxis2 && { yaxis2: axis(yaxis2) }),
    ...layout,
  };
}

class Chart extends HTMLElement {
  #plot = el("div");
  #width = 0;
  #resizes = new ResizeObserver(() => this.clientWidth !== this.#width && this.draw());

  connectedCallback() {
    fill(this, this.#plot);
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    this.#width = 0;
    window.Plotly?.purge(this.#plot);
  }

  async draw() {
    this.#width = this.clientWidth;
    try {
      await loadPlotly();
      // One chart at a time, so that the page shows its text and takes clicks between them.
      await new Promise((resume) => setTimeout(resume));
      if (!this.clientWidth) return;
      const [traces, layout] = JSON.parse(JSON.stringify([this.traces, this.layout]));
      await Plotly.newPlot(this.#plot, traces, { ...layout, width: this.clientWidth }, CONFIG);
      this.#plot.on("plotly_click", ({ points }) => this.onPoint?.(points[0]));
    } catch (error) {
      fill(this, errorNotice(error));
    }
  }
}
customElements.define("plotly-chart", Chart);

/** `summary` is for those who cannot see it. */
export function chart(summary, traces, { height = 300, ...layout }, onPoint) {
  const element = el("plotly-chart", { role: "img", "aria-label": summary });
  element.style.minHeight = `${height}px`;
  return Object.assign(element, { traces, layout: themed({ height, ...layout }), onPoint });
}
