// What a job that has succeeded shows, by its kind. `model` is the one that it was about, unless that is deleted.
import { button, downloadButton } from "../actions.js";
import { get, send } from "../api.js";
import { facts, link, note, row } from "../dom.js";
import { shortId } from "../words.js";
import { replicationBadge } from "./evidence.js";
import { framed } from "./frame.js";

const RESULTS = { outcomes: outcomeModels, validate: validation, assign: assignments, sensitivity };

export async function jobResult(job, model, signal) {
  const download = (text, route, ending, accept) =>
    downloadButton(text, `jobs/${job.id}/${route}`, `${job.kind}-${shortId(job.id)}.${ending}`, signal, accept);
  return (RESULTS[job.kind] ?? plainResult)(job, model, download);
}

function plainResult(job, model, download) {
  return [note("good", "The job has succeeded."), row(download("Download the result", "result", "json"))];
}

/** A result that the server writes as a page. `next` is a link to what one may do next. */
async function written({ id }, title, download, next) {
  const frame = framed(await (await send("GET", `jobs/${id}/result.html`)).text(), title);
  return [
    row(
      button("Print", () => frame.contentWindow.print()),
      download("Download the page", "result.html", "html"),
      download("Download for a manuscript", "result.zip", "zip"),
      download("Download the result", "result", "json"),
      next,
    ),
    frame,
  ];
}

function outcomeModels(job, model, download) {
  const next = model && link(`models/${model.id}/outcomes`, "Ask another question", "button");
  return written(job, "Outcome models", download, next);
}

async function validation(job, model, download) {
  const next = model && link(`models/${model.id}/validation`, "Back to the model", "button");
  const [found, page] = await Promise.all([get(`jobs/${job.id}/result`), written(job, "Validation", download, next)]);
  return [facts([["Verdict", replicationBadge(found)]]), page];
}

function sensitivity(job, model, download) {
  const report = model && link(`models/${model.id}`, "Read the report", "button primary");
  return [
    note("good", "The refits are in the model's report, under “Agreement with other analyses”."),
    row(report, download("Download the result", "result", "json")),
  ];
}

function assignments(job, model, download) {
  return [
    note("good", "The patients are assigned. The file lists their ids."),
    row(download("Download as CSV", "result", "csv", "text/csv"), download("Download as JSON", "result", "json")),
  ];
}
