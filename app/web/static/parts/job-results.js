// What a job that has succeeded shows, by its kind. `model` is the one that it was about, unless that is deleted.
import { button, downloadButton } from "../actions.js";
import { get, send } from "../api.js";
import { hint, link, note, row } from "../dom.js";
import { shortId } from "../words.js";
import { framed } from "./frame.js";
import { replicationResult } from "./replication.js";

const RESULTS = { outcomes: outcomeModels, validate: validation, assign: assignments };

export async function jobResult(job, model, signal) {
  const download = (text, route, ending, accept) =>
    downloadButton(text, `jobs/${job.id}/${route}`, `${job.kind}-${shortId(job.id)}.${ending}`, signal, accept);
  return (RESULTS[job.kind] ?? plainResult)(job, model, download);
}

function plainResult(job, model, download) {
  return [note("good", "The job has succeeded."), row(download("Download the result", "result", "json"))];
}

async function outcomeModels({ id }, model, download) {
  const frame = framed(await (await send("GET", `jobs/${id}/result.html`)).text(), "Outcome models");
  return [
    row(
      button("Print", () => frame.contentWindow.print()),
      download("Download the page", "result.html", "html"),
      download("Download the result", "result", "json"),
      model && link(`models/${model.id}/outcomes`, "Ask another question", "button"),
    ),
    frame,
  ];
}

async function validation({ id }, model, download) {
  return [
    replicationResult(await get(`jobs/${id}/result`), model),
    model && hint("The model's report now has both cohorts side by side, with their inputs and outcomes."),
    row(
      model && link(`models/${model.id}`, "Read the report", "button primary"),
      download("Download the result", "result", "json"),
    ),
  ];
}

function assignments(job, model, download) {
  return [
    note("good", "The patients are assigned. The file lists their ids."),
    row(download("Download as CSV", "result", "csv", "text/csv"), download("Download as JSON", "result", "json")),
  ];
}
