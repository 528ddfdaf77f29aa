// Sends a file as a dataset, with the options that settle an ambiguous one.

import { get, send } from "../api.js";
import { confirmed } from "../parts/dialogs.js";
import { el, fill } from "../parts/dom.js";
import { chosenFile, dropZone, suggestName } from "../parts/files.js";
import { field, fields, form, nameInput, reveal, section, select } from "../parts/forms.js";
import { loadSchema, schemaField } from "../parts/schema.js";
import { card, heading, muted } from "../parts/widgets.js";
import { counted } from "../parts/words.js";
import { go } from "../routes.js";

export const FORMATS = "CSV, JSON, Parquet or Feather, plain or zipped";

export async function uploadPage({ query }) {
  const [schema, datasets] = await Promise.all([loadSchema(), get("/datasets")]);
  const options = schema.paths["/datasets/{name}"].put.parameters.filter(
    ({ name }) => name !== "name" && name !== "symbol",
  );
  const reading = fields(options.map((option) => schemaField(option.name, option.schema)));
  const name = nameInput(query.get("name"));
  const ifTaken = el("div");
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
    section("Reading options", muted("None is needed unless the reader asks for it."), reading),
  ];
  const submit = (request) =>
    upload(chosenFile(zone), request).catch((error) => {
      pointAtOption(reading, error.message);
      throw error;
    });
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
    const consequence = `Its ${counted(stored?.rows, "row")} will be lost. Models trained on it stay as they are.`;
    if (stored && !(await confirmed(`Replace ${name}?`, consequence, "Replace"))) return;
    await send("PUT", `/datasets/${name}?${query}`, file);
  }
  go(`#/datasets/${name}`);
}

/** A refusal names the option that settles it, as in "Pass date_order=dmy". */
function pointAtOption(reading, refusal) {
  const controls = [...reading.querySelectorAll("[name]")];
  for (const control of controls) control.ariaInvalid = null;
  const named = [...refusal.matchAll(/(\w+)=/g)].map(([, name]) =>
    controls.find((control) => control.name === name),
  );
  const control = named.find(Boolean);
  if (!control) return;
  reveal(control);
  control.ariaInvalid = "true";
  control.focus();
}
