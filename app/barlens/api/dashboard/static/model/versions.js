// A name's versions side by side, to activate or delete.

import { get, send } from "../api.js";
import { confirmed } from "../parts/dialogs.js";
import { el } from "../parts/dom.js";
import { refOf, trainedOn } from "../parts/stored.js";
import { action, badge, card, period, records, row, table } from "../parts/widgets.js";
import { count, counted, localTime, NO_VALUE } from "../parts/words.js";
import { judgedReport, SCORE_HEADERS, scoreCells } from "../report/verdict.js";
import { currentRoute, go } from "../routes.js";
import { periodFacts, settingsOf } from "./training.js";

const MOST_NAMES = 6;

export async function versionsTab({ name }) {
  const versions = (await get(`/models/${name}/versions`)).reverse();
  const rows = versions.map((version) => [
    [
      el("a", { href: `#/models/${refOf(version)}` }, `Version ${version.version}`),
      el("small", {}, localTime(version.created_at)),
    ],
    version.active
      ? badge("Active", "good")
      : row(
          action("Activate", () => activate(version)),
          action("Delete", () => remove(version), "danger"),
        ),
    judgedReport(version)
      ? [
          counted(version.report.rows, "row"),
          el("small", {}, period(version.report.from, version.report.to)),
        ]
      : NO_VALUE,
    ...scoreCells(judgedReport(version)),
  ]);
  const about =
    "Scores compare fairly only where the labels and the scored period are the same. " +
    "Picking the best of many tries flatters its score.";
  return [
    card(
      "Versions",
      about,
      records(["Version", "State", "Scored on", ...SCORE_HEADERS], rows, 4),
      row(action("Delete the model", () => removeAll(name, versions.length), "danger")),
    ),
    versions.length > 1 && differencesCard(versions),
  ];
}

/** How many, and those that some other version lacks. */
function featureSummary({ features }, others) {
  const own = features.filter((name) => others.some((names) => !names.has(name)));
  const more = own.length > MOST_NAMES ? ` and ${count(own.length - MOST_NAMES)} more` : "";
  const named = own.length ? `, with ${own.slice(0, MOST_NAMES).join(", ")}${more}` : "";
  return count(features.length) + named;
}

function differencesCard(versions) {
  const features = versions.map((version) => new Set(version.features));
  const settings = versions.map((version) => {
    const data = [
      ["Dataset", trainedOn(version).join(", ") || null],
      ["Symbol", version.data.symbol],
      ["The data's checksum", version.data.sha256.slice(0, 8)],
      ...periodFacts(version),
      ["Rows", count(version.training.rows)],
      ["Features", featureSummary(version, features)],
    ];
    return new Map([...data, ...settingsOf(version)]);
  });
  const names = new Set(settings.flatMap((each) => [...each.keys()]));
  const rows = [...names]
    .map((name) => [name, ...settings.map((each) => each.get(name) ?? NO_VALUE)])
    .filter(([, ...values]) => new Set(values).size > 1);
  if (!rows.length)
    return card(
      "What differs",
      "Nothing: these versions have the same data, features and settings.",
    );
  return card(
    "What differs",
    "Another checksum means that the data held other rows or values.",
    table(["Setting", ...versions.map(({ version }) => `Version ${version}`)], rows, Infinity),
  );
}

/** For a new version that is to be activated: clients may be trading on the present one. */
export async function mayReplaceActive(name) {
  const serving = (await get("/models")).find((model) => model.name === name && model.active);
  if (!serving) return true;
  const consequence =
    `Once the new version is active, clients that ask for ${name} get its answers. ` +
    `Version ${serving.version} is kept.`;
  return confirmed(`Replace the active version of ${name}?`, consequence, "Replace", "primary");
}

export async function activate({ name, version }) {
  const consequence = `Clients that ask for ${name} get this version's answers from now on.`;
  if (!(await confirmed(`Activate version ${version}?`, consequence, "Activate", "primary")))
    return;
  await send("POST", `/models/${name}/activate`, { version });
  // By its bare name, so that the other tabs now show the active version.
  go(`#/models/${name}/${currentRoute().tab ?? ""}`);
}

async function remove(model) {
  const consequence = `Clients that ask for ${refOf(model)} will get an error. This cannot be undone.`;
  if (!(await confirmed(`Delete version ${model.version}?`, consequence, "Delete"))) return;
  await send("DELETE", `/models/${refOf(model)}`);
  const remains = (await get("/models")).some(({ name }) => name === model.name);
  go(remains ? `#/models/${model.name}/versions` : "#/");
}

async function removeAll(name, versions) {
  const consequence =
    `Its ${counted(versions, "version")} will be lost, ` +
    "and clients that ask for it will get an error.";
  if (!(await confirmed(`Delete ${name}?`, consequence, "Delete"))) return;
  await send("DELETE", `/models/${name}`);
  go("#/");
}
