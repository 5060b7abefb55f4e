// What the pages for keys, the audit trail and erasures share.
import { every, mayAdminister } from "../api.js";
import { el, heading, tabs } from "../dom.js";
import { shortId } from "../words.js";
import { field, linesOf } from "./fields.js";

const PAGES = [
  ["admin", "Keys"],
  ["admin/audit", "Audit trail"],
  ["admin/erasures", "Erasures"],
];

/** The top of each page, and the project's keys. */
export async function administration(path) {
  if (!mayAdminister()) throw new Error("This page needs a key of the scope `admin`.");
  const top = [
    heading("Administration", "All of this covers your project alone."),
    tabs("Administration", PAGES, path),
  ];
  return { top, keys: await every("keys") };
}

/** Two keys may share a name. */
export const keyLabel = ({ id, name }) => [name, el("small", {}, `Key ${shortId(id)}`)];

export function actorLabel(actor, keys) {
  const key = keys.find(({ id }) => id === actor);
  if (key) return keyLabel(key);
  return actor === "operator" ? "The server's own key" : (actor ?? "–");
}

/** A spelling checker may send what is typed to another host. */
export function patientIdsField(attributes = {}) {
  const input = el("textarea", { rows: 3, spellcheck: "false", ...attributes });
  return { node: field("Patient ids", input, "One on each line, as in the files."), read: () => linesOf(input.value) };
}
