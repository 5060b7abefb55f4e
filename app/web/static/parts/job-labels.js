// What the training form calls a job's fields, so that a message about one can call it the same.
import { FRAME_LABELS } from "../words.js";
import { COLUMN_LABELS } from "./column-options.js";
import { schemaFields } from "./schema-fields.js";

export const JOB_LABELS = new Map([
  ...COLUMN_LABELS,
  ...Object.entries({
    ...FRAME_LABELS,
    n_subtypes: "Number of subtypes",
    stages: "Stages",
    adjust_for: "Adjust for",
    code_map_id: "Code map",
    roll_up: "Roll codes up to their",
    code_kind: "Codes without a prefix are",
    targets: "Targets",
    labels: "True subtypes",
    earlier_model: "Keep the subtype numbers and names of",
  }),
]);

export function jobFields(properties, values) {
  const labelled = Object.entries(properties).map(([name, own]) => [name, { ...own, label: JOB_LABELS.get(name) }]);
  return schemaFields(Object.fromEntries(labelled), values);
}
