// The lists of datasets, models and watches, and the jobs under way.

import { get } from "./api.js";
import { el } from "./parts/dom.js";
import { counted, datasetKind, jobTitle, KINDS, percent } from "./parts/words.js";
import { currentRoute } from "./routes.js";

const LISTS = ["/datasets", "/models", "/watches", "/jobs?under_way=true&limit=1000"];
const POLL_MS = 2000;
const sidebar = document.querySelector("#sidebar");
let timer;
let newestRefresh = 0;

export async function refreshSidebar() {
  // While a dialog is open, nothing behind it may change or ask for a key.
  if (document.querySelector("dialog")) return pollLater();
  const refresh = ++newestRefresh;
  const lists = await Promise.all(LISTS.map(get)).catch(() => null);
  // The page reports a failure, and old lists are more use than none.
  if (!lists || refresh !== newestRefresh) return;
  const [datasets, models, watches, underWay] = lists;
  const state = ({ alarms }) => (alarms.length ? counted(alarms.length, "alarm") : "");
  show(
    group(
      "Datasets",
      ["Upload", "#/upload"],
      datasets.map((each) => entry("datasets", each.name, each.name, datasetKind(each))),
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
  if (underWay.length) pollLater();
}

/** A group that has not changed stays, so that a click on it is not lost. */
function show(...groups) {
  const focused = sidebar.querySelector(":focus")?.hash;
  groups.forEach((group, place) => {
    const old = sidebar.children[place];
    if (!old) sidebar.append(group);
    else if (!old.isEqualNode(group)) old.replaceWith(group);
  });
  [...sidebar.querySelectorAll("a")].find((link) => link.hash === focused)?.focus();
}

function pollLater() {
  clearTimeout(timer);
  timer = setTimeout(refreshSidebar, POLL_MS);
}

function group(title, [action, href], entries) {
  const list = entries.length ? el("ul", {}, entries) : el("p", { class: "muted" }, "None");
  return el("section", {}, el("header", {}, el("h2", {}, title), el("a", { href }, action)), list);
}

function entry(page, name, text, detail) {
  const route = currentRoute();
  const isShown = route.page === page && route.name?.split("@")[0] === name;
  const attributes = { href: `#/${page}/${name}`, title: text, "aria-current": isShown && "page" };
  return el("li", {}, el("a", attributes, el("span", {}, text), el("small", {}, detail)));
}
