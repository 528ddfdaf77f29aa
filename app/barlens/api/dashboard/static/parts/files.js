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

/** Its `read` gives the chosen file, and `send` uploads that and shows how far in `progress`. */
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
  zone.read = () => contentOf(chosen);
  zone.send = (method, path, file) => sendWithProgress(method, path, file, zone.progress);
  if (waitingFile) zone.take(waitingFile);
  waitingFile = null;
  return zone;
}

/**
 * The file as it is now. If it has been saved again since it was chosen, Chromium will not read it,
 * and Firefox would send it under its old length.
 */
async function contentOf(file) {
  if (!file) throw new Error("Choose a file first.");
  const content = await new Response(file.stream()).blob().catch(() => {
    throw new Error(`${file.name} has changed or moved since you chose it. Choose it again.`);
  });
  return new File([content], file.name);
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
