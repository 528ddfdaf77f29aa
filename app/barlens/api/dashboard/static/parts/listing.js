// A long table, a page at a time, that sorts by its figures.

import { el, fill } from "./dom.js";
import { row, table } from "./widgets.js";
import { count } from "./words.js";

/**
 * A column is `{title, cell}`, and also sorts if it has a `key` of the items. `order` is the
 * first `{sort, order}`, and `onSort` hears of each later one. `show(items)` fills it from the first
 * page, and `refresh(items)` stays on the page that the user has turned to.
 */
export function listing(columns, { firstFigure = 1, length = 25, order = {}, onSort, none }) {
  const [list, position] = [el("div"), el("span", { role: "status", class: "muted" })];
  const [previous, next] = [
    ["Previous", -1],
    ["Next", 1],
  ].map(([text, step]) => el("button", { "data-repeats": true, onclick: () => turn(step) }, text));
  const element = el("div", { class: "stack listing" }, list, row(previous, next, position));
  let [items, page] = [[], 0];

  element.show = (found, number = 0) => {
    const sign = order.order === "ascending" ? 1 : -1;
    // An item without the figure comes last either way.
    const rank = (item) => sign * (item[order.sort] ?? sign * Number.MAX_VALUE);
    items = [...found].sort((first, second) => Math.sign(rank(first) - rank(second)));
    showPage(number * length < items.length ? number : 0);
    return element;
  };
  element.refresh = (found) => element.show(found, page);
  function turn(step) {
    showPage(page + step);
    // A button that has become disabled would drop the keyboard's place.
    if (previous.disabled || next.disabled) (next.disabled ? previous : next).focus();
  }
  function showPage(number) {
    page = number;
    const [start, stop] = [page * length, Math.min((page + 1) * length, items.length)];
    const rows = items.slice(start, stop).map((item) => columns.map(({ cell }) => cell(item)));
    const controls = () => [...list.querySelectorAll("a, button")];
    const focused = controls().indexOf(document.activeElement);
    fill(list, table(columns.map(header), rows, firstFigure));
    controls()[focused]?.focus({ preventScroll: true });
    const range = `${count(start + 1)}–${count(stop)} of ${count(items.length)}`;
    fill(position, items.length ? range : none);
    [previous.disabled, next.disabled] = [page === 0, stop === items.length];
    previous.hidden = next.hidden = items.length <= length;
  }
  function header({ title, key }, column) {
    if (!key) return title;
    const onclick = () => {
      const turns = order.sort === key && order.order === "descending";
      order = { sort: key, order: turns ? "ascending" : "descending" };
      onSort?.(order);
      element.show(items);
    };
    return el(
      "th",
      { class: column >= firstFigure && "figure", "aria-sort": order.sort === key && order.order },
      el("button", { "data-repeats": true, onclick }, title),
    );
  }
  return element;
}

/** A column that shows one figure of each item, and sorts by it. */
export const figure = (title, key, written) => ({ title, key, cell: (item) => written(item[key]) });
