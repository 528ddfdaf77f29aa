// Jobs: the list, and one job from its progress to its result.

import { download, get, send } from "../api.js";
import { el, fill } from "../parts/dom.js";
import { field, select } from "../parts/forms.js";
import { listing } from "../parts/listing.js";
import { datasetsOf, isUnderWay, JOBS, jobTitle } from "../parts/stored.js";
import {
  action,
  badge,
  card,
  errorNotice,
  heading,
  linkButton,
  livePanel,
  muted,
  notice,
  row,
} from "../parts/widgets.js";
import { bps, capitalised, counted, localTime, percent } from "../parts/words.js";
import { filterCard, foldsCard, scoreCards } from "../report/scores.js";
import { searchCards, trialWords } from "../report/search.js";
import { tradeCards } from "../report/trades.js";
import { verdictCard } from "../report/verdict.js";
import { remember, showAgain } from "../routes.js";
import { refreshSidebar } from "../sidebar.js";

const TONES = { succeeded: "good", failed: "bad" };
const FORMS = {
  training: "train",
  walk_forward: "walk-forward",
  evaluation: "score",
  search: "search",
};
const STAGES = {
  frel: "ranking the features",
  kmeans: "clustering",
  network: "training the network",
  rules: "finding rules",
  score: "scoring",
};
const RETRY_MS = 3000;

export const stateBadge = ({ state }) => badge(capitalised(state), TONES[state]);

export async function jobsPage({ query, signal }) {
  let kind = query.get("kind") ?? "";
  async function load() {
    const newest = `/jobs?results=false&limit=1000${kind && `&kind=${kind}`}`;
    const jobs = (await Promise.all([`${newest}&under_way=true`, newest].map(get))).flat();
    // Progress is not shown, so a change in it is no reason to draw the list again.
    const still = { progress: 0, stage: null, so_far: null };
    return [...new Map(jobs.map((job) => [job.id, { ...job, ...still }])).values()];
  }
  const columns = [
    { title: "Job", cell: (job) => el("a", { href: `#/jobs/${job.id}` }, jobTitle(job)) },
    { title: "State", cell: stateBadge },
    { title: "Sent", cell: ({ created_at }) => localTime(created_at) },
  ];
  const list = listing(columns, { firstFigure: 2, length: 50, none: "No such job has been sent." });
  function update(jobs) {
    refreshSidebar();
    list.refresh(jobs);
  }
  const choices = [["", "All"], ...Object.entries(JOBS)];
  const kinds = select(null, choices, kind, (chosen) => {
    remember("kind", (kind = chosen));
    jobs.look();
  });
  const jobs = await livePanel(load, update, signal);
  return [
    heading(
      "Jobs",
      "Those under way, then the newest.",
      linkButton("Search", "#/search"),
      linkButton("Walk forward", "#/walk-forward"),
      linkButton("Train a model", "#/train", "primary"),
    ),
    card(null, null, row(field("Kind", kinds)), jobs, list),
  ];
}

export async function jobPage({ name: id, signal }) {
  const job = await get(`/jobs/${id}`);
  const data = datasetsOf(job.request ?? {}).join(", ");
  const about = `${data ? `On ${data}, sent` : "Sent"} ${localTime(job.created_at)}`;
  const title = (...actions) => heading(jobTitle(job), about, actions);
  const again = job.request && linkButton("Change the settings", `#/${FORMS[job.kind]}?job=${id}`);
  if (isUnderWay(job)) return [title(), progressCard(job, signal)];
  if (job.kind === "search" && job.result) {
    const tone = job.result.proven ? "primary" : "";
    const best = job.result.best && linkButton("Train the best", `#/train?job=${id}&best`, tone);
    return [title(again, best), searchCards(job.result), await lockedCards(job)];
  }
  if (job.result) {
    const signals = action("Download signals", () =>
      download(`/jobs/${id}/signals`, `${job.model ?? "walk-forward"}-signals.csv`),
    );
    const cards = await reportCards(job.result, `/jobs/${id}/trades`, job.request ?? {});
    return [title(again, job.kind === "walk_forward" && signals), cards];
  }
  if (job.state === "succeeded") {
    if (!signal.aborted) location.replace(`#/models/${job.model}@${job.version}`);
    return [title(), card(null, null, row(stateBadge(job)))];
  }
  const cause =
    job.state === "failed"
      ? errorNotice({ message: job.error.detail, code: job.error.code })
      : muted("Nothing was stored.");
  return [title(again), card(null, null, row(stateBadge(job)), cause)];
}

async function reportCards(report, path, request) {
  const source = { path, datasets: datasetsOf(request), fileName: "trades.csv" };
  return [
    verdictCard(report),
    report.filter ? filterCard(report.filter) : await tradeCards(report, source),
    report.folds && foldsCard(report),
    scoreCards(report),
  ];
}

async function lockedCards({ id, result: { final, best, proven } }) {
  const title = el(
    "h2",
    { class: "part" },
    "The best trial on the newest rows, which no trial saw",
  );
  const caution =
    "Go by the verdict at the top. The one below does not allow for the other trials.";
  return (
    final && [
      title,
      final.proven !== proven && notice("warning", caution),
      await reportCards(final, `/jobs/${id}/trades?final=true`, best),
    ]
  );
}

function progressWords({ state, stage, progress, so_far }) {
  if (state === "queued") return "Waiting for a worker";
  const doing = stage?.replace(/\w+$/, (name) => STAGES[name] ?? "fitting") ?? "starting";
  if (!so_far) return `${percent(progress, 0)} · ${doing}`;
  const { finished, trials, best, seconds_left } = so_far;
  const left =
    seconds_left > 60 && ` · about ${counted(Math.round(seconds_left / 60), "minute")} left`;
  const leader =
    best?.trades &&
    `Best so far, before allowing for luck: ${bps(best.trades.mean_bps)} a trade, with ` +
      trialWords(best).join(", ");
  return [
    `${percent(progress, 0)} · ${finished} of ${trials} trials`,
    left,
    el("small", {}, leader),
  ];
}

function progressCard(job, signal) {
  const bar = el("progress", { "aria-label": "Progress" });
  const status = el("p", { role: "status" });
  async function follow() {
    while (isUnderWay(job) && !signal.aborted) {
      bar.value = job.progress;
      fill(status, progressWords(job));
      try {
        job = await get(`/jobs/${job.id}?wait=0.7`);
      } catch (error) {
        if (error.status < 429) break;
        fill(status, error.message);
        await new Promise((resume) => setTimeout(resume, RETRY_MS));
      }
    }
    if (!signal.aborted) showAgain();
  }
  follow();
  const cancel = action("Cancel the job", () => send("POST", `/jobs/${job.id}/cancel`), "danger");
  const about = muted("The job goes on if you leave this page.");
  return card(null, null, status, bar, about, row(cancel));
}
