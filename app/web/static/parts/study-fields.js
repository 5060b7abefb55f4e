// The training form's fields that decide which patients and inputs a model gets. Each is a `node` and a `read`.
import { card, el, folded, hint, link, note } from "../dom.js";
import { mapName } from "../words.js";
import { columnChoice } from "./column-choice.js";
import { isBirthDate } from "./column-options.js";
import { checkbox } from "./fields.js";
import { JOB_LABELS, jobFields } from "./job-labels.js";
import { pick, resolve } from "./schema-fields.js";

const ADJUSTING = {
  label: JOB_LABELS.get("adjust_for"),
  description:
    "The subtypes will be net of these, so that they do not just repeat them. None may change between visits.",
};
const AUTOMATIC = "If none is chosen, look past a category that the subtypes only repeat";
const CODE_KINDS = [
  ["dx", "diagnoses"],
  ["pr", "procedures"],
];
const OF_VISITS = ["zero_codes", "merge_within", "min_visits"];
const OF_CODES = ["zero_codes", "min_code_patients", "required_codes", "min_required_codes"];
const MOST_MISSING = 0.5;

// By dataset. What was set for training outlasts a visit to another page, and trying settings starts from it.
export const unsent = new Map();

/** It is open if anything in it is set, so that no setting goes unseen. */
export function section(title, { node, read }, open = false) {
  return card(null, folded(title, open || Object.keys(read()).length > 0, node));
}

export const hasCodes = ({ columns }) => columns.some(({ type, role }) => type === "code" && role === "input");
export const hasVisits = ({ columns }) => columns.some(({ part, role }) => part === "visits" && role === "input");

/** Survival is compared from the window's end, so that no input comes from the follow-up. */
export const needsWindow = (dataset) => hasVisits(dataset) && dataset.options.survival?.origin === "time_zero";

export function frameFields(plan, dataset, asked, isWindowNeeded = false) {
  const isCoded = hasCodes(dataset) || dataset.layout === "events" || dataset.standards.length > 0;
  const all = resolve(plan.frame).properties;
  const given = jobFields(all, asked.frame).read();
  const idle = [...(dataset.n_visits ? [] : OF_VISITS), ...(isCoded ? [] : OF_CODES)];
  const properties = pick(all, (name) => name in given || !idle.includes(name));
  const { dated, time_unit: unit } = dataset.conventions;
  const holdsTime = ({ role, type }) =>
    ["input", "anchor", "covariate"].includes(role) && (dated ? type === "date" : ["real", "count"].includes(type));
  const choices = dataset.columns.filter(holdsTime).map(({ name }) => [name, name]);
  const { node, read } = jobFields({ ...properties, zero_column: { ...properties.zero_column, choices } }, asked.frame);
  const advice = note(
    "caution",
    "Set where the window closes, or the report cannot compare survival between subtypes.",
  );
  const advise = () => (advice.hidden = !isWindowNeeded || "end" in read());
  advise();
  const about = hint(`Times are in ${unit}. A * at the end of a code matches any rest.`);
  return { node: el("div", { oninput: advise }, about, node, advice), read };
}

export function groupingFields(plan, maps, asked) {
  const choices = maps.filter((map) => map.maps_to === "groups").map((map) => [map.id, mapName(map)]);
  const properties = {
    code_map_id: { ...plan.code_map_id, choices },
    roll_up: plan.roll_up,
    code_kind: { choices: CODE_KINDS, description: "Needed only where a bare ICD-9 code could be either." },
  };
  const { node, read } = jobFields(properties, asked);
  return { node: [hint("Upload a map under ", link("code-maps", "Code maps"), "."), node], read };
}

/** No column leaves the choice to the job, so forbidding it needs a field of its own. */
export function adjustingFields({ columns }, { adjust_for: asked }) {
  const choice = columnChoice("adjust_for", adjustable(columns), ADJUSTING, asked);
  const automatic = checkbox(AUTOMATIC, asked?.length !== 0);
  return {
    node: [choice.node, automatic.node],
    read: () => ({ ...(!automatic.box.checked && { adjust_for: [] }), ...choice.read() }),
  };
}

/** A column that stands on most visits' rows may be one that never changes, such as sex. */
function adjustable(columns) {
  const usable = ({ role, type }) => ["input", "covariate", "site"].includes(role) && !["code", "date"].includes(type);
  const mayBeConstant = ({ part, missing }) => part === "record" || missing <= MOST_MISSING;
  const names = columns.filter((column) => usable(column) && mayBeConstant(column)).map(({ name }) => name);
  const hasAge = columns.some(({ name }) => name.toLowerCase() === "age");
  return !hasAge && columns.some(isBirthDate) ? ["age", ...names] : names;
}
