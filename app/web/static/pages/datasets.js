import { deleteButton, form, go, submit } from "../actions.js";
import { every } from "../api.js";
import { card, el, folded, heading, hint, link, row } from "../dom.js";
import { combineForm } from "../parts/combining.js";
import { propertiesOf, uploadFields } from "../parts/schema-fields.js";
import { badge, pagedTable } from "../parts/table.js";
import { filePicker, upload } from "../parts/uploads.js";
import { count, datasetName, moment } from "../words.js";

const FORMATS =
  "CSV, Excel, Parquet, SAS, SPSS, Stata, JSON, FHIR, OMOP or MEDS, also zipped. Several files join on the patient id.";
const USUAL_OPTIONS = ["name", "time_unit"];

export async function datasetsPage(signal) {
  const [datasets, options] = await Promise.all([every("datasets"), propertiesOf("DatasetOptions")]);
  const list = pagedTable(["Dataset", "Status", "Patients", "Visits", "Uploaded", "Actions"], cellsOf, "None yet.");
  const parts = datasets.filter((dataset) => dataset.status === "ready" && dataset.has_ids);
  return [
    heading("Datasets"),
    card("Add a dataset", uploadForm(options, signal)),
    card("Uploaded", list.show(datasets)),
    parts.length > 1 && card(null, folded("Combine a cohort that came in parts", false, combineForm(parts, signal))),
  ];
}

function uploadForm(options, signal) {
  const [picker, status] = [filePicker(FORMATS), el("div")];
  const fields = uploadFields(options, USUAL_OPTIONS);
  const send = async () => {
    const dataset = await upload(picker.files(), fields.read(), status, signal);
    go(`datasets/${dataset.id}`);
  };
  return form(send, picker.node, fields.node, row(submit("Upload"), hint("Types and roles are checked next."), status));
}

function cellsOf(dataset) {
  const [path, name] = [`datasets/${dataset.id}`, datasetName(dataset)];
  const train = dataset.status === "ready" && link(`${path}/train`, "Train");
  return [
    link(path, name),
    badge(dataset.status),
    dataset.n_patients ? count(dataset.n_patients) : "–",
    dataset.n_visits ? count(dataset.n_visits) : "–",
    moment(dataset.created_at),
    row(
      train,
      deleteButton(path, `the dataset ${name}`, "Its patients go, also from member lists. Its models go on serving."),
    ),
  ];
}
