// The rules in plain words, a page at a time, since a model can have thousands.

import { get } from "../api.js";
import { el, fill } from "../parts/dom.js";
import { field, select } from "../parts/forms.js";
import { card, muted, row, sideName, table } from "../parts/widgets.js";
import { count, counted, fixed, percent, significant } from "../parts/words.js";
import { refOf, remember } from "../routes.js";
import { describeFeature, FLAGS } from "./features.js";

const PAGE_LENGTH = 25;
const FIGURES = new Map([
  ["support", ["Support", (share) => percent(share, 2)]],
  ["confidence", ["Confidence", percent]],
  ["lift", ["Lift", (lift) => `${fixed(lift, 2)}×`]],
  ["probability", ["Forecast", percent]],
]);
const ABOUT =
  "Support is the share of rows that meet the rule and have its label. Confidence is " +
  "how often the label followed, and lift is that over the base rate. " +
  "All three come from the training rows, so they flatter. Forecast is the calibrated " +
  "probability that a row gets when this rule decides it.";

export function conditionWords({ feature, low, high }, recipe) {
  if (recipe && feature in FLAGS) return FLAGS[feature][Number(low > 0)];
  const { words, unit } = describeFeature(feature, recipe);
  // Prices need more digits than indicators do, and the two ends must never look alike.
  let digits = recipe ? 3 : 6;
  while (digits < 17 && significant(low, digits) === significant(high, digits)) digits++;
  const [from, to] = [significant(low, digits), significant(high, digits)];
  if (low === null)
    return high === null ? `${words} is anything` : `${words} is below ${to}${unit}`;
  return high === null
    ? `${words} is at least ${from}${unit}`
    : `${words} is from ${from} to ${to}${unit}`;
}

/** Rules share few conditions between them, so each is put into words once. */
function withWords(rules, recipe) {
  const known = new Map();
  const wordsFor = (condition) => {
    const key = `${condition.section} ${condition.feature}`;
    if (!known.has(key)) known.set(key, conditionWords(condition, recipe));
    return known.get(key);
  };
  return rules.map((rule) => {
    const words = rule.conditions.map(wordsFor);
    return {
      ...rule,
      words,
      searched: [...words, ...rule.conditions.map(({ feature }) => feature)]
        .join(" ")
        .toLowerCase(),
    };
  });
}

export const ruleWords = (words) =>
  words.map((condition, place) =>
    el("div", {}, el("span", { class: "muted" }, place ? "and " : "If "), condition),
  );

export async function rulesTab(model, query) {
  const rules = withWords((await get(`/models/${refOf(model)}/rules`)).rules, model.recipe);
  if (!rules.length)
    return card(
      "No rules",
      "None was both frequent enough and clearly better than the base rate, so every row " +
        "gets the base rate. A lower min support or fewer sections may find some.",
    );
  const view = {
    side: "",
    search: "",
    sort: "confidence",
    order: "descending",
    ...Object.fromEntries(query),
  };
  const [list, position] = [
    el("div", { class: "rules" }),
    el("span", { role: "status", class: "muted" }),
  ];
  const [previous, next] = [
    ["Previous", -1],
    ["Next", 1],
  ].map(([text, step]) => el("button", { onclick: () => showPage(page + step) }, text));
  let found, page;

  function change(choices) {
    Object.assign(view, choices);
    for (const name in choices) remember(name, choices[name]);
    const [search, direction] = [view.search.toLowerCase(), view.order === "descending" ? -1 : 1];
    found = rules.filter((rule) => rule.side.includes(view.side) && rule.searched.includes(search));
    found.sort((first, second) => direction * (first[view.sort] - second[view.sort]));
    showPage(0);
  }
  function showPage(number) {
    page = number;
    const [start, stop] = [page * PAGE_LENGTH, Math.min((page + 1) * PAGE_LENGTH, found.length)];
    const rows = found
      .slice(start, stop)
      .map((rule) => [
        ruleWords(rule.words),
        sideName(rule.side),
        ...[...FIGURES].map(([name, [, written]]) => written(rule[name])),
      ]);
    fill(
      list,
      table(
        ["Rule", "Then", ...[...FIGURES].map(([name, [title]]) => sortingHeader(name, title))],
        rows,
        2,
      ),
    );
    fill(
      position,
      found.length
        ? `${count(start + 1)}–${count(stop)} of ${count(found.length)}`
        : "No rule matches.",
    );
    [previous.disabled, next.disabled] = [page === 0, stop === found.length];
  }
  function sortingHeader(sort, title) {
    const onclick = () => {
      change({
        sort,
        order: view.sort === sort && view.order === "descending" ? "ascending" : "descending",
      });
      list.querySelector("[aria-sort] button").focus();
    };
    return el(
      "th",
      { class: "figure", "aria-sort": view.sort === sort && view.order },
      el("button", { onclick }, title),
    );
  }
  change({});

  const sides = select(
    null,
    [
      ["", "Both"],
      ["buy", "Buy"],
      ["sell", "Sell"],
    ],
    view.side,
    (side) => change({ side }),
  );
  const search = el("input", {
    type: "search",
    value: view.search,
    oninput: () => change({ search: search.value }),
  });
  return card(
    counted(rules.length, "rule"),
    null,
    muted(ABOUT),
    row(field("Side", sides), field("Search", search)),
    list,
    row(previous, next, position),
  );
}
