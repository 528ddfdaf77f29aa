// A model's version, with a tab for each thing that it can show.

import { download, get } from "../api.js";
import { clustersTab } from "../model/clusters.js";
import { forecastTab } from "../model/forecast.js";
import { rulesTab } from "../model/rules.js";
import { trainingTab } from "../model/training.js";
import { useTab } from "../model/use.js";
import { activate, versionsTab } from "../model/versions.js";
import { weightsTab } from "../model/weights.js";
import { el } from "../parts/dom.js";
import { KINDS, labelWords, refOf, trainedOn } from "../parts/stored.js";
import { action, badge, heading, linkButton, panel } from "../parts/widgets.js";
import { capitalised } from "../parts/words.js";

function tabsOf({ serves, kind }) {
  const tabs = [
    serves.includes("probability") && ["forecast", forecastTab],
    kind === "fptree" && ["rules", rulesTab],
    serves.includes("softmax") && ["clusters", clustersTab],
    serves.includes("weights") && ["weights", weightsTab],
    ["training", trainingTab],
    ["versions", versionsTab],
    ["use", useTab],
  ];
  return new Map(tabs.filter(Boolean));
}

async function findModel(ref) {
  if (ref.includes("@")) return get(`/models/${ref}`);
  // A bare name may have no active version.
  const versions = await get(`/models/${ref}/versions`);
  return versions.find(({ active }) => active) ?? versions.at(-1);
}

export async function modelPage({ name: ref, tab, query }) {
  const model = await findModel(ref);
  const tabs = tabsOf(model);
  const first = !model.is_judged && tabs.has("clusters") ? "clusters" : [...tabs.keys()][0];
  const shown = tabs.has(tab) ? tab : first;
  const links = [...tabs.keys()].map((each) =>
    el(
      "a",
      { href: `#/models/${ref}/${each}`, "aria-current": each === shown && "page" },
      capitalised(each),
    ),
  );
  const about = [
    KINDS[model.kind].name,
    `version ${model.version}`,
    trainedOn(model).length && `trained on ${trainedOn(model).join(", ")}`,
    model.data.symbol,
    `labels: ${labelWords(model)}`,
  ];
  const actions = [
    action("Export", () =>
      download(`/models/${refOf(model)}/export`, `${model.name}-${model.version}.barlens`),
    ),
    model.serves.includes("probability") && linkButton("Score", `#/score?model=${refOf(model)}`),
    linkButton("Train again", `#/train?model=${refOf(model)}`),
    !model.active && action("Activate", () => activate(model), "primary"),
  ];
  return [
    heading(
      model.name,
      [
        model.active ? badge("Active", "good") : badge("Not active"),
        " ",
        about.filter(Boolean).join(" · "),
      ],
      actions,
    ),
    el("nav", { class: "tabs", "aria-label": "Views of the model" }, links),
    await panel(tabs.get(shown)).show(model, query),
  ];
}
