// The lists of datasets, models and watches, and the jobs under way.

import { get } from "./api.js";
import { el } from "./parts/dom.js";
import { contents, jobTitle, KINDS } from "./parts/stored.js";
import { badge, muted } from "./parts/widgets.js";
import { counted, percent } from "./parts/words.js";
import { currentRoute } from "./routes.js";

const LISTS = ["/datasets", "/models", "/watches", "/jobs?under_way=true&limit=1000"];
const [JOBS_PAUSE_MS, ALARMS_PAUSE_MS] = [2000, 15_000];
const sidebar = document.querySelector("#sidebar");
let timer;
let newestRefresh = 0;

export async function refreshSidebar() {
  // While a dialog is open, nothing behind it may change or ask for a key.
  if (document.querySelector("dialog")) return pollAfter(JOBS_PAUSE_MS);
  const refresh = ++newestRefresh;
  const lists = await Promise.all(LISTS.map(get)).catch(() => null);
  // The page reports a failure, and old lists are more use than none.
  if (!lists || refresh !== newestRefresh) return;
  const [datasets, models, watches, underWay] = lists;
  const state = ({ alarms }) => alarms.length > 0 && badge(counted(alarms.length, "alarm"), "bad");
  show(
    group(
      "Datasets",
      ["Upload", "#/upload"],
      datasets.map((each) => entry("datasets", each.name, each.name, contents(each))),
    ),
    group(
      "Models",
      ["Train", "#/train"],
      models.map(({ name, kind }) => entry("models", name, name, KINDS[kind].name)),
    ),
    group(
      "Watches",
      ["Watch", "#/watch"],
      watches.map((watch) => entry("watches", watch.name, watch.name, state(watch))),
    ),
    group(
      "Jobs under way",
      ["All", "#/jobs"],
      underWay.map((job) => entry("jobs", job.id, jobTitle(job), percent(job.progress, 0))),
    ),
  );
  if (underWay.length) pollAfter(JOBS_PAUSE_MS);
  else if (watches.length) pollAfter(ALARMS_PAUSE_MS);
}

/** A group that has not changed stays, so that a click on it is not lost. */
function show(...groups) {
  const focused = sidebar.querySelector(":focus")?.hash;
  groups.forEach((group, place) => {
    const old = sidebar.children[place];
    if (old?.isEqualNode(group)) return;
    const scrolled = old?.lastChild.scrollTop ?? 0;
    if (old) old.replaceWith(group);
    else sidebar.append(group);
    keepCurrentInView(group.lastChild, scrolled);
  });
  [...sidebar.querySelectorAll("a")]
    .find((link) => link.hash === focused)
    ?.focus({ preventScroll: true });
}

/** Not scrollIntoView, which would move the page as well. */
function keepCurrentInView(list, scrolled) {
  const { offsetTop: top = scrolled, offsetHeight = 0 } =
    list.querySelector("[aria-current]") ?? {};
  list.scrollTop = Math.max(Math.min(scrolled, top), top + offsetHeight - list.clientHeight);
}

function pollAfter(pauseMs) {
  clearTimeout(timer);
  timer = setTimeout(refreshSidebar, pauseMs);
}

function group(title, [action, href], entries) {
  const list = entries.length ? el("ul", {}, entries) : muted("None");
  const name = entries.length > 1 ? `${title} · ${entries.length}` : title;
  return el("section", {}, el("header", {}, el("h2", {}, name), el("a", { href }, action)), list);
}

function entry(page, name, text, detail) {
  const route = currentRoute();
  const isShown = route.page === page && route.name?.split("@")[0] === name;
  const attributes = { href: `#/${page}/${name}`, title: text, "aria-current": isShown && "page" };
  return el("li", {}, el("a", attributes, el("span", {}, text), el("small", {}, detail)));
}
