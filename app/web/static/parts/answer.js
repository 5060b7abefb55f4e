// A model's answer for one patient, in plain words.
import { later } from "../actions.js";
import { mayOnlyLookUp, send } from "../api.js";
import { bullets, card, el, facts, hint, link, note, waiting } from "../dom.js";
import { counted, percent, rounded } from "../words.js";
import { readReport, verdictBadge } from "./evidence.js";
import { explanation } from "./explanation.js";
import { subtypeLabel } from "./table.js";

const FLAGS = {
  no_data: "Nothing that the model reads was given, or nothing within its time window.",
  not_eligible: "The patient does not meet the study's criteria, so the model does not apply.",
  unknown_features: "Some fields or codes are unknown to the model, and were left out.",
  unknown_levels: "Some values are not among the levels seen in training, and count as missing.",
  unknown_covariates: "A covariate, such as the site, is missing or new to the model. An average one was assumed.",
  out_of_distribution: "The patient is unlike those that the model was trained on. Check the values and their units.",
  ambiguous: "The patient lies between subtypes: another fits almost as well.",
};
const CRITERIA = {
  time_zero: "Nothing was given that sets time zero.",
  min_age: "The age at time zero is unknown or below the study's range.",
  max_age: "The age at time zero is unknown or above the study's range.",
  required_codes: "The codes that the study requires are lacking.",
  min_visits: "Too few visits lie in the study's window.",
  min_values: "Too few values lie in the study's window.",
};
const NOT_READY = "The report is not ready";

/** The patient goes as the text that was typed, so that the server judges it as it would an EHR's. */
export async function answer(model, inputs, patient, signal) {
  const ask = async (route, body) =>
    (await send("POST", `models/${model.id}/${route}`, { body, type: "application/json" })).json();
  const assigned = model.n_subtypes !== null && (await ask("assign", patient));
  const predicted = model.targets.length > 0 && (await ask("predict", `{"patients": [${patient}]}`));
  const explained = (found) => explanation(found, model, inputs);
  return [
    assigned && card("Answer", assignment(assigned, model, signal)),
    predicted && card("Predictions", predictions(predicted.predictions[0].values)),
    model.n_subtypes > 1 &&
      assigned.subtype !== null &&
      card("Why this subtype", later(waiting("Explaining"), ask("explain", patient).then(explained))),
  ];
}

function assignment(assigned, model, signal) {
  const { subtype, confidence, visits_outside_window: outside } = assigned;
  const remarks = [
    ...assigned.flags.map((flag) => FLAGS[flag] ?? flag),
    ...assigned.failed_criteria.map((criterion) => CRITERIA[criterion]),
    ...(outside > 0 ? [`Left out, as outside the study's window: ${counted(outside, "visit")}.`] : []),
  ];
  const cautions = remarks.length > 0 && note("caution", bullets(remarks));
  if (subtype === null) return [el("p", { class: "lead" }, "No subtype can be given"), cautions];
  if (model.n_subtypes === 1) return [el("p", { class: "lead" }, "This model has no subtypes to tell apart"), cautions];
  const awaited = () => later(NOT_READY, readReport(model, signal).then(verdictBadge));
  const verdict = assigned.verdict ? verdictBadge(assigned) : mayOnlyLookUp() ? NOT_READY : awaited();
  return [
    el("p", { class: "lead" }, subtypeLabel(model.subtypes[subtype])),
    facts([
      ["Confidence", percent(confidence)],
      ["Evidence for these subtypes", verdict],
    ]),
    cautions,
    hint(
      "Confidence is the model's own probability of this subtype, and holds only as far as ",
      mayOnlyLookUp() ? "the report" : link(`models/${model.id}`, "the report"),
      " supports the subtypes.",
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
