// How numbers, dates and the API's terms read on a page.
import { METHODS } from "./methods.js"; // written by the server

const SHOWN_NAMES = 6;

export const FRAME_LABELS = {
  zero_column: "Time zero: from a column",
  zero_codes: "Time zero: first of these codes",
  start: "Window opens at",
  end: "Window closes at",
  merge_within: "Merge records within",
  include_codes: "Use only these codes",
  exclude_codes: "Leave out",
  required_codes: "Required codes",
  min_code_patients: "Fewest patients for a code",
  min_age: "Youngest age",
  max_age: "Oldest age",
  min_required_codes: "Fewest required codes",
  min_visits: "Fewest visits",
  min_values: "Fewest values",
};

export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const countOrRange = ({ at_least: least, at_most: most }) =>
  least === most ? count(least) : `${count(least)} to ${count(most)}`;
export const rounded = (number) => Number(number.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 12 });
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const titled = (name) => capital(name.replaceAll("_", " "));
export const methodName = (method) => METHODS[method].label;
export const shortId = (id) => id.slice(-6);

export const mapName = ({ id, name }) => name ?? `Map ${shortId(id)}`;

/** A file's name is no title, since it may be a patient's. */
export function datasetName({ id, name, standards }) {
  return name ?? `${standards.length ? `${standards.join(" and ")} dataset` : "Dataset"} ${shortId(id)}`;
}

/** The first few. */
export function some(names) {
  const more = names.length > SHOWN_NAMES ? ` and ${count(names.length - SHOWN_NAMES)} more` : "";
  return names.slice(0, SHOWN_NAMES).join(", ") + more;
}

/** Rounding never claims none or all, and takes a half as the report does. */
export function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  if (share > 0.99 && share < 1) return ">99%";
  return `${(100 * share).toLocaleString("en", { maximumFractionDigits: 0, roundingMode: "halfEven" })}%`;
}

export function moment(iso, timeStyle = "short") {
  return new Date(iso).toLocaleString("en-GB", { dateStyle: "medium", timeStyle });
}

/** It is an estimate, so it claims no more than minutes. */
export function timeLeft(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return "under a minute left";
  return `about ${minutes < 120 ? counted(minutes, "minute") : counted(Math.round(minutes / 60), "hour")} left`;
}

export function trainedOn({ n_patients: patients, sampled_from: all }) {
  return counted(patients, "patient") + (all ? `, sampled from ${count(all)}` : "");
}

export function subtypeCount(model) {
  if (model.n_subtypes === null) return "predictions only";
  return model.n_subtypes === 1 ? "no subtypes" : counted(model.n_subtypes, "subtype");
}

export function timeWindow(frame, unit = "time units") {
  const zero = frame.zero_column ?? (frame.zero_codes.length ? `the first ${frame.zero_codes.join(" or ")}` : null);
  const from = zero ?? "the first record";
  if (frame.end !== null) return `${frame.start} to ${frame.end} ${unit} from ${from}`;
  return frame.start ? `${frame.start} ${unit} or more from ${from}` : `from ${from} onwards`;
}

export const levelName = (level, labels) => (Object.hasOwn(labels, level) ? labels[level] : level);
