// Choosing some of a dataset's columns for one of a job's fields.
import { el, hint, row } from "../dom.js";
import { checkbox } from "./fields.js";
import { schemaFields } from "./schema-fields.js";

const MOST_CHECKBOXES = 60;

/** Like `schemaFields`, for the one field `option`. Among very many columns, their names are typed. */
export function columnChoice(option, names, { label, description }, chosen = []) {
  if (names.length > MOST_CHECKBOXES)
    return schemaFields({ [option]: { type: "array", label, description } }, { [option]: chosen });
  const boxes = [...new Set([...names, ...chosen])].map((name) => ({ name, ...checkbox(name, chosen.includes(name)) }));
  const choices = boxes.length ? row(boxes.map(({ node }) => node)) : hint("This dataset has no such column.");
  const ticked = () => boxes.filter(({ box }) => box.checked).map(({ name }) => name);
  return {
    node: el("fieldset", { "data-option": option }, el("legend", {}, label), hint(description), choices),
    read: () => (ticked().length ? { [option]: ticked() } : {}),
  };
}
