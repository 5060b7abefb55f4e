// Replacing a dataset by a new reading of its files, without losing anything or claiming what did not happen.
import { announce } from "../actions.js";
import { call, every } from "../api.js";
import { counted, some } from "../words.js";
import { KEYS, ROLES, columnsOf } from "./column-options.js";
import { heldFiles } from "./held-files.js";
import { upload } from "./uploads.js";

/** Gives the new dataset. `chosenFiles` count only where the page no longer holds the first ones. */
export async function correct(earlier, edits, options, chosenFiles, status, signal) {
  const files = heldFiles.get(earlier.id) ?? chosenFiles;
  const corrected = await upload(files, options, status, signal).catch((error) => {
    throw explained(error, earlier);
  });
  const undone = columnsOf(corrected).find(({ name, role }) => (edits.get(name)?.role ?? role) !== role);
  if (undone) {
    await remove(corrected);
    throw new Error(whyItStays(undone, corrected));
  }
  const why = await reasonToKeep(earlier, corrected);
  if (why) announce(`The changes are applied in a new dataset. The earlier one is kept, since ${why}.`, "caution");
  else await remove(earlier).then(() => announce("The changes are applied."));
  return corrected;
}

async function remove({ id }) {
  await call("DELETE", `datasets/${id}`);
  heldFiles.delete(id);
}

/** The server knows neither that a key was given up, nor that the files were chosen again. */
function explained(error, earlier) {
  const isUnknown = ({ name }) => error.message.match(/(?:no feature|no file has a) column '(.*)'/)?.[1] === name;
  const unknown = columnsOf(earlier).find(isUnknown);
  if (!unknown) return error;
  if (KEYS.includes(unknown.role) && error.message.includes("no feature"))
    return new Error(whyItStays(unknown, earlier));
  if (heldFiles.has(earlier.id)) return error;
  return new Error(`Nothing was applied, since the files that you chose lack ${unknown.name}. Choose all of them.`);
}

function whyItStays({ name, role }, { standards, warnings }) {
  const stays = `Nothing was applied, since ${name} would have the role “${ROLES[role]}”.`;
  if (KEYS.includes(role)) return `${stays} Its name or content marks it so. Give that role to another column first.`;
  const warning = warnings.find((one) => one.includes(`'${name}'`));
  return `${stays} ${warning ?? `That follows from the format, ${standards.join(" or ") || "a table"}.`}`;
}

async function reasonToKeep(earlier, corrected) {
  if (!heldFiles.has(earlier.id)) {
    const kept = new Set(columnsOf(corrected).map(({ name }) => name));
    const lost = columnsOf(earlier).flatMap(({ name }) => (kept.has(name) ? [] : [name]));
    if (lost.length) return `the files that you chose lack ${counted(lost.length, "column")} of it: ${some(lost)}`;
    const same = (size) => earlier[size] === corrected[size];
    if (!(same("n_patients") && same("n_visits"))) return "it has other patients or visits";
    return "the page cannot tell whether you chose the very same files";
  }
  const uses = (await Promise.all([every("jobs"), every("models")])).flat();
  return uses.some((use) => use.dataset_id === earlier.id) ? "a job or model uses it" : null;
}
