// Shows the page that the address names. All state is in the address, so links survive a reload.

import { forgetKey, hasKey } from "./api.js";
import { datasetPage } from "./pages/dataset.js";
import { homePage } from "./pages/home.js";
import { importPage } from "./pages/import.js";
import { jobPage, jobsPage } from "./pages/job.js";
import { modelPage } from "./pages/model.js";
import { scorePage } from "./pages/score.js";
import { searchPage, trainPage, walkForwardPage } from "./pages/train.js";
import { uploadPage } from "./pages/upload.js";
import { watchFormPage } from "./pages/watch-form.js";
import { watchPage } from "./pages/watch.js";
import { el, fill } from "./parts/dom.js";
import { acceptDrops } from "./parts/files.js";
import { errorNotice, heading, linkButton } from "./parts/widgets.js";
import { currentRoute } from "./routes.js";
import { refreshSidebar } from "./sidebar.js";

/** An address without a name shows the list. */
const listOr = (list, one) => (route) => (route.name ? one : list)(route);

const PAGES = new Map([
  ["", homePage],
  ["upload", uploadPage],
  ["datasets", listOr(homePage, datasetPage)],
  ["train", trainPage],
  ["walk-forward", walkForwardPage],
  ["search", searchPage],
  ["score", scorePage],
  ["watch", watchFormPage],
  ["watches", listOr(homePage, watchPage)],
  ["import", importPage],
  ["models", listOr(homePage, modelPage)],
  ["jobs", listOr(jobsPage, jobPage)],
]);

const main = document.querySelector("main");
const menu = document.querySelector("#menu");
const forget = document.querySelector("#forget-key");
let visit = new AbortController();

async function build(signal) {
  try {
    const route = currentRoute();
    if (!PAGES.has(route.page)) throw new Error("The dashboard has no page at this address.");
    return await PAGES.get(route.page)({ ...route, signal });
  } catch (error) {
    return [
      heading("This page cannot be shown"),
      errorNotice(error),
      el("p", {}, linkButton("Back to the start", "#/")),
    ];
  }
}

async function show(event) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const wasOnTab = document.activeElement.closest(".tabs");
  menu.ariaExpanded = "false";
  main.ariaBusy = "true";
  refreshSidebar();
  const [title, ...content] = await build(signal);
  if (signal.aborted) return;
  fill(main, title, event?.detail, content).ariaBusy = "false";
  forget.hidden = !hasKey();
  document.title = `${main.querySelector("h1").textContent} · barlens`;
  if (!event) return;
  const tab = wasOnTab && main.querySelector(".tabs [aria-current]");
  (tab || main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** A double click is one action, even if its second half lands on a dialog or on the next page. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button:not([data-repeats]), .button")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreSecondClick, true);
menu.onclick = () => (menu.ariaExpanded = String(menu.ariaExpanded !== "true"));
forget.onclick = () => {
  forgetKey();
  location.reload();
};
document.querySelector("#skip").onclick = () => main.focus();
addEventListener("hashchange", show);
addEventListener("focus", () => document.querySelector("#sidebar a") && refreshSidebar());
acceptDrops();
show();
