// A model's answer for one patient, in plain words.
import { button, later, refresh } from "../actions.js";
import { get, mayOnlyLookUp, send } from "../api.js";
import { bullets, card, el, facts, hint, link, note, waiting } from "../dom.js";
import { counted, percent, rounded, shortId, some } from "../words.js";
import { isImported } from "./catalogue.js";
import { readReport, verdictBadge } from "./evidence.js";
import { explanation } from "./explanation.js";
import { subtypeLabel } from "./table.js";

const FLAGS = {
  no_data: "Nothing that the model reads was given, or nothing within its time window.",
  not_eligible: "The patient does not meet the study's criteria, so the model does not apply.",
  unknown_features: "Some fields or codes are unknown to the model, and were left out.",
  unknown_levels: "Some values are not among the levels seen in training, and count as missing.",
  unknown_units: "Some values are in units that cannot be converted, and were left out.",
  unread_records: "Some drugs or diagnoses could not be read, so their like count as unknown.",
  unknown_covariates: "A covariate, such as the site, is missing or new to the model. An average one was assumed.",
  out_of_distribution: "The patient is unlike those that the model was trained on. Check the values and their units.",
  ambiguous: "The patient lies between subtypes: another fits almost as well.",
  no_stage:
    "No stage can be given: this subtype was not seen to progress, or nothing that marks its course was measured.",
};
const CRITERIA = {
  time_zero: () => "Nothing was given that sets time zero.",
  min_age: (frame) => `The age at time zero is unknown or below ${frame.min_age}.`,
  max_age: (frame) => `The age at time zero is unknown or above ${frame.max_age}.`,
  required_codes: (frame) => `The study requires codes that are lacking: ${some(frame.required_codes)}.`,
  min_visits: (frame) => `The study needs at least ${counted(frame.min_visits, "visit")} in its window.`,
  min_values: (frame) => `The study needs at least ${counted(frame.min_values, "value")} in its window.`,
};

/**
 * `name` is an id or an alias, which may have moved since the form for `formModel` was made.
 * The patient goes as the text that was typed, so that the server judges it as it would an EHR's.
 * A blob is a FHIR Bundle, which only gets a subtype.
 */
export async function answer(name, formModel, patient, signal) {
  const model = await get(`models/${name}`);
  const isBundle = patient instanceof Blob;
  const type = isBundle ? "application/fhir+json" : "application/json";
  const ask = async (path, body) => (await send("POST", `models/${path}`, { body, type })).json();
  const assigned = (isBundle || model.n_subtypes !== null) && (await ask(`${name}/assign`, patient));
  if (assigned && assigned.model_id !== model.id) throw new Error(`${name} is being moved. Look up again.`);
  const predicted =
    !isBundle && model.targets.length > 0 && (await ask(`${model.id}/predict`, `{"patients": [${patient}]}`));
  const inputs = () => get(`models/${model.id}/inputs`);
  const staged = assigned.stage != null && stage(assigned, (await inputs()).time_unit);
  const explain = async () => {
    const [found, known] = await Promise.all([ask(`${model.id}/explain`, patient), inputs()]);
    return explanation(found, model, known, assigned.verdict !== "none");
  };
  const source = () =>
    hint(`From the model ${shortId(model.id)}${name === model.id ? "" : `, under the alias ${name}`}.`);
  const moved = `${name} has moved to another model, which may read other features. `;
  return [
    model.id !== formModel.id && note("caution", moved, button("Show its form", refresh, { class: "quiet" })),
    assigned && card("Answer", assignment(assigned, model, signal), source()),
    staged && card("Stage", staged),
    predicted && card("Predictions", predictions(predicted.predictions[0].values), source()),
    !isBundle &&
      model.n_subtypes > 1 &&
      assigned.subtype !== null &&
      card("Why this subtype", later(waiting("Explaining"), explain())),
  ];
}

function assignment(assigned, model, signal) {
  const { subtype, verdict, visits_outside_window: outside } = assigned;
  const remarks = [
    ...assigned.flags.map((flag) => FLAGS[flag] ?? flag),
    ...assigned.failed_criteria.map((criterion) => CRITERIA[criterion](model.frame)),
    ...(outside > 0 ? [`Left out, as outside the study's window: ${counted(outside, "visit")}.`] : []),
  ];
  const cautions = remarks.length > 0 && note("caution", bullets(remarks));
  if (subtype === null) return [el("p", { class: "lead" }, "No subtype can be given"), cautions];
  if (model.n_subtypes === 1) return [el("p", { class: "lead" }, "This model has no subtypes to tell apart"), cautions];
  const judged = (report) => support(report.verdict, assigned.confidence, model);
  const reported = () => readReport(model, signal).catch(() => assigned);
  return [
    el("p", { class: "lead" }, subtypeLabel(model.subtypes[subtype])),
    verdict || mayOnlyLookUp() || isImported(model)
      ? judged(assigned)
      : later(judged(assigned), reported().then(judged)),
    cautions,
  ];
}

/** Where nothing supports the subtypes, a confidence would only mislead. */
function support(verdict, confidence, model) {
  const report = mayOnlyLookUp() ? "the report" : link(`models/${model.id}`, "the report");
  const judgement = verdict || isImported(model) ? verdictBadge({ verdict }) : "The report is not ready";
  const evidence = ["Evidence for these subtypes", judgement];
  if (verdict === "none")
    return [facts([evidence]), note("bad", "Do not rely on this subtype: ", report, " finds no support for it.")];
  const meaning = "Confidence is the model's own probability of this subtype, and holds only as far as ";
  return [facts([evidence, ["Confidence", percent(confidence)]]), hint(meaning, report, " supports the subtypes.")];
}

function stage(assigned, unit) {
  const interval = `${rounded(assigned.stage_low)} to ${rounded(assigned.stage_high)}`;
  return [
    facts([
      ["At the latest visit", `${rounded(assigned.stage)} ${unit}`],
      ["95% interval", `${interval} ${unit}`],
      ["At the first visit", `${rounded(assigned.entry_stage)} ${unit}`],
    ]),
    hint(
      "A stage is the time that a usual patient of this subtype takes to get this far. It counts from about the earliest " +
        "point at which patients were seen, and not from the onset.",
    ),
  ];
}

function predictions(values) {
  const shown = (value) => {
    if (typeof value === "number") return rounded(value);
    if (Array.isArray(value)) return bullets(value.map((step) => [`At ${step.time}: `, shown(step.value)]));
    return value ? bullets(Object.entries(value).map(([level, chance]) => `${level}: ${percent(chance)}`)) : "None";
  };
  return [
    facts(Object.entries(values).map(([target, value]) => [target, shown(value)])),
    hint("For a yes-or-no target, the number is the probability of yes."),
  ];
}
