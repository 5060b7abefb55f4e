// A cohort in parts: datasets with patients of their own become one new dataset.
import { announce, form, go, submit } from "../actions.js";
import { call } from "../api.js";
import { el, hint, row } from "../dom.js";
import { counted, datasetName } from "../words.js";
import { checkbox, field } from "./fields.js";
import { heldFiles } from "./held-files.js";
import { filePicker, upload, whenStored } from "./uploads.js";

async function combine(ids, name, status, signal) {
  const { id } = await call("POST", "datasets/combine", { dataset_ids: ids, name });
  return whenStored(id, "Combining the parts", status, signal);
}

export function combineForm(datasets, signal) {
  const [name, status] = [el("input", { maxlength: 256 }), el("div")];
  const described = (dataset) => `${datasetName(dataset)} · ${counted(dataset.n_patients, "patient")}`;
  const boxes = datasets.map((dataset) => ({ id: dataset.id, ...checkbox(described(dataset)) }));
  const send = async () => {
    const ids = boxes.filter(({ box }) => box.checked).map(({ id }) => id);
    if (ids.length < 2) throw new Error("Choose at least two datasets.");
    go(`datasets/${(await combine(ids, name.value.trim() || null, status, signal)).id}`);
  };
  return form(
    send,
    hint("Each part needs patients of its own, with ids, and the same columns and roles. The parts stay as they are."),
    el(
      "fieldset",
      {},
      el("legend", {}, "Parts"),
      hint("A message numbers those that you choose from the top."),
      boxes.map(({ node }) => el("div", {}, node)),
    ),
    field("Name of the whole", name),
    row(submit("Combine"), status),
  );
}

/** The files are read with the options of `dataset`, so that its corrections need not be made again. */
export function addPartForm(dataset, signal) {
  const [picker, status] = [
    filePicker("Other patients, with the same columns. A message calls this dataset part 1, and them part 2."),
    el("div"),
  ];
  const send = async () => {
    const part = await upload(picker.files(), dataset.options, status, signal);
    heldFiles.delete(part.id);
    const dropPart = () => signal.aborted || call("DELETE", `datasets/${part.id}`);
    const whole = await combine([dataset.id, part.id], dataset.name, status, signal).finally(dropPart);
    announce(`This new dataset has ${counted(part.n_patients, "more patient")}. The earlier one is kept.`);
    go(`datasets/${whole.id}`);
  };
  return form(send, picker.node, row(submit("Add these patients"), status));
}
