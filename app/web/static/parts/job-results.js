// What a job that has succeeded shows, by its kind. `model` is the one that it was about, unless that is deleted.
import { button, downloadButton } from "../actions.js";
import { get, send } from "../api.js";
import { facts, hint, link, note, prose, row } from "../dom.js";
import { count, countOrRange, rounded, shortId } from "../words.js";
import { replicationBadge } from "./evidence.js";
import { framed } from "./frame.js";
import { table } from "./table.js";
import { TRIALS } from "./trial-results.js";

const RESULTS = { outcomes: outcomeModels, validate: validation, sensitivity, assign: assignments };
const REFITS = {
  seed: ({ seed }) => `Seed ${seed}`,
  window: ({ end }) => (end === null ? "Another window" : `Window that closes at ${rounded(end)}`),
  complete_cases: () => "Complete cases only",
};

/** `nextSteps` are links that a trial offers beside its result. */
export async function jobResult(job, model, nextSteps, signal) {
  const download = (text, route, ending, accept) =>
    downloadButton(text, `jobs/${job.id}/${route}`, `${job.kind}-${shortId(job.id)}.${ending}`, signal, accept);
  if (!TRIALS[job.kind]) return RESULTS[job.kind](job, model, download);
  const scores = TRIALS[job.kind].show(await get(`jobs/${job.id}/result`));
  return [scores, row(nextSteps, download("Download the result", "result", "json"))];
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

async function sensitivity(job, model, download) {
  const { refits } = await get(`jobs/${job.id}/result`);
  const cellsOf = (refit) => [
    REFITS[refit.comparison](refit),
    refit.not_compared ? prose(refit.not_compared) : `${countOrRange(refit.differing)} of ${count(refit.n_patients)}`,
    refit.adjusted_rand_index?.toFixed(2) ?? (refit.not_compared ? "–" : "Withheld with the count"),
    refit.lost.map((subtype) => model?.subtypes[subtype].name ?? `Subtype ${subtype}`).join(", ") || "–",
  ];
  const headings = ["Derived again with", "Patients who change subtype", "Adjusted Rand index", "Did not come back"];
  return [
    refits.length ? table(headings, refits.map(cellsOf)) : note("plain", "Fewer than two subtypes are large enough."),
    hint(
      "The index is 1 if the patients are grouped alike, and near 0 by chance. The report has this too, under “Agreement with other analyses”.",
    ),
    row(
      model && link(`models/${model.id}`, "Read the report", "button"),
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
