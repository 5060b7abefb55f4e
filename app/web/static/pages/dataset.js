// How an upload was read. Correcting it reads the same files again with other options.
import { button, form, go, refresh, submit } from "../actions.js";
import { get } from "../api.js";
import { bullets, card, el, facts, fill, folded, heading, hint, link, note, prose, row, waiting } from "../dom.js";
import { inPageWords } from "../messages.js";
import { COLUMN_LABELS, COLUMN_OPTIONS, columnOptions, columnsOf } from "../parts/column-options.js";
import { columnList, columnTable } from "../parts/column-table.js";
import { addPartForm } from "../parts/combining.js";
import { correct } from "../parts/correction.js";
import { drafts } from "../parts/drafts.js";
import { heldFiles, holdAcrossReloads } from "../parts/held-files.js";
import { pick, propertiesOf, uploadFields } from "../parts/schema-fields.js";
import { filePicker, whenRead } from "../parts/uploads.js";
import { count, counted, datasetName, moment, titled } from "../words.js";

const LAYOUTS = { table: "One row a patient", visits: "Visits", events: "Events" };
const ORIGIN = {
  label: "Follow-up time counts from",
  description: "For survival. From time zero, it is compared only once the input window has ended.",
  choices: [
    ["time_zero", "time zero"],
    ["inputs_end", "the end of the inputs"],
  ],
  default: "time_zero",
};
const USUAL_OPTIONS = ["name", "time_unit", "event_values", "competing_values", "origin"];
const OPEN_WARNINGS = 5;

export async function datasetPage(signal, id) {
  await holdAcrossReloads(id);
  const [dataset, options] = await Promise.all([get(`datasets/${id}`), propertiesOf("DatasetOptions")]);
  const title = heading(datasetName(dataset), `Uploaded ${moment(dataset.created_at)}`);
  if (dataset.status === "failed")
    return [title, note("bad", prose(dataset.error)), link("datasets", "Upload it again")];
  if (dataset.status === "ready") {
    const adding = dataset.has_ids && folded("Add more patients", false, addPartForm(dataset, signal));
    const columns = dataset.parts ? combined(dataset) : corrections(dataset, options, signal);
    return [title, card(null, summary(dataset, options), adding), columns];
  }
  whenRead(id, signal).then(refresh, () => signal.aborted || refresh());
  return [title, card(null, waiting("Reading the files"))];
}

function summary(dataset, options) {
  const labels = new Map([...Object.keys(options).map((name) => [name, titled(name)]), ...COLUMN_LABELS]);
  const dropped = Object.entries(dataset.dropped).map(([reason, times]) => `Left out: ${reason} (${count(times)})`);
  const remarks = [...dataset.warnings, ...dropped].map((remark) => prose(inPageWords(remark, labels)));
  const withRole = (role) => count(dataset.columns.filter((column) => column.role === role).length);
  const toRead = `${counted(remarks.length, "remark")} on the reading`;
  return [
    facts([
      ["Patients", count(dataset.n_patients)],
      ["Visits", dataset.n_visits > 0 && count(dataset.n_visits)],
      ["Parts", dataset.parts?.length],
      ["Layout", LAYOUTS[dataset.layout] ?? dataset.layout],
      ["Times", dataset.n_visits > 0 && (dataset.conventions.dated ? "Dates" : `In ${dataset.conventions.time_unit}`)],
      ["Inputs", withRole("input")],
      ["Outcomes", withRole("outcome")],
    ]),
    remarks.length > 0 && note("caution", folded(toRead, remarks.length <= OPEN_WARNINGS, bullets(remarks))),
  ];
}

const toTraining = ({ id }) => link(`datasets/${id}/train`, "Continue to training", "button primary");

/** It has no files of its own to read again. */
function combined(dataset) {
  const why = hint("To change a type or role, correct the parts and combine them again.");
  return [
    card("Types and roles", why, columnList(columnsOf(dataset))),
    el("div", { class: "row sticky" }, toTraining(dataset)),
  ];
}

/** Those that the table of columns does not set. */
function generalOptions(options) {
  const worded = ([name, one]) => [name, { ...one, description: inPageWords(one.description ?? "", COLUMN_LABELS) }];
  const others = Object.entries(pick(options, (name) => !COLUMN_OPTIONS.includes(name)));
  return { ...Object.fromEntries(others.map(worded)), origin: ORIGIN };
}

function corrections(dataset, options, signal) {
  const [columns, draft] = [columnsOf(dataset), drafts.read(dataset.id)];
  const edits = new Map(draft?.edits);
  const fieldsOf = (values) => uploadFields(generalOptions(options), USUAL_OPTIONS, values);
  const asRead = fieldsOf({ ...dataset.options, origin: dataset.options.survival?.origin });
  const general = draft ? fieldsOf(draft.general) : asRead;
  const unchanged = JSON.stringify(asRead.read());
  const picker = filePicker("This page no longer holds the files, so choose all of them again.");
  const [status, next, chooseAgain] = [el("div"), row(), card("The files", picker.node)];

  function update() {
    const changed = edits.size > 0 || JSON.stringify(general.read()) !== unchanged;
    drafts.write(dataset.id, changed && { edits: [...edits], general: general.read() });
    chooseAgain.hidden = !changed || heldFiles.has(dataset.id);
    const what = edits.size ? counted(edits.size, "column") : "Options";
    const pending = hint(
      `${what} changed. ${chooseAgain.hidden ? "Not yet applied." : "Choose the files again, below."}`,
    );
    if (changed) fill(next, submit("Apply the changes"), button("Discard", discard), pending, status);
    else fill(next, toTraining(dataset));
  }

  function discard() {
    drafts.write(dataset.id, null);
    refresh();
  }

  async function apply() {
    if (!drafts.read(dataset.id)) return;
    const { origin, ...rest } = general.read();
    const wanted = { ...rest, ...columnOptions(dataset, columns, edits, origin) };
    const corrected = await correct(dataset, edits, wanted, picker.files(), status, signal).catch((error) => {
      throw error.name === "AbortError" ? error : new Error(inPageWords(error.message, COLUMN_LABELS));
    });
    drafts.write(dataset.id, null);
    if (!signal.aborted) go(`datasets/${corrected.id}`);
  }

  const optionsCard = card("Options", general.node);
  optionsCard.addEventListener("input", update);
  next.classList.add("sticky");
  update();
  const advice =
    "Only inputs shape the subtypes. Mark outcomes, so that the report can test the subtypes against them." +
    (dataset.n_visits ? " For a column at visits, “Missing” is a share of the visits, not of the patients." : "");
  const table = card("Check the types and roles", hint(advice), columnTable(columns, edits, update));
  return form(apply, table, optionsCard, chooseAgain, next);
}
