// Choosing a file, by a dialog or by dropping it anywhere on the page.

import { sendFile } from "../api.js";
import { go } from "../routes.js";
import { el, fill } from "./dom.js";
import { count, percent } from "./words.js";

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

/** Its `send` uploads the chosen file, and shows how far it has come in its `progress`. */
export function dropZone(hint, onFile) {
  const input = el("input", {
    type: "file",
    onchange: () => input.files[0] && zone.take(input.files[0]),
  });
  const title = el("strong", {}, "Drop a file here, or choose one");
  const detail = el("small", {}, hint);
  const zone = el("label", { class: "drop" }, input, title, detail);
  let chosen;
  zone.progress = el("div", { class: "stack" });
  zone.take = (file) => {
    chosen = file;
    // Otherwise choosing the same file again, once corrected, would change nothing.
    input.value = "";
    fill(title, file.name);
    fill(detail, `${count(Math.ceil(file.size / 1000))} kB. Drop or choose another to change it.`);
    onFile(file);
  };
  zone.check = () => requireReadable(chosen);
  zone.send = (method, path) => sendWithProgress(method, path, chosen, zone.progress);
  if (waitingFile) zone.take(waitingFile);
  waitingFile = null;
  return zone;
}

/** A browser will not read a file that has been saved again since it was chosen. */
async function requireReadable(file) {
  if (!file) throw new Error("Choose a file first.");
  const lastByte = file.slice(Math.max(0, file.size - 1));
  await lastByte.arrayBuffer().catch(() => {
    throw new Error(`${file.name} has changed or moved since you chose it. Choose it again.`);
  });
}

async function sendWithProgress(method, path, file, place) {
  const [bar, status] = [el("progress", { "aria-label": "Upload" }), el("p", { role: "status" })];
  const onProgress = (share) => {
    bar.value = share || 0;
    fill(status, share < 1 ? `Sending ${file.name}: ${percent(share, 0)}` : `Reading ${file.name}`);
  };
  const askBeforeClosing = (event) => event.preventDefault();
  onProgress(0);
  fill(place, status, bar);
  addEventListener("beforeunload", askBeforeClosing);
  try {
    return await sendFile(method, path, file, onProgress);
  } finally {
    fill(place);
    removeEventListener("beforeunload", askBeforeClosing);
  }
}

/** Fills a name in from the file's, unless the user has chosen one. */
export function suggestName(input, fileName) {
  if (input.value && input.value !== input.dataset.suggested) return;
  const stem = fileName.replace(/(\.[a-z]{2,7}){1,2}$/i, "").replace(/[^\w.-]+/g, "-");
  input.value = input.dataset.suggested = stem.replace(/^[_.-]+|-+$/g, "").slice(0, 100) || "data";
}
