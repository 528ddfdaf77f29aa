// Questions that must be answered before anything else happens.

import { el } from "./dom.js";

/** Resolves to whether the user agreed. Escape is a no. */
function ask(title, content, agreement, tone) {
  const buttons = el(
    "div",
    { class: "row" },
    el("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
    el("button", { value: "yes", class: tone }, agreement),
  );
  const form = el(
    "form",
    { method: "dialog", class: "stack" },
    el("h2", {}, title),
    content,
    buttons,
  );
  const dialog = document.body.appendChild(el("dialog", { "aria-label": title }, form));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

export const confirmed = (title, consequence, agreement, tone = "danger solid") =>
  ask(title, el("p", {}, consequence), agreement, tone);

export async function askForKey(wasRefused) {
  const input = el("input", { type: "password", required: true, autocomplete: "off" });
  const content = [
    wasRefused &&
      el("p", { class: "notice error", role: "alert" }, "The service refused that key."),
    el(
      "p",
      {},
      "The API key allows everything, and the read key allows looking and predicting. This " +
        "tab keeps the key until you close it.",
    ),
    el("label", { class: "field" }, "Key", input),
  ];
  return (await ask("Enter a key", content, "Continue", "primary")) ? input.value.trim() : null;
}
