// Jobs: the list, and one job from its progress to its result.

import { download, get, send } from "../api.js";
import { foldsCard, reportCards, verdictCard } from "../model/report.js";
import { el, fill } from "../parts/dom.js";
import {
  action,
  badge,
  card,
  errorNotice,
  heading,
  linkButton,
  muted,
  row,
  table,
} from "../parts/widgets.js";
import { capitalised, isUnderWay, jobTitle, localTime, percent } from "../parts/words.js";
import { showAgain } from "../routes.js";

const TONES = { succeeded: "good", failed: "bad" };
const RETRY_MS = 3000;

const stateBadge = ({ state }) => badge(capitalised(state), TONES[state]);

export async function jobsPage() {
  const jobs = await get("/jobs");
  const rows = jobs.map((job) => [
    el("a", { href: `#/jobs/${job.id}` }, jobTitle(job)),
    stateBadge(job),
    localTime(job.created_at),
  ]);
  const list = rows.length
    ? table(["Job", "State", "Sent"], rows, 2)
    : muted("No job has been sent yet.");
  return [
    heading(
      "Jobs",
      "Newest first.",
      linkButton("Walk forward", "#/walk-forward"),
      linkButton("Train a model", "#/train", "primary"),
    ),
    card(null, null, list),
  ];
}

export async function jobPage({ name: id, signal }) {
  const job = await get(`/jobs/${id}`);
  const title = (...actions) =>
    heading(jobTitle(job), `Sent ${localTime(job.created_at)}`, actions);
  if (isUnderWay(job)) return [title(), progressCard(job, signal)];
  if (job.result) {
    const signals = action(
      "Download signals",
      () => download(`/jobs/${id}/signals`, `${job.model ?? "walk-forward"}-signals.csv`),
      "primary",
    );
    return [
      title(job.kind === "walk_forward" && signals),
      verdictCard(job.result),
      job.result.folds && foldsCard(job.result),
      reportCards(job.result),
    ];
  }
  if (job.state === "succeeded") {
    if (!signal.aborted) location.replace(`#/models/${job.model}@${job.version}`);
    return [title(), card(null, null, row(stateBadge(job)))];
  }
  const cause =
    job.state === "failed"
      ? errorNotice({ message: job.error.detail, code: job.error.code })
      : muted("Nothing was stored.");
  return [title(), card(null, null, row(stateBadge(job)), cause)];
}

function progressCard(job, signal) {
  const bar = el("progress", { "aria-label": "Progress" });
  const status = el("p", { role: "status" });
  const showProgress = ({ state, stage, progress }) => {
    bar.value = progress;
    fill(
      status,
      state === "queued"
        ? "Waiting for a worker"
        : `${percent(progress, 0)} · ${stage ?? "starting"}`,
    );
  };
  async function follow() {
    while (isUnderWay(job) && !signal.aborted) {
      showProgress(job);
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
  return card(
    null,
    null,
    status,
    bar,
    muted("The job goes on if you leave this page."),
    row(cancel),
  );
}
