// The features and visits that favour a patient's subtype, and how the subtype stood over time.
import { el, hint } from "../dom.js";
import { percent } from "../words.js";
import { bar, subtypeLabel, table } from "./table.js";

const compact = (headings, rows) => table(headings, rows, { stacking: false });

export function explanation(explained, model, inputs, withConfidence) {
  const { subtype, runner_up: runnerUp, features, visits, history, complete } = explained;
  const [own, other] = [subtype, runnerUp].map((number) => el("strong", {}, model.subtypes[number].name));
  const time = inputs.dated ? "Visit" : `Visit (${inputs.time_unit})`;
  const largest = Math.max(...[...features, ...visits].map(({ weight }) => weight));
  const weighed = ({ weight }) => bar(weight / largest, weight.toFixed(2), subtype);
  const stretch = (visit) => (visit.time === visit.until ? String(visit.time) : `${visit.time} to ${visit.until}`);
  const stood = (step) =>
    step.subtype === null
      ? [String(step.time), "None yet", "–"]
      : [String(step.time), subtypeLabel(model.subtypes[step.subtype]), percent(step.confidence)];
  const shown = (cells) => (withConfidence ? cells : cells.slice(0, -1));
  const part = (title, headings, rows) =>
    rows.length > 0 && el("div", {}, el("h3", {}, title), compact(headings, rows));
  return [
    hint("What favours ", own, " over the runner-up, ", other, ". A weight is the log odds lost if it were unknown."),
    features.length
      ? compact(
          ["Feature", "Weight"],
          features.map((one) => [one.text, weighed(one)]),
        )
      : el("p", {}, "No single feature stands out."),
    features.length > 0 &&
      hint("“High” and “low” are relative to the patients that the model was trained on, not to a clinical range."),
    el(
      "div",
      { class: "halves" },
      part(
        "The visits that count most",
        [time, "Weight"],
        visits.map((one) => [stretch(one), weighed(one)]),
      ),
      part("The subtype after each visit", shown([time, "Subtype", "Confidence"]), history.map(stood).map(shown)),
    ),
    !complete && hint("The record is too long to try each feature and visit alone, so some may be missed."),
  ];
}
