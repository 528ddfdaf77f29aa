// The pieces that pages are built from.

import { enterKey } from "../api.js";
import { showAgain } from "../routes.js";
import { el, fill } from "./dom.js";
import { inPageWords } from "./terms.js";
import { isPresent, isSame } from "./values.js";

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

const SIDE_NAMES = { buy: "▲ Buy", sell: "▼ Sell", none: "No signal" };
export const sideName = (side) => el("span", { class: `side ${side}` }, SIDE_NAMES[side]);

/** A line may break between the dates, but not inside one. */
export function period(from, to) {
  const day = (time) => el("span", { class: "whole" }, time.slice(0, 10));
  return from ? [day(from), " to ", day(to)] : null;
}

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
  const known = pairs.filter(([, value]) => isPresent(value));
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

export const bullets = (items) =>
  el(
    "ul",
    {},
    items.map((item) => el("li", {}, item)),
  );

export const warnings = (texts, title = "Warnings") =>
  texts.length > 0 &&
  el("div", { class: "notice warning" }, el("strong", {}, title), bullets(texts.map(inPageWords)));

export const notice = (tone, ...text) => el("p", { class: `notice ${tone}`, role: "status" }, text);

const KEY_NEEDED = {
  unauthorized: "This service needs a key.",
  read_only_key: "You are using the read key, which can look and predict but changes nothing.",
};

/** For the end of something slow, whose page the user has left. */
export function announce(...content) {
  const close = el("button", { type: "button" }, "Dismiss");
  const note = el("div", { class: "card" }, content, close);
  note.onclick = ({ target }) => target.closest("a, button") && note.remove();
  document.querySelector("#news").append(note);
}

export function errorNotice({ message, code }) {
  const alert = el("div", { class: "notice error", role: "alert" });
  if (!Object.hasOwn(KEY_NEEDED, code)) return fill(alert, el("p", {}, inPageWords(message)));
  async function onclick() {
    if (!(await enterKey(false))) return;
    // Building the page again would empty its form.
    if (alert.matches(".attempt, form *")) alert.remove();
    else showAgain();
  }
  const button = el("button", { type: "button", onclick }, "Enter the API key");
  return fill(alert, el("p", {}, KEY_NEEDED[code]), button);
}

/** Runs `work` once at a time, and not on a page being left. Its error goes after `place`. */
export async function attempt(button, place, work) {
  if (button.closest("[aria-busy=true]")) return;
  document.querySelector(".notice.attempt")?.remove();
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    const alert = errorNotice(error);
    alert.classList.add("attempt");
    if (!place.isConnected) return announce(el("p", {}, `${button.textContent} failed.`), alert);
    place.after(alert);
    alert.scrollIntoView({ block: "nearest" });
  } finally {
    button.ariaBusy = "false";
  }
}

export function action(text, work, tone = "") {
  const button = el("button", { type: "button", class: tone }, text);
  button.onclick = () =>
    attempt(button, button.closest(".heading, .scrolls") ?? button.closest(".row") ?? button, work);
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

/** A part that follows what `load` gives, until the page is left. `look()` skips a pause. */
export async function livePanel(load, build, signal, pauseMs = 2000) {
  const element = panel(build);
  let shown = await load();
  let timer;
  function lookLater() {
    clearTimeout(timer);
    timer = setTimeout(element.look, pauseMs);
  }
  element.look = async () => {
    if (signal.aborted) return;
    try {
      const now = document.hidden || document.querySelector("dialog") ? shown : await load();
      if (!isSame(now, shown)) await element.show((shown = now));
    } catch (error) {
      shown = null;
      fill(element, errorNotice(error));
      if (error.status < 429) return;
    }
    lookLater();
  };
  lookLater();
  return element.show(shown);
}
