// Jobs: the list, and one job from its progress to its result.

import { download, get, send } from "../api.js";
import { el, fill } from "../parts/dom.js";
import {
  action,
  badge,
  card,
  errorNotice,
  heading,
  linkButton,
  livePanel,
  muted,
  records,
  row,
} from "../parts/widgets.js";
import { bps, capitalised, isUnderWay, jobTitle, localTime, percent } from "../parts/words.js";
import { foldsCard, scoreCards } from "../report/scores.js";
import { searchCards, trialWords } from "../report/search.js";
import { tradeCards } from "../report/trades.js";
import { verdictCard } from "../report/verdict.js";
import { showAgain } from "../routes.js";
import { refreshSidebar } from "../sidebar.js";
import { datasetsOf } from "../training/settings.js";

const TONES = { succeeded: "good", failed: "bad" };
const FORMS = {
  training: "train",
  walk_forward: "walk-forward",
  evaluation: "score",
  search: "search",
};
const RETRY_MS = 3000;

const stateBadge = ({ state }) => badge(capitalised(state), TONES[state]);

export async function jobsPage({ signal }) {
  async function load() {
    const lists = ["/jobs?under_way=true&limit=1000", "/jobs?results=false"];
    const [underWay, newest] = await Promise.all(lists.map(get));
    const jobs = new Map([...underWay, ...newest].map((job) => [job.id, job]));
    return [...jobs.values()].map((job) => ({ ...job, progress: 0, stage: null, so_far: null }));
  }
  function build(jobs) {
    refreshSidebar();
    const rows = jobs.map((job) => [
      el("a", { href: `#/jobs/${job.id}` }, jobTitle(job)),
      stateBadge(job),
      localTime(job.created_at),
    ]);
    return rows.length
      ? records(["Job", "State", "Sent"], rows, 2)
      : muted("No job has been sent yet.");
  }
  return [
    heading(
      "Jobs",
      "Those under way, then the newest.",
      linkButton("Search", "#/search"),
      linkButton("Walk forward", "#/walk-forward"),
      linkButton("Train a model", "#/train", "primary"),
    ),
    card(null, null, await livePanel(load, build, signal)),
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
    const best =
      job.result.best && linkButton("Train the best", `#/train?job=${id}&best`, "primary");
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
    await tradeCards(report, source),
    report.folds && foldsCard(report),
    scoreCards(report),
  ];
}

async function lockedCards({ id, result: { final, best } }) {
  const title = el(
    "h2",
    { class: "part" },
    "The best trial on the newest rows, which no trial saw",
  );
  return final && [title, await reportCards(final, `/jobs/${id}/trades?final=true`, best)];
}

function progressWords({ state, stage, progress, so_far }) {
  if (state === "queued") return "Waiting for a worker";
  if (!so_far) return `${percent(progress, 0)} · ${stage ?? "starting"}`;
  const { finished, trials, best } = so_far;
  const leader =
    best?.trades &&
    `Best so far, before allowing for luck: ${bps(best.trades.mean_bps)} a trade, with ` +
      trialWords(best).join(", ");
  return [`${percent(progress, 0)} · ${finished} of ${trials} trials`, el("small", {}, leader)];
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
