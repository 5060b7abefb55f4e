// One job, followed until it ends.
import { button, downloadButton, later } from "../actions.js";
import { call, every, get, send, waitFor } from "../api.js";
import { card, el, fill, heading, hint, link, note, prose, row, waiting } from "../dom.js";
import { inPageWords } from "../messages.js";
import { COLUMN_LABELS } from "../parts/column-options.js";
import { framed } from "../parts/frame.js";
import { FRAME_LABELS, counted, methodName, moment, percent, shortId, titled } from "../words.js";

const LABELS = new Map([
  ...COLUMN_LABELS,
  ...Object.entries({ ...FRAME_LABELS, n_subtypes: "Number of subtypes", adjust_for: "Adjust for" }),
]);

export const isActive = (job) => job.status === "queued" || job.status === "running";

export function jobTitle({ kind, request }) {
  if (kind !== "train") return titled(kind);
  return `Train ${methodName(request.method)}${request.n_subtypes ? `, ${counted(request.n_subtypes, "subtype")}` : ""}`;
}

export async function jobPage(signal, id) {
  const job = await get(`jobs/${id}`);
  const title = heading(jobTitle(job), `Job ${shortId(id)} · started ${moment(job.created_at)}`);
  if (isActive(job)) return [title, card(null, follow(job, signal))];
  const stored = (await Promise.all([every("datasets"), every("models")])).flat();
  const isDeleted = (wanted) => !stored.some((one) => one.id === wanted);
  return [title, card(null, ending(job, signal, isDeleted))];
}

function follow({ id }, signal) {
  const [stage, share] = [el("strong", { role: "status" }), el("span")];
  const progress = el("progress", { max: 1, value: 0, "aria-label": "Progress" });
  const say = (text) => stage.textContent === text || fill(stage, text);

  async function look() {
    const job = await get(`jobs/${id}`);
    say(job.status === "queued" ? "Waiting for a worker" : titled(job.stage));
    fill(share, percent(job.progress));
    progress.value = job.progress;
    return !isActive(job) && job;
  }

  const ended = waitFor(look, signal, () => say("The server does not answer. Trying again")).then((job) => {
    if (job.kind !== "train" || job.status !== "succeeded") return el("div", { role: "alert" }, ending(job, signal));
    // Replacing the address keeps the back button from leading here again.
    location.replace(`#/models/${job.model_id}`);
    return hint("Opening the report");
  });
  const cancel = button("Cancel the job", () => call("POST", `jobs/${id}/cancel`));
  return later([row(stage, share), progress, row(cancel, hint("The job goes on if you leave this page."))], ended);
}

function ending(job, signal, isDeleted = () => false) {
  const again =
    job.kind === "train" &&
    (isDeleted(job.dataset_id)
      ? hint("Its dataset has been deleted.")
      : link(`datasets/${job.dataset_id}/train/${job.id}`, "Change and train again", "button"));
  if (job.status === "failed")
    return [note("bad", "The job failed. ", prose(inPageWords(job.error, LABELS))), row(again)];
  if (job.status === "cancelled") return [note("plain", "The job was cancelled, and nothing was kept."), row(again)];
  if (job.kind === "outcomes") return later(waiting("Reading the result"), outcomeModels(job, signal, isDeleted));
  if (job.kind === "train" && isDeleted(job.model_id))
    return [note("plain", "The job succeeded, and its model has been deleted."), row(again)];
  const outcome =
    job.kind === "train"
      ? link(`models/${job.model_id}`, "Read the report", "button primary")
      : downloadButton("Download the result", `jobs/${job.id}/result`, `result-${shortId(job.id)}.json`, signal);
  return [note("good", "The job has succeeded."), row(outcome, again)];
}

async function outcomeModels({ id, request }, signal, isDeleted) {
  const frame = framed(await (await send("GET", `jobs/${id}/result.html`)).text(), "Outcome models");
  const download = (text, route, ending) =>
    downloadButton(text, `jobs/${id}/${route}`, `outcomes-${shortId(id)}.${ending}`, signal);
  return [
    row(
      button("Print", () => frame.contentWindow.print()),
      download("Download the page", "result.html", "html"),
      download("Download the result", "result", "json"),
      !isDeleted(request.model_id) && link(`models/${request.model_id}/outcomes`, "Ask another question", "button"),
    ),
    frame,
  ];
}
