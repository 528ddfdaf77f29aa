// The pieces that pages are built from.

import { enterKey } from "../api.js";
import { showAgain } from "../routes.js";
import { el, fill } from "./dom.js";

export const muted = (...text) => el("p", { class: "muted" }, text);
export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);
export const row = (...children) => el("div", { class: "row" }, children);
export const columns = (...parts) =>
  el(
    "div",
    { class: "columns" },
    parts.map((part) => (Array.isArray(part) ? el("div", { class: "stack" }, part) : part)),
  );
export const linkButton = (text, href, tone = "") =>
  el("a", { href, class: `button ${tone}` }, text);

const SIDES = { buy: "▲ Buy", sell: "▼ Sell", none: "No signal" };
export const sideName = (side) => el("span", { class: `side ${side}` }, SIDES[side]);

export function heading(title, about, ...actions) {
  const text = el("div", {}, el("h1", {}, title), about && muted(about));
  return el("header", { class: "heading" }, text, row(actions));
}

export function card(title, about, ...content) {
  return el(
    "section",
    { class: "card" },
    title && el("h2", {}, title),
    about && muted(about),
    content,
  );
}

/** Takes [name, value] pairs, and skips those without a value. */
export function facts(pairs, style = "") {
  const known = pairs.filter(([, value]) => value !== null && value !== undefined);
  const entries = known.map(([name, value]) =>
    el("div", {}, el("dt", {}, name), el("dd", {}, value)),
  );
  return el("dl", { class: `facts ${style}` }, entries);
}

/** Columns from `firstFigure` on are aligned as numbers. A header is text, or a <th> of its own. */
export function table(headers, rows, firstFigure = 1) {
  const style = (column) => ({ class: column >= firstFigure && "figure" });
  const head = headers.map((header, column) =>
    header instanceof Node ? header : el("th", style(column), header),
  );
  const cell = (content, column) =>
    el("td", { ...style(column), "data-header": head[column].textContent }, content);
  const body = rows.map((cells) => el("tr", {}, cells.map(cell)));
  return el(
    "div",
    { class: "scrolls" },
    el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, body)),
  );
}

/** A table too wide for a phone, where each of its rows becomes a block. */
export const records = (...parts) => el("div", { class: "records" }, table(...parts));

export function warnings(texts) {
  const list = el(
    "ul",
    {},
    texts.map((text) => el("li", {}, withCode(text))),
  );
  return (
    texts.length > 0 && el("div", { class: "notice warning" }, el("strong", {}, "Warnings"), list)
  );
}

/** The service marks a field's name with backticks. */
export const withCode = (text) =>
  text.split(/`([\w.[\]]+)`/).map((part, place) => (place % 2 ? el("code", {}, part) : part));

export function errorNotice({ message, code }) {
  const notice = el("div", { class: "notice error", role: "alert" });
  const keyButton = (then) =>
    el(
      "button",
      { type: "button", onclick: async () => (await enterKey(false)) && then() },
      "Enter the API key",
    );
  if (code === "unauthorized")
    return fill(notice, el("p", {}, "This service needs a key."), keyButton(showAgain));
  if (code === "read_only_key") {
    const text = "You are using the read key, which can look and predict but changes nothing.";
    return fill(
      notice,
      el("p", {}, text),
      keyButton(() => notice.remove()),
    );
  }
  return fill(notice, el("p", {}, withCode(message)), code && el("small", {}, code));
}

/** Runs `work` once at a time for this button, and puts its error after `place`. */
export async function attempt(button, place, work) {
  if (button.ariaBusy === "true") return;
  document.querySelector(".notice.attempt")?.remove();
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    const notice = errorNotice(error);
    notice.classList.add("attempt");
    place.after(notice);
    notice.scrollIntoView({ block: "nearest" });
  } finally {
    button.ariaBusy = "false";
  }
}

export function action(text, work, tone = "") {
  const button = el("button", { type: "button", class: tone }, text);
  button.onclick = () =>
    attempt(button, button.closest(".heading, .scrolls, .row") ?? button, work);
  return button;
}

/** A part that is built anew by `show(...)`. It holds its own errors, and drops a late answer. */
export function panel(build) {
  const element = el("div", { class: "stack" });
  let newest = 0;
  element.show = async (...choices) => {
    const turn = ++newest;
    const content = await (async () => build(...choices))().catch(errorNotice);
    if (turn === newest) fill(element, content);
    return element;
  };
  return element;
}
