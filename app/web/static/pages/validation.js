// Putting a model's subtypes to the test. Each job's page shows its result.
import { form, go, later, submit } from "../actions.js";
import { call, every, get } from "../api.js";
import { card, hint, link, note, row } from "../dom.js";
import { modelHeading, namedModel } from "../parts/catalogue.js";
import { replicationBadge } from "../parts/evidence.js";
import { field, select } from "../parts/fields.js";
import { schemaFields } from "../parts/schema-fields.js";
import { badge, table } from "../parts/table.js";
import { counted, datasetName, moment } from "../words.js";

const ABOUT =
  "The subtypes are derived again in other patients, from scratch and with the same settings, and are compared with " +
  "those that this model gives them. The second cohort must hold none of the training patients.";
const SENSITIVITY =
  "The subtypes are derived again in the training cohort: from other seeds, in other time windows and from complete " +
  "cases. It takes several times as long as training.";
const WINDOWS = {
  type: "array",
  items: { type: "number" },
  label: "Other ends of the window",
  description: "Left blank, the job chooses them.",
};
const TESTS = { validate: "Second cohort", sensitivity: "Sensitivity" };

export async function validationPage(signal, id) {
  const [model, datasets, jobs] = await Promise.all([namedModel(id), every("datasets"), every("jobs")]);
  const top = modelHeading(model, "validation");
  if (!(model.n_subtypes > 1)) return [top, note("plain", "This model has no subtypes to validate.")];
  const others = datasets.filter((dataset) => dataset.status === "ready" && dataset.id !== model.dataset_id);
  const own = jobs.filter((job) => job.kind in TESTS && job.request.model_id === model.id);
  const earlier = table(
    ["Started", "Test", "Dataset", "Result"],
    own.map((job) => cellsOf(job, datasets)),
  );
  const upload = link("datasets", "Upload a second cohort");
  const validating = others.length
    ? datasetForm("validate", model, others, "Second cohort", submit("Validate"))
    : note("plain", upload, " first, with the same columns.");
  const assigning = datasetForm("assign", model, others, "Patients to assign", submit("Assign", null));
  return [
    top,
    own.length > 0 && card("Earlier results", earlier),
    card("Do the subtypes come back in a second cohort?", hint(ABOUT), validating),
    model.dataset && card("Do they hold under other settings?", hint(SENSITIVITY), sensitivityForm(model)),
    others.length > 0 &&
      card("Assign another dataset's patients", hint("The result is a table with each one's subtype."), assigning),
  ];
}

async function start(kind, model, fields) {
  go(`jobs/${(await call("POST", "jobs", { kind, model_id: model.id, ...fields })).id}`);
}

function sensitivityForm(model) {
  const windows = schemaFields(model.dataset.n_visits ? { windows: WINDOWS } : {});
  const send = () => start("sensitivity", model, { dataset_id: model.dataset_id, ...windows.read() });
  return form(send, windows.node, row(submit("Check the sensitivity", null)));
}

/** None is chosen beforehand, since another reading of the training files would be sure to replicate. */
function datasetForm(kind, model, datasets, label, button) {
  const described = (dataset) => [dataset.id, `${datasetName(dataset)} · ${counted(dataset.n_patients, "patient")}`];
  const chooser = select([["", "Choose a dataset"], ...datasets.map(described)], "", { required: true });
  return form(() => start(kind, model, { dataset_id: chooser.value }), field(label, chooser), row(button));
}

function cellsOf({ id, kind, created_at, dataset_id, status }, datasets) {
  const dataset = datasets.find((one) => one.id === dataset_id);
  const hasVerdict = kind === "validate" && status === "succeeded";
  const result = hasVerdict ? later("…", get(`jobs/${id}/result`).then(replicationBadge)) : badge(status);
  return [link(`jobs/${id}`, moment(created_at)), TESTS[kind], dataset ? datasetName(dataset) : "Deleted", result];
}
