// Adds an exported model file as a name's next version.

import { mayReplaceActive } from "../model/versions.js";
import { dropZone, suggestName } from "../parts/files.js";
import { field, fields, form, nameInput, select } from "../parts/forms.js";
import { refOf } from "../parts/stored.js";
import { card, heading } from "../parts/widgets.js";

export function importPage() {
  const name = nameInput();
  const zone = dropZone("A .barlens file, as Export saves it", (file) =>
    suggestName(name, file.name.replace(/-\d+(?=\.barlens$)/, "")),
  );
  const activate = field(
    "Activate",
    select("activate", [
      [true, "At once"],
      [false, "Not yet"],
    ]),
  );
  const content = [
    zone,
    card(
      null,
      null,
      fields(field("Name", name, "A name that exists gets a new version."), activate),
    ),
    zone.progress,
  ];
  return [
    heading("Import a model"),
    form(content, "Import", (request) => importModel(zone, request)),
  ];
}

async function importModel(zone, { name, activate }) {
  const file = await zone.read();
  if (activate && !(await mayReplaceActive(name))) return;
  const model = await zone.send("POST", `/models/${name}/import?activate=${activate}`, file);
  return { address: `#/models/${refOf(model)}` };
}
