import { form, go, submit } from "../actions.js";
import { call, every, get } from "../api.js";
import { card, el, fill, heading, hint, link, note } from "../dom.js";
import { METHODS } from "../methods.js";
import { modelChoices, namedModels } from "../parts/catalogue.js";
import { drafts } from "../parts/drafts.js";
import { eligibilityPreview } from "../parts/eligibility.js";
import { radios } from "../parts/fields.js";
import { jobFields } from "../parts/job-labels.js";
import { pick, propertiesOf, schemaFields } from "../parts/schema-fields.js";
import {
  adjustingFields,
  frameFields,
  groupingFields,
  hasCodes,
  hasVisits,
  needsWindow,
  section,
  unsent,
} from "../parts/study-fields.js";
import { counted, datasetName } from "../words.js";

const CHOICES = Object.entries(METHODS).map(([method, { label, summary }]) => [method, label, summary]);
const NUMBER = {
  placeholder: "Automatic",
  description: "Left blank, the data decide, and the answer may be that there are none.",
};
const STAGES = {
  description:
    "For patients who are first seen at different points of their illness. Each gets a stage on their subtype's course.",
};
// A cross-validation says nothing about these, so they stay as they were typed.
const OF_SUBTYPES = ["n_subtypes", "stages", "adjust_for", "earlier_model"];
const SHOWN_NAMES = 12;

/** With a job's id, the form starts from that job's request. */
export async function trainPage(signal, id, jobId) {
  const [dataset, job, models, maps, plan] = await Promise.all([
    get(`datasets/${id}`),
    jobId && get(`jobs/${jobId}`),
    namedModels(),
    every("code-maps"),
    propertiesOf("JobRequest"),
  ]);
  if (dataset.status !== "ready") throw new Error(`The dataset is not ready: its status is ${dataset.status}.`);
  const asked = job ? await requestFrom(job) : (unsent.get(id) ?? {});
  const method = await methodFields(dataset, asked);
  const stages = hasVisits(dataset) && { stages: { ...plan.stages, ...STAGES } };
  const subtyping = jobFields({ n_subtypes: { ...plan.n_subtypes, ...NUMBER }, ...stages }, asked);
  const frame = frameFields(plan, dataset, asked, needsWindow(dataset));
  const grouping = groupingFields(plan, maps, asked);
  const adjusting = adjustingFields(dataset, asked);
  const other = jobFields(otherProperties(plan, models), asked);
  const study = () => ({ dataset_id: id, frame: frame.read(), ...grouping.read(), ...adjusting.read() });
  const request = () => ({ ...study(), ...method.read(), ...subtyping.read(), ...other.read() });
  const eligibility = eligibilityPreview(study, signal);

  async function start() {
    const started = await call("POST", "jobs", request());
    unsent.delete(id);
    if (!signal.aborted) go(`jobs/${started.id}`);
  }

  const whole = form(
    start,
    card(null, method.node, subtyping.node, hint(heldBack(dataset))),
    section("Study frame: time window and criteria", frame, needsWindow(dataset)),
    card("Who is eligible", eligibility.node),
    hasCodes(dataset) && section("Groups of codes", grouping),
    section("Net of age, sex or site", adjusting),
    section("Parameters of the method", method.params),
    section("Seed, targets and earlier models", other),
    el("div", { class: "row sticky" }, submit("Train"), eligibility.summary),
  );
  whole.addEventListener("input", eligibility.update);
  whole.addEventListener("change", () => unsent.set(id, request()));
  if (job) unsent.set(id, request());
  return [
    heading(
      "Train a model",
      [link(`datasets/${id}`, datasetName(dataset)), ` · ${counted(dataset.n_patients, "patient")}`],
      link(`datasets/${id}/trials`, "Try settings first", "button"),
    ),
    drafts.read(id) &&
      note("caution", "Your corrections are not applied. ", link(`datasets/${id}`, "Apply them first"), "."),
    whole,
  ];
}

/** A cross-validation hands on its best rank and penalty. A penalty of 0 only says that nothing is penalised. */
async function requestFrom({ id, kind, request, dataset_id: datasetId }) {
  if (kind !== "cross_validate") return request;
  const { rank, penalty } = (await get(`jobs/${id}/result`)).best;
  return {
    ...request,
    ...pick(unsent.get(datasetId) ?? {}, (name) => OF_SUBTYPES.includes(name)),
    params: { ...request.params, rank, ...((penalty > 0 || request.params.penalties) && { penalty }) },
  };
}

async function methodFields(dataset, asked) {
  let chosen = asked.method ?? (hasVisits(dataset) ? "tlstm" : "glrm");
  const params = {};
  for (const [name, own] of Object.entries(METHODS)) {
    params[name] = schemaFields(await propertiesOf(own.params), name === chosen ? asked.params : {});
  }
  const paramsNode = el("div", {}, params[chosen].node);
  const choose = (method) => {
    chosen = method;
    fill(paramsNode, params[chosen].node);
  };
  return {
    node: radios("Method", CHOICES, chosen, choose),
    read: () => ({ method: chosen, params: params[chosen].read() }),
    params: { node: paramsNode, read: () => params[chosen].read() },
  };
}

function otherProperties(plan, models) {
  const earlier = { choices: modelChoices(models.filter((one) => one.n_subtypes)) };
  return { ...pick(plan, (name) => ["seed", "targets"].includes(name)), earlier_model: earlier };
}

function heldBack({ columns }) {
  const outcomes = columns.filter((column) => column.role === "outcome").map((column) => column.name);
  if (!outcomes.length) return "No column is marked as an outcome.";
  const listed = outcomes.length > SHOWN_NAMES ? counted(outcomes.length, "column") : outcomes.join(", ");
  return `Held back as outcomes: ${listed}.`;
}
