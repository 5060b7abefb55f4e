// One job, followed until it ends.
import { button, later } from "../actions.js";
import { call, every, get, waitFor } from "../api.js";
import { card, el, fill, heading, hint, link, note, prose, row, waiting } from "../dom.js";
import { inPageWords } from "../messages.js";
import { JOB_LABELS } from "../parts/job-labels.js";
import { jobResult } from "../parts/job-results.js";
import { TRIALS } from "../parts/trial-results.js";
import { counted, datasetName, methodName, moment, percent, shortId, timeLeft, titled } from "../words.js";

export const isActive = (job) => job.status === "queued" || job.status === "running";

export function jobTitle({ kind, request }) {
  if (kind !== "train") return TRIALS[kind]?.label ?? titled(kind);
  return `Train ${methodName(request.method)}${request.n_subtypes ? `, ${counted(request.n_subtypes, "subtype")}` : ""}`;
}

export async function jobPage(signal, id) {
  const [job, datasets] = await Promise.all([get(`jobs/${id}`), every("datasets")]);
  const dataset = datasets.find((one) => one.id === job.dataset_id);
  const about = [
    dataset && datasetName(dataset),
    job.request.model_id && `Model ${shortId(job.request.model_id)}`,
    `Job ${shortId(id)}`,
    `started ${moment(job.created_at)}`,
  ];
  const title = heading(jobTitle(job), about.filter(Boolean).join(" · "));
  return [title, card(null, isActive(job) ? follow(job, signal) : await ending(job, signal))];
}

function follow({ id }, signal) {
  const [stage, share] = [el("strong", { role: "status" }), el("span")];
  const progress = el("progress", { max: 1, value: 0, "aria-label": "Progress" });
  const say = (text) => stage.textContent === text || fill(stage, text);

  async function look() {
    const job = await get(`jobs/${id}`);
    say(job.status === "queued" ? "Waiting for a worker" : titled(job.stage));
    fill(share, percent(job.progress), job.seconds_left !== null && `, ${timeLeft(job.seconds_left)}`);
    progress.value = job.progress;
    return !isActive(job) && job;
  }

  const ended = waitFor(look, signal, () => say("The server does not answer. Trying again")).then(async (job) => {
    if (job.kind !== "train" || job.status !== "succeeded")
      return el("div", { role: "alert" }, await ending(job, signal));
    // Replacing the address keeps the back button from leading here again.
    location.replace(`#/models/${job.model_id}`);
    return hint("Opening the report");
  });
  const cancel = button("Cancel the job", () => call("POST", `jobs/${id}/cancel`));
  return later([row(stage, share), progress, row(cancel, hint("The job goes on if you leave this page."))], ended);
}

/** It links only to what is still there. */
async function ending(job, signal) {
  const [datasets, models] = await Promise.all([every("datasets"), every("models")]);
  const model = models.find(({ id }) => id === (job.model_id ?? job.request.model_id));
  const again = nextSteps(job, datasets);
  if (job.status === "failed")
    return [note("bad", "The job failed. ", prose(inPageWords(job.error, JOB_LABELS))), row(again)];
  if (job.status === "cancelled") return [note("plain", "The job was cancelled, and nothing was kept."), row(again)];
  if (job.kind !== "train") return later(waiting("Reading the result"), jobResult(job, model, again, signal));
  if (!model) return [note("plain", "The job succeeded, and its model has been deleted."), row(again)];
  const report = link(`models/${model.id}`, "Read the report", "button primary");
  return [note("good", "The job has succeeded."), row(report, again)];
}

/** Links to forms that start from the job's settings. */
function nextSteps({ id, kind, status, dataset_id: datasetId }, datasets) {
  if (kind !== "train" && !TRIALS[kind]) return null;
  if (!datasets.some((dataset) => dataset.id === datasetId)) return hint("Its dataset has been deleted.");
  const to = (page, text, look = "button") => link(`datasets/${datasetId}/${page}/${id}`, text, look);
  if (kind === "train") return to("train", "Change and train again");
  const hasBest = kind === "cross_validate" && status === "succeeded";
  const training = hasBest
    ? to("train", "Train with the best", "button primary")
    : link(`datasets/${datasetId}/train`, "Back to training", "button");
  return [training, to("trials", "Change and try again")];
}
