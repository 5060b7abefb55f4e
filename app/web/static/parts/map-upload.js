// Uploading a code map. The server tells from its columns which of the two kinds it is.
import { form, submit } from "../actions.js";
import { el, hint, prose, row } from "../dom.js";
import { field } from "./fields.js";
import { filePicker, sendFiles } from "./uploads.js";

const EXAMPLES = {
  groups: "code,group,kind\n250.00,Diabetes,dx\n36.06,Stent,pr",
  columns: "system,code,column,unit\nloinc,1975-2,bili,mg/dL\nloinc,1751-7,albumin,g/dL",
};
const ABOUT = {
  groups:
    "Gathers raw codes into groups for training. AHRQ's CCS and CCSR and the equivalence files between ICD-9 and " +
    "ICD-10 are read as published. Or write your own; `kind` is optional.",
  columns:
    "Says which of an EHR's codes fills each of a model's columns. `unit` is that of the column, and results are " +
    "converted to it.",
};

export const mapFormat = (mapsTo) => [hint(prose(ABOUT[mapsTo])), el("pre", { class: "code" }, EXAMPLES[mapsTo])];

/** `then` gets the stored map. */
export function mapUpload(then) {
  const [picker, name] = [filePicker("Choose together the files that make one map."), el("input", { maxlength: 256 })];
  const send = async () => {
    const map = await sendFiles("code-maps", picker.files(), { name: name.value.trim() || null });
    picker.clear();
    name.value = "";
    await then(map);
  };
  return form(send, picker.node, field("Name of the map", name), row(submit("Upload the map")));
}
