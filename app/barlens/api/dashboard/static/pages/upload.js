// Sends a file as a dataset, with the options that settle an ambiguous one.

import { get, send } from "../api.js";
import { confirmed } from "../parts/dialogs.js";
import { el, fill } from "../parts/dom.js";
import { chosenFile, dropZone, suggestName } from "../parts/files.js";
import { field, fields, form, nameInput, reveal, section, select } from "../parts/forms.js";
import { loadSchema, schemaField } from "../parts/schema.js";
import { card, errorNotice, heading, muted } from "../parts/widgets.js";
import { lossOfRows } from "../parts/words.js";
import { go } from "../routes.js";

export const FORMATS = "CSV, JSON, Parquet or Feather, plain or zipped";

export async function uploadPage({ query }) {
  const [schema, datasets] = await Promise.all([loadSchema(), get("/datasets")]);
  const options = schema.paths["/datasets/{name}"].put.parameters.filter(
    ({ name }) => name !== "name" && name !== "symbol",
  );
  const reading = fields(options.map((option) => schemaField(option.name, option.schema)));
  const name = nameInput(query.get("name"));
  const [ifTaken, refusal] = [el("div"), el("div", { hidden: true })];
  const offerAdding = () => {
    const choices = [
      [false, "Replace its rows"],
      [true, "Add to its rows"],
    ];
    const isTaken = datasets.some((dataset) => dataset.name === name.value);
    fill(
      ifTaken,
      isTaken &&
        field(
          "This name exists",
          select("adds", choices, query.has("add")),
          "Added bars merge by time, and the file's values win.",
        ),
    );
  };
  name.oninput = offerAdding;
  const zone = dropZone(FORMATS, (file) => {
    suggestName(name, file.name);
    offerAdding();
  });
  offerAdding();

  const symbol = field(
    "Symbol (optional)",
    el("input", { name: "symbol", maxlength: 64 }),
    "Models then refuse another symbol's data.",
  );
  const content = [
    zone,
    card(null, null, fields(field("Name", name), symbol, ifTaken)),
    section(
      "Reading options",
      muted("None is needed unless the reader asks for it."),
      refusal,
      reading,
    ),
  ];
  async function submit(request) {
    refusal.hidden = true;
    try {
      await upload(chosenFile(zone), request);
    } catch (error) {
      const option = optionThatSettles(error, reading);
      if (!option) throw error;
      fill(refusal, errorNotice(error)).hidden = false;
      reveal(option);
      option.focus();
    }
  }
  return [
    heading(
      "Upload data",
      "Bars as your platform exports them, or a table of your own features and labels.",
    ),
    form(content, "Upload", submit),
  ];
}

async function upload(file, { name, adds, ...options }) {
  const query = new URLSearchParams(options);
  if (adds) {
    await send("POST", `/datasets/${name}/rows?${query}`, file);
  } else {
    const stored = (await get("/datasets")).find((dataset) => dataset.name === name);
    if (stored && !(await confirmed(`Replace ${name}?`, lossOfRows(stored.rows), "Replace")))
      return;
    await send("PUT", `/datasets/${name}?${query}`, file);
  }
  go(`#/datasets/${name}`);
}

/** A refusal names the option that settles it, as in "Pass date_order=dmy". */
function optionThatSettles({ message }, reading) {
  const named = [...message.matchAll(/(\w+)=/g)];
  return named.map(([, name]) => reading.querySelector(`[name="${name}"]`)).find(Boolean);
}
