// Features built from bars are named value_lag, such as rsi_3. A table's names mean nothing to us.

import { chart, heatMap, namesAxis } from "../parts/charts.js";
import { el } from "../parts/dom.js";
import { section } from "../parts/forms.js";
import { table } from "../parts/widgets.js";
import { counted } from "../parts/words.js";

const VALUES = {
  lower: "open − low",
  upper: "high − open",
  body: "close − open",
  rsi: "RSI",
  cci: "CCI",
  atr: "ATR",
  macd: "MACD",
  macd_signal: "MACD signal",
};

/** Whether its features are the articles' window, whole and alone. */
export const isWindow = (recipe) => Boolean(recipe?.window && !recipe.add && !recipe.exclude);

export function featureWords(name, recipe) {
  if (!recipe?.window || Object.hasOwn(recipe.add ?? {}, name)) return name;
  const [, value, lag] = name.match(/^(\w+)_(\d+)$/) || [];
  if (!value) return name.replace("_", " ");
  if (recipe.relative && name === "atr_0") return "ATR ÷ close";
  return lag === "0" ? VALUES[value] : `${VALUES[value]} ${counted(Number(lag), "bar")} ago`;
}

/** What names such as range_24 stand for. The window's are in words wherever they are shown. */
export function formulaList({ recipe, features }) {
  const formulas = new Map(Object.entries({ ...recipe?.base_formulas, ...recipe?.add }));
  const rows = features
    .filter((name) => formulas.has(name))
    .map((name) => [name, el("code", {}, formulas.get(name))]);
  return (
    rows.length > 0 && section("What the features are", table(["Feature", "Formula"], rows, 2))
  );
}

/** `numbers` is a Map by feature name. Time runs to the right, as on a price chart. */
export function lagMap(summary, numbers, { window }, look) {
  const lags = [...Array(window).keys()];
  const z = Object.keys(VALUES).map((value) =>
    lags.map((lag) => numbers.get(`${value}_${lag}`) ?? null),
  );
  const text = Object.keys(VALUES).map((value) => lags.map((lag) => `${value}_${lag}`));
  const hovertemplate = "%{text}: %{z:.3~f}<extra></extra>";
  const trace = heatMap({ x: lags, z, text, hovertemplate, ...look });
  return chart(summary, [trace], {
    height: 290,
    xaxis: lagAxis(window),
    yaxis: namesAxis(Object.values(VALUES)),
  });
}

export const lagAxis = (window) => ({
  title: "Bars ago",
  range: [window - 0.5, -0.5],
  dtick: Math.ceil(window / 5),
  tickangle: 0,
  showgrid: false,
  rangeslider: { visible: false },
});
