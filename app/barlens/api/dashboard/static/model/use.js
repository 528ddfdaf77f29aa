// A model at work: its answer for a dataset's newest row, the same call as a command, and exports.

import { download, get, send } from "../api.js";
import { el } from "../parts/dom.js";
import { field, select, valueIn } from "../parts/forms.js";
import { refOf, suits, trainedOn } from "../parts/stored.js";
import { spelt } from "../parts/terms.js";
import { isSame } from "../parts/values.js";
import { action, card, facts, muted, panel, row, sideName, warnings } from "../parts/widgets.js";
import { barTime, counted, percent, significant } from "../parts/words.js";
import { remember } from "../routes.js";
import { commands, SHELLS, USUAL_SHELL } from "./commands.js";

export async function useTab(model, query) {
  const route = ["probability", "softmax", "weights"].find((each) => model.serves.includes(each));
  const names = (await get("/datasets"))
    .filter((dataset) => suits(model, dataset))
    .map(({ name }) => name);
  const first = [query.get("dataset"), ...trainedOn(model), names[0]].find((name) =>
    names.includes(name),
  );
  const answer = panel((dataset) =>
    dataset ? latestAnswer(model, route, dataset) : muted("No stored dataset suits this model."),
  );
  const shells = Object.entries(SHELLS).map(([shell, { name }]) => [shell, name]);
  const shell = select(null, shells, query.get("shell") ?? USUAL_SHELL, (chosen) => {
    remember("shell", chosen);
    lines.show(valueIn(picker));
  });
  const lines = panel((dataset) => commands(model, route, dataset, valueIn(shell)));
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
    : [
        "These name this version, which is not active. ",
        el("a", { href: `#/models/${model.name}/use` }, "Show the active one"),
      ];
  return [
    route !== "weights" &&
      card(
        "Latest answer",
        "For the dataset's newest row, which is only as fresh as its last upload.",
        first && row(field("Dataset", picker)),
        await answer.show(first),
      ),
    card("Call it", about, row(field("Shell", shell)), await lines.show(first)),
    route !== "weights" && exportCard(model, route),
  ];
}

function exportCard(model, route) {
  const saving = (text, format, ending) =>
    action(text, () =>
      download(
        `/models/${refOf(model)}/export?format=${format}`,
        `${model.name}-${model.version}.${ending}`,
      ),
    );
  return card(
    "Run it without the service",
    "An ONNX file runs in most languages. The Expert Advisor holds that file, and runs in " +
      "MetaTrader 5 and its Strategy Tester.",
    row(
      saving("Download ONNX", "onnx", "onnx"),
      model.recipe &&
        !model.trades &&
        route === "probability" &&
        saving("Download Expert Advisor", "mql5", "zip"),
    ),
  );
}

function rowWords({ time, usable_from, row }) {
  if (usable_from)
    return (
      `For the bar of ${barTime(time)}. It is usable from ${barTime(usable_from)}, when ` +
      "that bar closes."
    );
  return time ? `For the row of ${barTime(time)}.` : `For row ${row}, counted from 0.`;
}

function tradeFigures({ stop, target, exit_after, keep_buy, keep_sell }) {
  const kept = (keeps) => (typeof keeps === "boolean" ? (keeps ? "Take it" : "Skip it") : null);
  return [
    ["Stop", stop && significant(stop, 6)],
    ["Target", target && significant(target, 6)],
    ["Leave after", exit_after && counted(exit_after, "bar")],
    ["A long now", kept(keep_buy)],
    ["A short now", kept(keep_sell)],
  ];
}

/** An explanation gives a rule's conditions, and the list of rules has its words. */
async function decidingRules(model, deciding) {
  const { rules } = await get(`/models/${refOf(model)}/rules`);
  const worded = deciding.map(({ side, conditions }) => [
    `The deciding ${side} rule`,
    rules.find((rule) => rule.side === side && isSame(rule.conditions, conditions))?.text,
  ]);
  return facts(worded, "wide");
}

async function latestAnswer(model, route, dataset) {
  const answer = await send("POST", `/${route}`, {
    model: refOf(model),
    dataset,
    latest: true,
    explain: true,
  });
  const { rules = [], cluster = answer.cluster } = answer.explanation ?? {};
  const clusterLink =
    cluster === undefined
      ? null
      : el("a", { href: `#/models/${refOf(model)}/clusters?cluster=${cluster}` }, cluster);
  const figures = answer.signal
    ? [
        ["Signal", model.trades ? null : sideName(answer.signal)],
        ["Buy probability", percent(answer.buy)],
        ["Sell probability", percent(answer.sell)],
        ...tradeFigures(answer),
      ]
    : [["Largest softmax", significant(Math.max(...answer.softmax), 3)]];
  const cautions = [
    !answer.signal && "Softmax is an input for a next model. It is not a confidence.",
    answer.signal && !answer.proven && "This version is not proven to make money.",
    answer.doubt && `The bars are in doubt, so there is no signal: ${spelt(answer.doubt)}.`,
    answer.in_sample && "The model trained on this row, so this answer is not a forecast.",
    answer.unfamiliar &&
      "This row is unlike nearly all the training rows, so trust the answer less.",
    !trainedOn(model).includes(dataset) && "The model was trained on another dataset.",
  ].filter(Boolean);
  return [
    facts([...figures, ["Nearest cluster", clusterLink]], "large"),
    muted(rowWords(answer)),
    rules.length > 0 && (await decidingRules(model, rules)),
    cautions.length > 0 && warnings(cautions),
  ];
}
