// Choosing a file, by a dialog or by dropping it anywhere on the page.

import { go } from "../routes.js";
import { el, fill } from "./dom.js";
import { count } from "./words.js";

let waitingFile = null;

/** Carries a file over to the page that asks what to do with it. */
export function offerFile(file) {
  waitingFile = file;
  go(file.name.endsWith(".barlens") ? "#/import" : "#/upload");
}

export function acceptDrops() {
  addEventListener(
    "dragover",
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
  addEventListener("drop", (event) => {
    const [file] = event.dataTransfer.files;
    if (!file) return;
    event.preventDefault();
    const zone = document.querySelector(".drop");
    if (zone) zone.take(file);
    else offerFile(file);
  });
}

/** The chosen file is its `file`. */
export function dropZone(hint, onFile) {
  const input = el("input", {
    type: "file",
    onchange: () => input.files[0] && zone.take(input.files[0]),
  });
  const title = el("strong", {}, "Drop a file here, or choose one");
  const detail = el("small", {}, hint);
  const zone = el("label", { class: "drop" }, input, title, detail);
  zone.take = (file) => {
    zone.file = file;
    // Otherwise choosing the same file again, once corrected, would change nothing.
    input.value = "";
    fill(title, file.name);
    fill(detail, `${count(Math.ceil(file.size / 1000))} kB. Drop or choose another to change it.`);
    onFile(file);
  };
  if (waitingFile) zone.take(waitingFile);
  waitingFile = null;
  return zone;
}

export function chosenFile(zone) {
  if (!zone.file) throw new Error("Choose a file first.");
  return zone.file;
}

/** Fills a name in from the file's, unless the user has chosen one. */
export function suggestName(input, fileName) {
  if (input.value && input.value !== input.dataset.suggested) return;
  const stem = fileName.replace(/(\.[a-z]{2,7}){1,2}$/i, "").replace(/[^\w.-]+/g, "-");
  input.value = input.dataset.suggested = stem.replace(/^[_.-]+|-+$/g, "").slice(0, 100) || "data";
}
