// The rules in plain words, a page at a time, since a model can have thousands.

import { get } from "../api.js";
import { el, fill } from "../parts/dom.js";
import { draftForm } from "../parts/draft.js";
import { field, fields, section, select } from "../parts/forms.js";
import { figure, listing } from "../parts/listing.js";
import { loadSchema, queryFields } from "../parts/schema.js";
import { refOf, suits, trainedOn } from "../parts/stored.js";
import { card, notice, row } from "../parts/widgets.js";
import { bps, count, counted, fixed, percent } from "../parts/words.js";
import { remember } from "../routes.js";
import { datasetField, firstUnseenDay, periodFields } from "../training/fields.js";

const RULE = {
  title: "Rule",
  cell: ({ text, decides }) => [text, !decides && el("small", {}, "Never decides")],
};
const DECIDES = figure("Decides", "decides", (share) => percent(share, 2));
const CONFIDENCE = figure("Confidence", "confidence", percent);
const COLUMNS = [
  RULE,
  DECIDES,
  figure("Support", "support", (share) => percent(share, 2)),
  CONFIDENCE,
  figure("Lift", "lift", (lift) => `${fixed(lift, 2)}×`),
  figure("Forecast", "forecast", percent),
];
const SCORED_COLUMNS = [
  RULE,
  DECIDES,
  CONFIDENCE,
  figure("Rows met", "rows", count),
  figure("Hit rate", "hit_rate", percent),
  figure("A trade", "mean_return_bps", bps),
];
const ABOUT =
  "The first rule that a row meets decides it. Decides is the share of rows that a rule decides, " +
  "and Forecast the probability that they get. Support is the share that meet it and have its " +
  "label. Confidence is how often the label followed, and Lift is that over the label's usual " +
  "rate. These last three come from the training rows, so they flatter.";
const ABOUT_SCORES =
  "Hit rate is how often the label followed on these rows: compare it with Confidence, from the " +
  "training rows. A trade is what trading the rule alone made after costs. Among many rules, " +
  "some do well by luck.";

/** As it is typed: nobody has a key for the minus sign that is shown. */
const typed = (text) => text.toLowerCase().replace(/[−–]/g, "-");

/** A sum such as "close - open" is one term, however it is spaced. */
const joined = (text) => typed(text).replace(/([a-z])\s*-\s*(?=[a-z])/g, "$1-");

function searchable(rule) {
  const names = rule.conditions.map(({ feature }) => feature);
  const forecast = rule.decides ? rule.probability : null;
  return { ...rule, ...rule.scored, forecast, searched: joined([rule.text, ...names].join(" ")) };
}

export async function rulesTab(model, query) {
  const path = `/models/${refOf(model)}/rules`;
  const [{ rules }, datasets] = await Promise.all([get(path), get("/datasets"), loadSchema()]);
  if (!rules.length)
    return card(
      "No rules",
      "None was both frequent enough and clearly better than the base rate, so every row " +
        "gets the base rate. A lower “Min support” or fewer “Sections” may find some.",
    );
  const view = { side: "", search: "", sort: "decides", order: "descending" };
  Object.assign(view, Object.fromEntries(query));
  const shown = el("div", {}, rulesCard(rules, view, COLUMNS, ABOUT));

  async function score(request) {
    const { rules, in_sample_rows } = await get(`${path}?${new URLSearchParams(request)}`);
    const seen = `The model trained on ${count(in_sample_rows)} of these rows, so scores flatter.`;
    const about = `Scored on ${request.dataset}. ${ABOUT_SCORES}`;
    fill(
      shown,
      rulesCard(rules, view, SCORED_COLUMNS, about, in_sample_rows > 0 && notice("warning", seen)),
    );
  }
  const suitable = datasets.filter((dataset) => suits(model, dataset));
  return [!model.trades && scoringForm(model, suitable, score), shown];
}

/** Starts on the rows that came after the training, if its dataset has any. */
function scoringForm(model, datasets, score) {
  const own = datasets.find(({ name }) => trainedOn(model).includes(name));
  const settings = new Map([
    ["dataset", own?.name],
    ["from", firstUnseenDay(model, own)],
  ]);
  const limit = queryFields("get", "/models/{ref}/rules", (name) => name === "limit");
  function build() {
    const dataset = datasets.find(({ name }) => name === settings.get("dataset"));
    return fields(
      datasetField("dataset", datasets, settings),
      dataset && periodFields(dataset, settings),
      limit,
    );
  }
  return section("Score them on other rows", draftForm(settings, build, "Score the rules", score));
}

/** `view` is how the list is filtered and sorted, which the address keeps too. */
function rulesCard(found, view, columns, about, caution) {
  const rules = found.map(searchable);
  if (!columns.some(({ key }) => key === view.sort)) view.sort = "decides";
  const onSort = (order) =>
    Object.entries(order).forEach(([name, value]) => remember(name, (view[name] = value)));
  const list = listing(columns, { order: view, onSort, none: "No rule matches." });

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
    about,
    caution,
    row(field("Side", sides), field("Search", search)),
    filter(),
  );
}
