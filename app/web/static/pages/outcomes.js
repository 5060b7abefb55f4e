// Starts a model's outcome models. The job's page shows them.
import { form, go, submit } from "../actions.js";
import { call, every, get } from "../api.js";
import { card, el, fill, folded, hint, link, note, row } from "../dom.js";
import { modelHeading, namedModel } from "../parts/catalogue.js";
import { columnChoice } from "../parts/column-choice.js";
import { field, select } from "../parts/fields.js";
import { propertiesOf, schemaFields } from "../parts/schema-fields.js";
import { badge, table } from "../parts/table.js";
import { capital, datasetName, moment } from "../words.js";

const LABELS = {
  reference: "Reference subtype",
  exact: "Exact counts",
  entry: "Late entry",
  competing: "Competing event",
};
const COVARIATES = { label: "Adjust for", description: "What was known beforehand, such as age, sex or the site." };

export async function outcomesPage(signal, id) {
  const [model, datasets, jobs, properties] = await Promise.all([
    namedModel(id),
    every("datasets"),
    every("jobs"),
    propertiesOf("JobRequest"),
  ]);
  const top = modelHeading(model, "outcomes");
  const ready = datasets.filter((dataset) => dataset.status === "ready");
  if (!(model.n_subtypes > 1)) return [top, note("plain", "This model has no subtypes to compare.")];
  if (!ready.length) return [top, note("plain", "This needs a dataset. ", link("datasets", "Upload one"), ".")];

  const chooser = select(
    ready.map((dataset) => [dataset.id, datasetName(dataset)]),
    (model.dataset ?? ready[0]).id,
  );
  const place = el("div");
  let parts = [];
  const choose = async () => {
    const dataset = await get(`datasets/${chooser.value}`);
    if (dataset.id !== chooser.value) return;
    parts = sections(model, dataset, properties);
    fill(
      place,
      parts.map((part) => part.node),
    );
  };
  chooser.addEventListener("change", choose);
  await choose();
  const start = async () => {
    const asked = Object.assign({}, ...parts.map((part) => part.read()));
    const job = await call("POST", "jobs", {
      kind: "outcomes",
      model_id: model.id,
      dataset_id: chooser.value,
      ...asked,
    });
    go(`jobs/${job.id}`);
  };
  const about = "Hazard ratios, odds ratios and differences between the subtypes, for each outcome of a dataset.";
  const own = jobs.filter((job) => job.kind === "outcomes" && job.request.model_id === model.id);
  return [
    top,
    own.length > 0 &&
      card("Earlier results", table(["Started", "Covariates", "Treatment", "Status"], own.map(earlier))),
    form(start, card(null, hint(about), field("Dataset", chooser)), place, row(submit("Model the outcomes"))),
  ];
}

function earlier({ id, created_at, request, status }) {
  const [covariates, treatment] = [request.covariates?.join(", ") || "None", request.treatment ?? "None"];
  return [link(`jobs/${id}`, moment(created_at)), covariates, treatment, badge(status)];
}

function sections(model, dataset, properties) {
  const stored = dataset.columns.filter((column) => column.role !== "ignored");
  const names = (columns) => [...new Set(columns.map((column) => column.name))];
  const beforehand = stored.filter((column) => column.role !== "outcome" && column.type !== "date");
  const choices = (columns) => names(columns).map((name) => [name, name]);
  const measured = stored.filter((column) => column.type !== "code");
  const offered = {
    reference: model.subtypes.map(({ subtype, name }) => [subtype, name]),
    treatment: choices(beforehand),
    ...Object.fromEntries(
      ["entry", "competing", "weights", "strata", "clusters"].map((one) => [one, choices(measured)]),
    ),
  };
  const fields = (...wanted) => {
    const described = (name) => ({
      ...properties[name],
      description: capital(properties[name].description.replace("outcomes: ", "")),
      label: LABELS[name],
      choices: offered[name],
    });
    return schemaFields(Object.fromEntries(wanted.map((name) => [name, described(name)])));
  };
  const candidates = names(beforehand.filter((column) => column.type !== "code"));
  const covariates = columnChoice("covariates", candidates, COVARIATES);
  const [reference, treatment] = [fields("reference", "exact"), fields("treatment", "control", "randomised")];
  const more = fields("outcomes", "predictors", "horizons", "entry", "competing", "weights", "strata", "clusters");
  return [
    {
      node: card("Comparison", reference.node, covariates.node),
      read: () => ({ ...reference.read(), ...covariates.read() }),
    },
    { ...treatment, node: card("Treatment by subtype", treatment.node) },
    { ...more, node: card(null, folded("Horizons, late entry, survey design and more", false, more.node)) },
  ];
}
