// The rules in plain words, a page at a time, since a model can have thousands.

import { get } from "../api.js";
import { el } from "../parts/dom.js";
import { field, select } from "../parts/forms.js";
import { figure, listing } from "../parts/listing.js";
import { card, muted, row } from "../parts/widgets.js";
import { counted, fixed, NO_VALUE, percent } from "../parts/words.js";
import { refOf, remember } from "../routes.js";

const COLUMNS = [
  {
    title: "Rule",
    cell: ({ text, decides }) => [text, !decides && el("small", {}, "Never decides")],
  },
  figure("Decides", "decides", (share) => percent(share, 2)),
  figure("Support", "support", (share) => percent(share, 2)),
  figure("Confidence", "confidence", percent),
  figure("Lift", "lift", (lift) => `${fixed(lift, 2)}×`),
  figure("Forecast", "forecast", (chance) => (chance === null ? NO_VALUE : percent(chance))),
];
const ABOUT =
  "The first rule that a row meets decides it, and Forecast is the probability that the row " +
  "then gets. Support is the share of rows that meet the rule and have its label. Confidence is " +
  "how often the label followed, and lift is that over the base rate. These three come from " +
  "the training rows, so they flatter.";

/** As it is typed: nobody has a key for the minus sign that is shown. */
const typed = (text) => text.toLowerCase().replace(/[−–]/g, "-");

/** A sum such as "close - open" is one term, however it is spaced. */
const joined = (text) => typed(text).replace(/([a-z])\s*-\s*(?=[a-z])/g, "$1-");

function searchable(rule) {
  const names = rule.conditions.map(({ feature }) => feature);
  const forecast = rule.decides ? rule.probability : null;
  return { ...rule, forecast, searched: joined([rule.text, ...names].join(" ")) };
}

export async function rulesTab(model, query) {
  const rules = (await get(`/models/${refOf(model)}/rules`)).rules.map(searchable);
  if (!rules.length)
    return card(
      "No rules",
      "None was both frequent enough and clearly better than the base rate, so every row " +
        "gets the base rate. A lower min support or fewer sections may find some.",
    );
  const view = { side: "", search: "", sort: "decides", order: "descending" };
  Object.assign(view, Object.fromEntries(query));
  const onSort = (order) => Object.entries(order).forEach((choice) => remember(...choice));
  const list = listing(COLUMNS, { order: view, onSort, none: "No rule matches." });

  function filter() {
    const terms = joined(view.search).split(/\s+/);
    const matches = ({ side, searched }) =>
      side.includes(view.side) && terms.every((term) => searched.includes(term));
    return list.show(rules.filter(matches));
  }
  function change(name, value) {
    remember(name, (view[name] = value));
    filter();
  }
  const choices = [
    ["", "Both"],
    ["buy", "Buy"],
    ["sell", "Sell"],
  ];
  const sides = select(null, choices, view.side, (side) => change("side", side));
  const oninput = () => change("search", search.value);
  const search = el("input", { type: "search", value: view.search, oninput });
  return card(
    counted(rules.length, "rule"),
    null,
    muted(ABOUT),
    row(field("Side", sides), field("Search", search)),
    filter(),
  );
}
