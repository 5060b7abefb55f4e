import { button, form, go, refresh, submit } from "../actions.js";
import { get, mayOnlyLookUp } from "../api.js";
import { card, el, fill, heading, link, note, row } from "../dom.js";
import { answer } from "../parts/answer.js";
import { modelChoices, namedModels } from "../parts/catalogue.js";
import { field, radios, select } from "../parts/fields.js";
import { patientForm } from "../parts/patient-form.js";
import { filePicker, unzipped } from "../parts/uploads.js";

const WAYS = [
  ["form", "Fill in a form", "The features that this model knows."],
  ["json", "Paste JSON", "One patient, in the shape that the API takes."],
  ["fhir", "Choose a FHIR Bundle", "One patient, as an EHR would send them."],
];
const BUNDLE = /"resourceType"\s*:\s*"Bundle"/;

// What was typed outlasts a change of page or model. It is held in memory only.
let typed = {};

export async function lookupPage(signal, id) {
  const title = heading("Look up a patient");
  const models = mayOnlyLookUp() ? null : await namedModels();
  if (models?.length === 0)
    return [title, note("plain", "There is no model yet. ", link("datasets", "Train one"), ".")];
  const aliases = models?.flatMap((one) => one.aliases.map(({ name }) => [name, `${name} (alias)`]));
  const choices = models && [...aliases, ...modelChoices(models)];
  const name = id ?? choices?.[0][0];
  const model = name && (await get(`models/${name}`));
  const chooser = models ? select(choices, name) : el("input", { value: id, required: true });
  const use = () => go(`lookup/${chooser.value.trim()}`);
  const change = form(
    use,
    row(field(models ? "Model" : "The model's alias or id", chooser), submit("Use this model", "")),
  );
  if (!model) return [title, card(null, change)];
  const entry = patientEntry(name, model, await get(`models/${model.id}/inputs`), signal);
  // The form below belongs to one model, and must not seem to ask another.
  chooser.addEventListener("input", () => (entry.hidden = chooser.value !== name));
  return [title, card(null, change), entry];
}

function patientEntry(name, model, inputs, signal) {
  const patient = patientForm(inputs, typed.form);
  const pasted = el("textarea", { rows: 12, class: "code", spellcheck: "false", value: typed.json });
  const shape = 'Such as `{"record": {"age": 61}, "visits": [{"time": 0, "values": {"bili": 1.1}, "codes": []}]}`';
  const pasting = field("Patient as JSON", pasted, shape);
  const bundle = filePicker(
    "One file of JSON, which may be gzipped. It is not stored. Under an alias, it is read by that alias's input map.",
  );
  const [fields, result] = [el("div"), el("div", { tabindex: -1, class: "result" })];
  let way = typed.way ?? "form";
  let edits = 0;

  // An answer never stays beside values that it is not about.
  function outdate() {
    edits += 1;
    fill(result);
  }

  async function send() {
    if (way === "json")
      return answer(name, model, BUNDLE.test(pasted.value) ? new Blob([pasted.value]) : pasted.value, signal);
    if (way === "form")
      return answer(name, model, JSON.stringify(patient.read()), signal).catch(patient.explainRefusal);
    if (bundle.files().length !== 1) throw new Error("Choose one file, with one patient's Bundle.");
    return answer(name, model, await unzipped(bundle.files()[0]), signal);
  }

  async function ask() {
    outdate();
    const asked = edits;
    const shown = await send();
    if (asked !== edits) return;
    fill(result, shown);
    result.focus({ preventScroll: true });
    result.scrollIntoView();
  }

  function choose(chosen) {
    way = chosen;
    fill(fields, { form: patient.node, json: pasting, fhir: bundle.node }[way]);
  }

  let cleared = false;
  const clear = () => {
    cleared = true;
    refresh();
  };
  const keep = () => (typed = cleared ? { way } : { way, json: pasted.value, form: patient.typed() });
  const buttons = row(submit("Look up"), button("Clear", clear));
  const entry = form(ask, radios("Enter the patient", WAYS, way, choose), fields, buttons);
  entry.addEventListener("input", outdate);
  signal.addEventListener("abort", keep);
  choose(way);
  return el("div", {}, card(null, entry), result);
}
