// Adds an exported model file as a name's next version.

import { send } from "../api.js";
import { mayReplaceActive } from "../model/versions.js";
import { chosenFile, dropZone, suggestName } from "../parts/files.js";
import { field, fields, form, nameInput, select } from "../parts/forms.js";
import { card, heading } from "../parts/widgets.js";
import { go, refOf } from "../routes.js";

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
  ];
  return [
    heading("Import a model"),
    form(content, "Import", (request) => importModel(chosenFile(zone), request)),
  ];
}

async function importModel(file, { name, activate }) {
  if (activate && !(await mayReplaceActive(name))) return;
  go(`#/models/${refOf(await send("POST", `/models/${name}/import?activate=${activate}`, file))}`);
}
