import { form, go, submit } from "../actions.js";
import { call, every, get } from "../api.js";
import { card, el, fill, folded, heading, hint, link, note } from "../dom.js";
import { METHODS } from "../methods.js";
import { modelChoices, namedModels } from "../parts/catalogue.js";
import { drafts } from "../parts/drafts.js";
import { radios } from "../parts/fields.js";
import { pick, propertiesOf, resolve, schemaFields } from "../parts/schema-fields.js";
import { FRAME_LABELS, counted, datasetName, shortId } from "../words.js";

const CHOICES = Object.entries(METHODS).map(([method, { label, summary }]) => [method, label, summary]);
const NUMBER = {
  label: "Number of subtypes",
  placeholder: "Automatic",
  description: "Left blank, the data decide, and the answer may be that there are none.",
};
const SHOWN_NAMES = 12;

/** With a job's id, the form starts from that job's request. */
export async function trainPage(signal, id, jobId) {
  const [dataset, job, models, maps] = await Promise.all([
    get(`datasets/${id}`),
    jobId && get(`jobs/${jobId}`),
    namedModels(),
    every("code-maps"),
  ]);
  if (dataset.status !== "ready") throw new Error(`The dataset is not ready: its status is ${dataset.status}.`);
  const plan = await propertiesOf("JobRequest");
  const asked = job?.request ?? {};
  const hasVisits = dataset.columns.some((column) => column.part === "visits" && column.role === "input");
  let method = asked.method ?? (hasVisits ? "tlstm" : "glrm");
  const params = {};
  for (const [name, own] of Object.entries(METHODS)) {
    params[name] = schemaFields(await propertiesOf(own.params), name === method ? asked.params : {});
  }
  const number = schemaFields({ n_subtypes: { ...plan.n_subtypes, ...NUMBER } }, asked);
  const frame = schemaFields(frameProperties(plan), asked.frame);
  const other = schemaFields(otherProperties(plan, models, maps), asked);
  const adjusting = adjustingFields(plan, asked);
  const ownParams = el("div", {}, params[method].node);

  function choose(chosen) {
    method = chosen;
    fill(ownParams, params[method].node);
  }

  async function start() {
    const request = { dataset_id: id, method, ...number.read(), frame: frame.read(), params: params[method].read() };
    const started = await call("POST", "jobs", { ...request, ...adjusting.read(), ...other.read() });
    if (!signal.aborted) go(`jobs/${started.id}`);
  }

  const needsWindow = hasVisits && dataset.options.survival?.origin === "time_zero";
  return [
    heading("Train a model", [
      link(`datasets/${id}`, datasetName(dataset)),
      ` · ${counted(dataset.n_patients, "patient")}`,
    ]),
    drafts.read(id) &&
      note("caution", "Your corrections are not applied. ", link(`datasets/${id}`, "Apply them first"), "."),
    form(
      start,
      card(null, radios("Method", CHOICES, method, choose), number.node, hint(roles(dataset))),
      card(
        null,
        folded(
          "Study frame: time window and who is eligible",
          needsWindow,
          frameAdvice(dataset, needsWindow),
          frame.node,
        ),
      ),
      card(null, folded("Net of age, sex or site", Boolean(asked.adjust_for), adjusting.node)),
      card(null, folded("Parameters of the method", false, ownParams)),
      card(null, folded("Seed, targets and earlier models", false, other.node)),
      el("div", { class: "row sticky" }, submit("Train")),
    ),
  ];
}

function frameProperties(plan) {
  const entries = Object.entries(resolve(plan.frame).properties);
  return Object.fromEntries(entries.map(([name, property]) => [name, { ...property, label: FRAME_LABELS[name] }]));
}

/** A blank list leaves the choice to the job, so forbidding it needs a field of its own. */
function adjustingFields(plan, { adjust_for }) {
  const description = "Inputs, covariates or the site that the subtypes are to be net of.";
  const automatic = {
    type: "boolean",
    default: true,
    label: "If none is named, look past a category that the subtypes only repeat",
  };
  const { node, read } = schemaFields(
    { adjust_for: { ...plan.adjust_for, description }, automatic },
    { adjust_for, automatic: adjust_for?.length !== 0 },
  );
  return { node, read: () => ({ adjust_for: read().adjust_for ?? (read().automatic === false ? [] : undefined) }) };
}

function otherProperties(plan, models, maps) {
  const earlier = {
    label: "Keep the subtype numbers and names of",
    choices: modelChoices(models.filter((one) => one.n_subtypes)),
  };
  const grouping = {
    code_map_id: {
      ...plan.code_map_id,
      label: "Code map",
      choices: maps.map((map) => [map.id, map.name ?? shortId(map.id)]),
    },
  };
  return {
    ...pick(plan, (name) => ["seed", "targets"].includes(name)),
    earlier_model: earlier,
    ...(maps.length && grouping),
    roll_up: { ...plan.roll_up, label: "Roll codes up to their" },
    code_kind: plan.code_kind,
  };
}

function frameAdvice(dataset, needsWindow) {
  return [
    needsWindow &&
      note("caution", "Set where the window closes, or the report cannot compare survival between subtypes."),
    hint(`Times are in ${dataset.conventions.time_unit}. A * at the end of a code matches any rest.`),
  ];
}

function roles({ columns }) {
  const outcomes = columns.filter((column) => column.role === "outcome").map((column) => column.name);
  const inputs = counted(columns.filter((column) => column.role === "input").length, "input");
  if (!outcomes.length) return `The model sees ${inputs}. No column is marked as an outcome.`;
  const listed = outcomes.length > SHOWN_NAMES ? counted(outcomes.length, "column") : outcomes.join(", ");
  return `The model sees ${inputs}. Held back as outcomes: ${listed}.`;
}
