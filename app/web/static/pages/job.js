// One job, followed until it ends.
import { button, downloadButton, later } from "../actions.js";
import { call, get, send, waitFor } from "../api.js";
import { card, el, fill, heading, hint, link, note, prose, row, waiting } from "../dom.js";
import { framed } from "../parts/frame.js";
import { counted, methodName, moment, percent, shortId, titled } from "../words.js";

export const isActive = (job) => job.status === "queued" || job.status === "running";

export function jobTitle({ kind, request }) {
  if (kind !== "train") return titled(kind);
  return `Train ${methodName(request.method)}${request.n_subtypes ? `, ${counted(request.n_subtypes, "subtype")}` : ""}`;
}

export async function jobPage(signal, id) {
  const job = await get(`jobs/${id}`);
  const title = heading(jobTitle(job), `Job ${shortId(id)} · started ${moment(job.created_at)}`);
  return [title, card(null, isActive(job) ? follow(job, signal) : ending(job, signal))];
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
    // Replacing the address keeps the back button from leading here again.
    if (job.kind === "train" && job.status === "succeeded") location.replace(`#/models/${job.model_id}`);
    return el("div", { role: "alert" }, ending(job, signal));
  });
  const cancel = button("Cancel the job", () => call("POST", `jobs/${id}/cancel`));
  return later([row(stage, share), progress, row(cancel, hint("The job goes on if you leave this page."))], ended);
}

function ending(job, signal) {
  const again =
    job.kind === "train" && link(`datasets/${job.dataset_id}/train/${job.id}`, "Change and train again", "button");
  if (job.status === "failed") return [note("bad", "The job failed. ", prose(job.error)), row(again)];
  if (job.status === "cancelled") return [note("plain", "The job was cancelled, and nothing was kept."), row(again)];
  if (job.kind === "outcomes") return later(waiting("Reading the result"), outcomeModels(job, signal));
  const outcome =
    job.kind === "train"
      ? link(`models/${job.model_id}`, "Read the report", "button primary")
      : downloadButton("Download the result", `jobs/${job.id}/result`, `result-${shortId(job.id)}.json`, signal);
  return [note("good", "The job has succeeded."), row(outcome, again)];
}

async function outcomeModels({ id, request }, signal) {
  const frame = framed(await (await send("GET", `jobs/${id}/result.html`)).text(), "Outcome models");
  const download = (text, route, ending) =>
    downloadButton(text, `jobs/${id}/${route}`, `outcomes-${shortId(id)}.${ending}`, signal);
  return [
    row(
      button("Print", () => frame.contentWindow.print()),
      download("Download the page", "result.html", "html"),
      download("Download the result", "result", "json"),
      link(`models/${request.model_id}/outcomes`, "Ask another question", "button"),
    ),
    frame,
  ];
}
