// A model at work: its answer for a dataset's newest row, and the same call as a curl line.

import { get, send } from "../api.js";
import { el } from "../parts/dom.js";
import { field, select } from "../parts/forms.js";
import { card, facts, muted, panel, row, sideName } from "../parts/widgets.js";
import { barTime, percent, significant } from "../parts/words.js";
import { refOf, remember } from "../routes.js";
import { curlLines } from "./curl.js";
import { conditionWords, ruleWords } from "./rules.js";

export async function useTab(model, query) {
  const route = ["probability", "softmax", "weights"].find((each) => model.serves.includes(each));
  const names = (await get("/datasets"))
    .filter((dataset) => suits(model, dataset))
    .map(({ name }) => name);
  const first = [query.get("dataset"), model.data.dataset, names[0]].find((name) =>
    names.includes(name),
  );
  const answer = panel((dataset) =>
    dataset ? latestAnswer(model, route, dataset) : muted("No stored dataset suits this model."),
  );
  const lines = panel((dataset) =>
    curlLines(model, model.active ? model.name : refOf(model), route, dataset),
  );
  const picker = select(
    null,
    names.map((name) => [name, name]),
    first,
    (dataset) => {
      remember("dataset", dataset);
      answer.show(dataset);
      lines.show(dataset);
    },
  );
  const about = model.active
    ? `These follow whichever version is active. To stay on this one, ask for ${refOf(model)}.`
    : "These name this version, as it is not the active one.";
  return [
    route !== "weights" &&
      card(
        "Latest answer",
        "For the dataset's newest row, which is only as fresh as its last upload.",
        first && row(field("Dataset", picker)),
        await answer.show(first),
      ),
    card("Call it", about, await lines.show(first)),
  ];
}

function suits({ recipe, features, data }, dataset) {
  if (data.symbol && dataset.symbol && data.symbol.toLowerCase() !== dataset.symbol.toLowerCase())
    return false;
  if (recipe) return dataset.kind === "bars" && dataset.spacing_seconds === data.spacing_seconds;
  const columns = new Set(dataset.columns);
  return features.every((feature) => columns.has(feature));
}

function rowWords({ time, usable_from, row }) {
  if (usable_from)
    return (
      `For the bar of ${barTime(time)}. It is usable from ${barTime(usable_from)}, when ` +
      "that bar closes."
    );
  return time ? `For the row of ${barTime(time)}.` : `For row ${row}, counted from 0.`;
}

async function latestAnswer(model, route, dataset) {
  const answer = await send("POST", `/${route}`, {
    model: refOf(model),
    dataset,
    latest: true,
    explain: true,
  });
  const { rules = [], cluster = answer.cluster } = answer.explanation;
  const clusterLink =
    cluster === undefined
      ? null
      : el("a", { href: `#/models/${refOf(model)}/clusters?cluster=${cluster}` }, cluster);
  const figures = answer.signal
    ? [
        ["Signal", sideName(answer.signal)],
        ["Buy probability", percent(answer.buy)],
        ["Sell probability", percent(answer.sell)],
      ]
    : [["Largest softmax", significant(Math.max(...answer.softmax), 3)]];
  const cautions = [
    !answer.signal && "Softmax is an input for a next model. It is not a confidence.",
    answer.signal &&
      !model.report?.beats_naive &&
      "This version has not been shown to beat the naive forecast.",
    answer.in_sample && "The model trained on this row, so this answer is not a forecast.",
    answer.unfamiliar &&
      "This row is unlike nearly all the training rows, so trust the answer less.",
    dataset !== model.data.dataset && "The model was trained on another dataset.",
  ].filter(Boolean);
  return [
    facts([...figures, ["Nearest cluster", clusterLink]], "large"),
    muted(rowWords(answer)),
    rules.length > 0 &&
      facts(
        rules.map((rule) => [
          `The deciding ${rule.side} rule`,
          ruleWords(rule.conditions.map((each) => conditionWords(each, model.recipe))),
        ]),
        "wide",
      ),
    cautions.length > 0 && el("p", { class: "notice warning" }, cautions.join(" ")),
  ];
}
