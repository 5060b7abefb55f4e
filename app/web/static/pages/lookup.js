import { form, go, submit } from "../actions.js";
import { get, mayOnlyLookUp } from "../api.js";
import { card, el, fill, heading, link, note, row } from "../dom.js";
import { answer } from "../parts/answer.js";
import { modelChoices, namedModels } from "../parts/catalogue.js";
import { field, radios, select } from "../parts/fields.js";
import { patientForm } from "../parts/patient-form.js";

const WAYS = [
  ["form", "Fill in a form", "The features that this model knows."],
  ["json", "Paste JSON", "One patient, in the shape that the API takes."],
];

export async function lookupPage(signal, id) {
  const title = heading("Look up a patient");
  const models = mayOnlyLookUp() ? null : await namedModels();
  if (models?.length === 0)
    return [title, note("plain", "There is no model yet. ", link("datasets", "Train one"), ".")];
  const wanted = id ?? (models?.find((one) => one.aliases.length) ?? models?.[0])?.id;
  const model = wanted && (await get(`models/${wanted}`));
  const chooser = models ? select(modelChoices(models), model.id) : el("input", { value: id, required: true });
  const use = () => go(`lookup/${chooser.value.trim()}`);
  const change = form(
    use,
    row(field(models ? "Model" : "The model's alias or id", chooser), submit("Use this model", "")),
  );
  if (!model) return [title, card(null, change)];
  const [entry, chosen] = [patientEntry(model, await get(`models/${model.id}/inputs`), signal), chooser.value];
  // The form below belongs to one model, and must not seem to ask another.
  chooser.addEventListener("input", () => (entry.hidden = chooser.value !== chosen));
  return [title, card(null, change), entry];
}

function patientEntry(model, inputs, signal) {
  const patient = patientForm(inputs);
  const pasted = el("textarea", { rows: 12, class: "code", spellcheck: "false" });
  const shape = 'Such as `{"record": {"age": 61}, "visits": [{"time": 0, "values": {"bili": 1.1}, "codes": []}]}`';
  const pasting = field("Patient as JSON", pasted, shape);
  const [fields, result] = [el("div", {}, patient.node), el("div", { tabindex: -1, class: "result" })];
  let edits = 0;

  // An answer never stays beside values that it is not about.
  function outdate() {
    edits += 1;
    fill(result);
  }

  async function ask() {
    outdate();
    const asked = edits;
    const shown = await answer(
      model,
      inputs,
      pasting.isConnected ? pasted.value : JSON.stringify(patient.read()),
      signal,
    );
    if (asked !== edits) return;
    fill(result, shown);
    result.focus({ preventScroll: true });
    result.scrollIntoView();
  }

  const choose = (way) => fill(fields, way === "json" ? pasting : patient.node);
  const entry = form(ask, radios("Enter the patient", WAYS, "form", choose), fields, row(submit("Look up")));
  entry.addEventListener("input", outdate);
  return el("div", {}, card(null, entry), result);
}
