import { form, submit } from "../actions.js";
import { call, every, get, waitFor } from "../api.js";
import { card, el, fill, hint, note, row } from "../dom.js";
import { actorLabel, administration, patientIdsField } from "../parts/administration.js";
import { badge, pagedTable } from "../parts/table.js";
import { counted, moment } from "../words.js";

const ABOUT =
  "They are removed from every dataset, member list and assignment result. Models and reports hold no patient's row " +
  "and stay as they are, so train again to remove a patient's influence. Backups are not reached.";
const NONE_FOUND =
  "Nothing was erased, since nothing here holds any of these ids. Check their spelling, and that each has its own line.";

const isPending = (erasure) => erasure.status === "pending";
const hasFound = ({ datasets, models, results }) => datasets + models + results > 0;

export async function erasuresPage(signal) {
  const { top, keys } = await administration("admin/erasures");
  const list = pagedTable(["Asked", "By", "Status", "Erased from"], (one) => cellsOf(one, keys), "None yet.");
  const [ids, outcome] = [patientIdsField({ required: true }), el("div", { role: "status" })];
  let erasures = [];

  // Each is asked for alone, since asking for the list again and again would fill the audit trail.
  async function update() {
    for (const erasure of erasures.filter(isPending)) Object.assign(erasure, await get(`erasures/${erasure.id}`));
    list.show(erasures);
    return !erasures.some(isPending);
  }

  async function load() {
    erasures = await every("erasures");
    list.show(erasures, 0);
    // If this fails the list only stops moving, and an erasure goes on.
    if (erasures.some(isPending)) waitFor(update, signal).catch(() => {});
  }

  async function erase() {
    fill(outcome);
    const asked = [...new Set(ids.read())];
    if (!asked.length) throw new Error("Give at least one patient's id.");
    if (!confirm(`Erase ${counted(asked.length, "patient")} from every dataset? This cannot be undone.`)) return;
    const erasure = await call("POST", "erasures", { patient_ids: asked });
    if (isPending(erasure) || hasFound(erasure)) entry.reset();
    fill(outcome, told(erasure));
    await load();
  }

  const entry = form(erase, ids.node, row(submit("Erase")));
  await load();
  const anonymous = hint("No erasure shows whom it erased.");
  return [top, card("Erase patients", hint(ABOUT), entry, outcome), card("Erasures", anonymous, list.node)];
}

function told(erasure) {
  if (isPending(erasure)) return note("caution", "The erasure has begun, and goes on by itself. Its status is below.");
  return hasFound(erasure) ? note("good", `Erased from ${reach(erasure)}.`) : note("caution", NONE_FOUND);
}

function reach({ datasets, models, results }) {
  return `${counted(datasets, "dataset")}, ${counted(models, "member list")} and ${counted(results, "result")}`;
}

function cellsOf(erasure, keys) {
  const detail = erasure.finished_at ? moment(erasure.finished_at) : erasure.waiting_for;
  return [
    moment(erasure.created_at),
    actorLabel(erasure.actor, keys),
    [badge(erasure.status), detail && el("small", {}, detail)],
    hasFound(erasure) ? reach(erasure) : "Nothing",
  ];
}
