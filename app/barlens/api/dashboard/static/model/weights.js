// FREL's weights: ranked, and by feature and lag.

import { get } from "../api.js";
import { chart, colour, fromZero, namesAxis, plain } from "../parts/charts.js";
import { switchable } from "../parts/forms.js";
import { refOf } from "../parts/stored.js";
import { card, muted, warnings } from "../parts/widgets.js";
import { count, fixed } from "../parts/words.js";
import { featureWords, formulaList, isWindow, lagMap } from "./features.js";

const FIRST_SHOWN = 20;
const MOST_SHOWN = 1000;
const SIGNIFICANT = 0.05;

export async function weightsTab(model) {
  const ranking = await get(`/weights?model=${refOf(model)}`);
  const most = Math.min(ranking.names.length, MOST_SHOWN);
  const lengths = most > FIRST_SHOWN ? [FIRST_SHOWN, most] : [most];
  const choices = lengths.map((length) => [length, `The heaviest ${count(length)}`]);
  const about = [
    "The weights add up to 100.",
    ranking.spread.some(Boolean)
      ? "Whiskers are one standard deviation over the subsamples."
      : "There is no spread, as only one sample was fitted.",
    model.select && `The model uses the heaviest ${model.select.top}.`,
  ];
  const ranked = card(
    "Ranked weights",
    about.filter(Boolean).join(" "),
    await switchable("Show", choices, (length) => rankedChart(ranking, length, model.recipe)),
    muted(significanceWords(ranking)),
  );
  return [
    model.kind === "frel" && warnings(model.warnings),
    ranked,
    isWindow(model.recipe) && lagCard(ranking, model.recipe),
    formulaList(model),
  ];
}

function significanceWords({ p_values }) {
  if (!p_values)
    return (
      "Significance was not tested, and even noise gets some weight. To test it, train " +
      "again with 20 or more permutations."
    );
  const found = p_values.filter((p) => p < SIGNIFICANT).length;
  return (
    `Solid bars with a star have p < ${SIGNIFICANT} in a permutation test: ` +
    `${count(found)} of ${count(p_values.length)}. Hollow bars could be chance.`
  );
}

function rankedChart({ names, weights, spread, p_values }, length, recipe) {
  const shown = names.slice(0, length);
  const words = shown.map((name) => featureWords(name, recipe));
  const isSignificant = (rank) => p_values?.[rank] < SIGNIFICANT;
  const hovertext = shown.map((name, rank) => {
    const p = p_values ? `<br>p = ${fixed(p_values[rank])}` : "";
    return `${plain(name)}<br>Weight ${fixed(weights[rank], 2)} ± ${fixed(spread[rank], 2)}${p}`;
  });
  const bars = {
    type: "bar",
    orientation: "h",
    x: weights.slice(0, length),
    error_x: {
      array: spread.slice(0, length),
      visible: spread.some(Boolean),
      color: colour("text"),
      thickness: 1,
      width: 3,
    },
    marker: {
      color: shown.map((name, rank) =>
        colour(!p_values || isSignificant(rank) ? "bar" : "surface"),
      ),
      line: { color: colour("bar"), width: 1 },
    },
    hovertext,
    hoverinfo: "text",
  };
  const yaxis = namesAxis(words);
  yaxis.ticktext = yaxis.ticktext.map((label, rank) =>
    isSignificant(rank) ? `★ ${label}` : label,
  );
  const layout = {
    height: 60 + 24 * shown.length,
    bargap: 0.3,
    xaxis: { title: "Weight", rangemode: "nonnegative" },
    yaxis,
  };
  return chart(
    `Weights, heaviest first: ${words.slice(0, FIRST_SHOWN).join(", ")}`,
    [bars],
    layout,
  );
}

function lagCard({ names, weights }, recipe) {
  const byName = new Map(names.map((name, rank) => [name, weights[rank]]));
  const flags = "Lower low and higher high have no lag, so they are only in the ranking.";
  const about = `Where in the window the weight lies. ${recipe.relative ? flags : ""}`;
  return card(
    "Weight by feature and lag",
    about,
    lagMap("Weight by feature and lag", byName, recipe, fromZero()),
  );
}
