// Starts a job that scores settings before any model is trained. The job's page shows its result.
import { form, go, submit } from "../actions.js";
import { call, every, get } from "../api.js";
import { card, el, fill, heading, link, row } from "../dom.js";
import { columnChoice } from "../parts/column-choice.js";
import { radios } from "../parts/fields.js";
import { JOB_LABELS, jobFields } from "../parts/job-labels.js";
import { pick, propertiesOf, resolve, schemaFields } from "../parts/schema-fields.js";
import { frameFields, groupingFields, hasCodes, hasVisits, section, unsent } from "../parts/study-fields.js";
import { TRIALS } from "../parts/trial-results.js";
import { datasetName } from "../words.js";

const ABOUT = {
  cross_validate: "Which rank and penalty of a GLRM best fill in values that were hidden from it, beside PCA.",
  compare: "Whether the T-LSTM does better than other recurrent networks and a linear model, on unseen patients.",
};
const CHOICES = Object.entries(TRIALS).map(([kind, { label }]) => [kind, label, ABOUT[kind]]);
const GRID = ["ranks", "penalties", "folds"];
const UNUSED = ["rank", "penalty", "clustering", "view", "spread"];
const TARGETS = { label: JOB_LABELS.get("targets"), description: "The outcomes that each network is to predict." };
const LABELS = "An outcome that holds the true subtypes, if they are known. It needs no targets.";

/** With a job's id, the form starts from that job's request, and otherwise from the training form's frame. */
export async function trialsPage(signal, id, jobId) {
  const [dataset, job, maps, plan] = await Promise.all([
    get(`datasets/${id}`),
    jobId && get(`jobs/${jobId}`),
    every("code-maps"),
    propertiesOf("JobRequest"),
  ]);
  if (dataset.status !== "ready") throw new Error(`The dataset is not ready: its status is ${dataset.status}.`);
  const asked = job?.request ?? unsent.get(id) ?? {};
  const paramsOf = (kind) => (job?.kind === kind ? asked.params : {});
  const own = {
    cross_validate: await crossValidationFields(paramsOf("cross_validate")),
    compare: await comparisonFields(dataset, plan, asked, paramsOf("compare")),
  };
  const frame = frameFields(plan, dataset, asked);
  const grouping = groupingFields(plan, maps, asked);
  const seed = jobFields({ seed: plan.seed }, asked);
  let kind = TRIALS[job?.kind] ? job.kind : hasVisits(dataset) ? "compare" : "cross_validate";
  const place = el("div", {}, own[kind].node);
  const choose = (chosen) => {
    kind = chosen;
    fill(place, own[kind].node);
  };
  const start = async () => {
    const request = { kind, dataset_id: id, frame: frame.read(), ...grouping.read(), ...seed.read() };
    const started = await call("POST", "jobs", { ...request, ...own[kind].read() });
    if (!signal.aborted) go(`jobs/${started.id}`);
  };
  return [
    heading("Try settings", [link(`datasets/${id}`, datasetName(dataset)), " · This gives scores, and makes no model"]),
    form(
      start,
      card(null, radios("What to try", CHOICES, kind, choose)),
      place,
      section("Study frame: time window and criteria", frame),
      hasCodes(dataset) && section("Groups of codes", grouping),
      section("Seed", seed),
      row(submit("Score the settings")),
    ),
  ];
}

async function crossValidationFields(params) {
  const properties = await propertiesOf("CrossValidationParams");
  const tried = schemaFields(
    pick(properties, (name) => GRID.includes(name)),
    params,
  );
  const fixed = schemaFields(
    pick(properties, (name) => ![...GRID, ...UNUSED].includes(name)),
    params,
  );
  return {
    node: [card(null, tried.node), section("Other parameters of the GLRM", fixed)],
    read: () => ({ params: { ...tried.read(), ...fixed.read() } }),
  };
}

async function comparisonFields({ columns }, plan, asked, params) {
  const { training, ...design } = await propertiesOf("CompareParams");
  const outcomes = columns.filter(({ role }) => role === "outcome").map(({ name }) => name);
  const targets = columnChoice("targets", outcomes, TARGETS, asked.targets);
  const labels = { choices: outcomes.map((name) => [name, name]), description: LABELS };
  const number = { ...plan.n_subtypes, description: "Left blank, as many as the true subtypes." };
  const truth = jobFields({ labels, n_subtypes: number }, asked.kind === "compare" ? asked : {});
  const splits = schemaFields(design, params);
  const network = schemaFields(
    pick(resolve(training).properties, (name) => name !== "cell"),
    params.training,
  );
  return {
    node: [card(null, targets.node, truth.node, splits.node), section("How every network is trained", network)],
    read: () => ({ ...targets.read(), ...truth.read(), params: { ...splits.read(), training: network.read() } }),
  };
}
