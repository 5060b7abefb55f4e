import { button, download, form, submit } from "../actions.js";
import { call } from "../api.js";
import { card, el, fill, hint, row } from "../dom.js";
import { actorLabel, administration, patientIdsField } from "../parts/administration.js";
import { field, grid } from "../parts/fields.js";
import { badge, table } from "../parts/table.js";
import { counted, moment, shortId, titled } from "../words.js";

const HEADINGS = ["When", "Who", "Did", "Patient", "Status"];
const PAGE_ENTRIES = 50;
const HASH_DIGITS = 8;
const STORED_ID = /^[0-9a-f]{32}$/;

export async function auditPage(signal) {
  const { top, keys } = await administration("admin/audit");
  const [ids, list] = [patientIdsField(), el("div")];
  const search = () => showEntries(list, keys, ids.read());
  await search();
  const about = hint("The trail holds a keyed hash of each id, and never the id. Leave this blank to see all entries.");
  const searching = card("Find patients' entries", about, form(search, ids.node, row(submit("Search"))));
  return [top, el("div", { class: "halves" }, searching, card("Export", exportForm(signal))), card("Entries", list)];
}

/** The trail is too long to fetch whole. `cursors` lead to the page that is shown, and are its way back. */
async function showEntries(list, keys, ids, cursors = []) {
  const query = `limit=${PAGE_ENTRIES}${cursors.length ? `&cursor=${cursors.at(-1)}` : ""}`;
  // The ids travel in the body, since addresses get logged.
  const { entries, next } = await (ids.length
    ? call("POST", `audit/search?${query}`, { patient_ids: ids })
    : call("GET", `audit?${query}`));
  const turn = (text, path) =>
    button(text, async () => {
      await showEntries(list, keys, ids, path);
      list.querySelector("[role=status]").focus();
    });
  const whose = ids.length ? ` about ${counted(ids.length, "patient")}` : "";
  const said = entries.length ? `Entries${whose}, newest first, in your time zone.` : `There is no entry${whose}.`;
  const rows = entries.map((entry) => cellsOf(entry, keys));
  fill(
    list,
    el("p", { class: "hint", role: "status", tabindex: -1 }, said),
    rows.length > 0 && table(HEADINGS, rows),
    row(cursors.length > 0 && turn("Newer", cursors.slice(0, -1)), next && turn("Older", [...cursors, next])),
  );
}

function cellsOf({ created_at, actor, address, action, resource, status, patient_hash: hash, subtype, flags }, keys) {
  const answer = [subtype !== null && `Subtype ${subtype}`, flags].filter(Boolean).join(" · ");
  return [
    moment(created_at, "medium"),
    [actorLabel(actor, keys), address && el("small", {}, address)],
    [titled(action), resource && el("small", {}, STORED_ID.test(resource) ? shortId(resource) : resource)],
    [hash ? el("code", {}, hash.slice(0, HASH_DIGITS)) : "–", answer && el("small", {}, answer)],
    status < 400 ? badge("done") : badge("failed", `${status < 500 ? "Refused" : "Failed"} (${status})`),
  ];
}

function exportForm(signal) {
  const [first, last] = [0, 1].map(() => el("input", { type: "date", min: "2000-01-01", max: "2999-12-31" }));
  const save = () => {
    if (first.value && last.value && first.value > last.value) throw new Error("The last day lies before the first.");
    const period = new URLSearchParams({
      ...(first.value && { since: midnight(first.value, 0) }),
      ...(last.value && { until: midnight(last.value, 1) }),
    });
    return download(`audit/export?${period}`, "audit-trail.ndjson", signal);
  };
  const about = hint("A line of JSON for each entry, oldest first. Leave the days blank for the whole trail.");
  return form(save, about, grid(field("First day", first), field("Last day", last)), row(submit("Download", null)));
}

/** In the browser's time zone, in which the entries are shown. */
function midnight(day, daysLater) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + daysLater);
  return date.toISOString();
}
