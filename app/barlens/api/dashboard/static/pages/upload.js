// Sends a file as a dataset, with the options that settle an ambiguous one.

import { get } from "../api.js";
import { confirmed } from "../parts/dialogs.js";
import { el, fill } from "../parts/dom.js";
import { dropZone, suggestName } from "../parts/files.js";
import { field, fields, form, nameInput, reveal, section, select } from "../parts/forms.js";
import { loadSchema, queryFields } from "../parts/schema.js";
import { lossOfRows } from "../parts/stored.js";
import { fieldName, spelt } from "../parts/terms.js";
import { card, errorNotice, heading, muted, notice, warnings } from "../parts/widgets.js";
import { counted } from "../parts/words.js";

export const FORMATS = "CSV, Excel, JSON, Parquet or Feather, plain or zipped";

export async function uploadPage({ query }) {
  const [datasets] = await Promise.all([get("/datasets"), loadSchema()]);
  const isOption = (name) => name !== "name" && name !== "symbol";
  const options = queryFields("put", "/datasets/{name}", isOption, spelt);
  const name = nameInput(query.get("name"));
  const target = targetFields(name, datasets, query.has("add"));
  const zone = dropZone(FORMATS, (file) => {
    suggestName(name, file.name);
    target.update();
  });
  const refusal = el("div", { hidden: true });
  const about = muted("None is needed unless the reader asks for it.");
  const reading = section("Reading options", about, refusal, fields(options));

  async function submit(request) {
    refusal.hidden = true;
    try {
      return await upload(zone, request);
    } catch (error) {
      const option = reading.isConnected && optionThatSettles(error, reading);
      if (!option) throw error;
      fill(refusal, errorNotice(error)).hidden = false;
      reveal(option);
      option.focus();
    }
  }
  return [
    heading(
      "Upload data",
      "Bars as your platform exports them, a strategy's trades, or a table of your own features.",
    ),
    form([zone, card(null, null, target), reading, zone.progress], "Upload", submit),
  ];
}

/** The name, and what depends on whether it is taken. Each control is made once, to keep its value. */
function targetFields(name, datasets, isAdding) {
  const choices = [
    [false, "Replace its rows"],
    [true, "Add to its rows"],
  ];
  const adds = select("adds", choices, isAdding, update);
  const yesOrNo = [
    [undefined, "No"],
    [true, "Yes"],
  ];
  const symbol = el("input", { name: "symbol", maxlength: 64 });
  const kept = el("input", { name: "symbol", readonly: true });
  const [ifNew, ifTagged, ifTaken, ifAdding] = [
    field(
      "Symbol (optional)",
      symbol,
      "Picks one from a file of several. Models then refuse another symbol's data.",
    ),
    field("Symbol", kept, "It stays with this name. Give another market another name."),
    field("This name exists", adds, "Added bars merge by time, and the file's values win."),
    field(
      fieldName("overwrite"),
      select("overwrite", yesOrNo),
      "Takes bars that move the stored ones to another level.",
    ),
  ];
  const [element, dependent] = [fields(field("Name", name)), el("div", { class: "contents" })];

  function update() {
    const stored = datasets.find((dataset) => dataset.name === name.value);
    kept.value = stored?.symbol ?? "";
    const wasChoosing = document.activeElement === adds;
    const isAdded = stored && adds.value === "true";
    fill(dependent, stored?.symbol ? ifTagged : ifNew, stored && ifTaken, isAdded && ifAdding);
    if (wasChoosing) adds.focus();
  }
  name.oninput = element.update = update;
  element.append(dependent);
  update();
  return element;
}

async function upload(zone, { name, adds, ...options }) {
  const file = await zone.read();
  const stored = (await get("/datasets")).find((dataset) => dataset.name === name);
  const [path, query] = [`/datasets/${name}`, new URLSearchParams(options)];
  if (!adds) {
    if (stored && !(await mayReplace(stored))) return;
    await zone.send("PUT", `${path}?${query}`, file);
    return { address: `#${path}` };
  }
  const now = await zone.send("POST", `${path}/rows?skip_copies=true&${query}`, file);
  const added = `Added ${counted(now.rows - (stored?.rows ?? 0), "new row")} to ${name}.`;
  const news = [notice("good", added), warnings(now.warnings)];
  return { address: `#${path}`, news };
}

function mayReplace({ name, rows, symbol }) {
  const tag = symbol ? ` Its symbol stays ${symbol}, so the file must be of that market.` : "";
  return confirmed(`Replace ${name}?`, lossOfRows(rows) + tag, "Replace");
}

/** A refusal names the option that settles it, as in "Pass date_order=dmy". */
function optionThatSettles({ message }, reading) {
  const named = [...message.matchAll(/(\w+)=/g)];
  return named.map(([, name]) => reading.querySelector(`[name="${name}"]`)).find(Boolean);
}
