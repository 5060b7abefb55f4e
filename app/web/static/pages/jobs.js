import { deleteButton } from "../actions.js";
import { every, get, waitFor } from "../api.js";
import { card, el, fill, heading, link, row } from "../dom.js";
import { badge, pagedTable } from "../parts/table.js";
import { datasetName, moment, percent, shortId, timeLeft } from "../words.js";
import { isActive, jobTitle } from "./job.js";

export async function jobsPage(signal) {
  const jobs = await every("jobs");
  const [datasets, models] = await Promise.all([every("datasets"), every("models")]);
  const hasModel = (job) => models.some(({ id }) => id === job.model_id);
  const cells = new Map(jobs.map((job) => [job.id, [el("div", {}, status(job)), row(actions(job, hasModel(job)))]]));

  function cellsOf(job) {
    const dataset = datasets.find(({ id }) => id === job.dataset_id);
    const [statusCell, actionsCell] = cells.get(job.id);
    return [
      link(`jobs/${job.id}`, jobTitle(job)),
      dataset ? link(`datasets/${dataset.id}`, datasetName(dataset)) : "Deleted",
      statusCell,
      moment(job.created_at),
      actionsCell,
    ];
  }

  async function update() {
    const newest = (await get("jobs")).jobs;
    for (const job of newest.filter(({ id }) => cells.has(id))) {
      const [statusCell, actionsCell] = cells.get(job.id);
      fill(statusCell, status(job));
      if (!actionsCell.hasChildNodes()) fill(actionsCell, actions(job, Boolean(job.model_id)));
    }
    return !newest.some(isActive);
  }

  // If this fails the list only stops moving, and a job's own page tells why.
  if (jobs.some(isActive)) waitFor(update, signal).catch(() => {});
  const list = pagedTable(
    ["Job", "Dataset", "Status", "Started", "Actions"],
    cellsOf,
    "None yet. Train from a dataset.",
  );
  return [heading("Jobs"), card(null, list.show(jobs))];
}

function actions(job, hasModel) {
  if (isActive(job)) return null;
  const model = job.kind === "train" && hasModel && link(`models/${job.model_id}`, "Model");
  const consequence = job.kind === "train" ? "Its model stays." : "Its result goes with it.";
  return [model, deleteButton(`jobs/${job.id}`, `the job ${shortId(job.id)}`, consequence)];
}

function status(job) {
  if (job.status !== "running") return badge(job.status);
  const left = job.seconds_left !== null && el("small", {}, timeLeft(job.seconds_left));
  return [badge(job.status, `Running, ${percent(job.progress)}`), left];
}
