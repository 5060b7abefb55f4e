// Taking a model to a second cohort. The job's page shows the result.
import { form, go, later, submit } from "../actions.js";
import { call, every, get } from "../api.js";
import { card, hint, link, note, row } from "../dom.js";
import { modelHeading, namedModel } from "../parts/catalogue.js";
import { replicationBadge } from "../parts/evidence.js";
import { field, select } from "../parts/fields.js";
import { badge, table } from "../parts/table.js";
import { counted, datasetName, moment } from "../words.js";

const ABOUT =
  "The subtypes are derived again in other patients, from scratch and with the same settings, and are compared with " +
  "those that this model gives them. The second cohort must hold none of the training patients.";

export async function validationPage(signal, id) {
  const [model, datasets, jobs] = await Promise.all([namedModel(id), every("datasets"), every("jobs")]);
  const top = modelHeading(model, "validation");
  if (!(model.n_subtypes > 1)) return [top, note("plain", "This model has no subtypes to validate.")];
  const others = datasets.filter((dataset) => dataset.status === "ready" && dataset.id !== model.dataset_id);
  const own = jobs.filter((job) => job.kind === "validate" && job.request.model_id === model.id);
  const earlier = own.map((job) => cellsOf(job, datasets));
  const results = own.length > 0 && card("Earlier results", table(["Started", "Second cohort", "Verdict"], earlier));
  if (!others.length) {
    const upload = link("datasets", "Upload a second cohort");
    return [top, results, note("plain", upload, " first, with the same columns and none of the same patients.")];
  }
  const validating = jobForm("validate", model, others, "Second cohort", submit("Validate"));
  const assigning = jobForm("assign", model, others, "Patients to assign", submit("Assign", null));
  return [
    top,
    results,
    card("Do the subtypes come back in a second cohort?", hint(ABOUT), validating),
    card("Or only assign its patients", hint("The result is a table with each patient's subtype."), assigning),
  ];
}

/** None is chosen beforehand, since another reading of the training files would be sure to replicate. */
function jobForm(kind, model, datasets, label, button) {
  const described = (dataset) => [dataset.id, `${datasetName(dataset)} · ${counted(dataset.n_patients, "patient")}`];
  const chooser = select([["", "Choose a dataset"], ...datasets.map(described)], "", { required: true });
  const start = async () => {
    const job = await call("POST", "jobs", { kind, model_id: model.id, dataset_id: chooser.value });
    go(`jobs/${job.id}`);
  };
  return form(start, field(label, chooser), row(button));
}

function cellsOf({ id, created_at, dataset_id, status }, datasets) {
  const dataset = datasets.find((one) => one.id === dataset_id);
  const verdict = status === "succeeded" ? later("…", get(`jobs/${id}/result`).then(replicationBadge)) : badge(status);
  return [link(`jobs/${id}`, moment(created_at)), dataset ? datasetName(dataset) : "Deleted", verdict];
}
