// What can be changed about a model, and how it was trained.
import { announce, button, downloadButton, form, go, submit } from "../actions.js";
import { call } from "../api.js";
import { card, el, facts, folded, hint, link, note, row } from "../dom.js";
import { isImported, modelHeading, namedModel } from "../parts/catalogue.js";
import { readReport } from "../parts/evidence.js";
import { sizeBar, subtypeLabel, table } from "../parts/table.js";
import { counted, datasetName, shortId, timeWindow, titled } from "../words.js";

const NAME_RULES = { required: true, pattern: String.raw`.*\S.*`, maxlength: 256, title: "A name, not only spaces." };

// By model. Names that are not yet saved outlast a visit to another page.
const unsaved = new Map();

export async function managePage(signal, id) {
  const model = await namedModel(id);
  const download = (text, route, ending) =>
    downloadButton(text, `models/${model.id}/${route}`, `${shortId(model.id)}${ending}`, signal);
  const files = row(
    download("Download the model", "export", ".model"),
    download("Download the loss curves", "history", "-history.json"),
    hint("They hold no patient's row."),
  );
  return [
    modelHeading(model, "manage"),
    model.subtypes.length > 0 && card("Subtypes", names(model, signal)),
    model.dataset && model.subtypes.length > 0 && card("Members", members(model, signal)),
    model.dataset && model.alternatives.length > 0 && card("Other subtypings", model.alternatives.map(alternative)),
    card("How it was trained", settings(model), files),
  ];
}

function names(model, signal) {
  const inputs = model.subtypes.map(({ subtype, name }) =>
    el("input", {
      value: unsaved.get(model.id)?.get(subtype) ?? name,
      ...NAME_RULES,
      "aria-label": `Name of subtype ${subtype}`,
    }),
  );
  const changed = () =>
    inputs
      .map((input, subtype) => [subtype, input.value.trim()])
      .filter(([subtype, name]) => name !== model.subtypes[subtype].name);
  signal.addEventListener("abort", () => unsaved.set(model.id, new Map(changed())));
  const save = async () => {
    const saved = await call("PATCH", `models/${model.id}/subtypes`, { names: Object.fromEntries(changed()) });
    model.subtypes = saved.subtypes;
    for (const { subtype, name } of saved.subtypes) inputs[subtype].value = name;
    if (pending) pending.remove();
    announce("The names are saved.");
  };
  const suggest = async () => {
    const { suggested_names: suggested } = await readReport(model, signal);
    inputs.forEach((input, subtype) => (input.value = suggested[subtype]));
  };
  const rows = model.subtypes.map((one) => [
    subtypeLabel({ ...one, name: `Subtype ${one.subtype}` }),
    inputs[one.subtype],
    sizeBar(one, model),
  ]);
  const pending = unsaved.get(model.id)?.size > 0 && note("caution", "These names are not saved yet.");
  return form(
    save,
    pending,
    table(["Number", "Name", "Patients"], rows),
    row(submit("Save the names"), !isImported(model) && button("Suggest names", suggest)),
  );
}

function members({ id }, signal) {
  const erase = async () => {
    if (!confirm("Erase the list of this model's members? It cannot be undone. The model goes on serving.")) return;
    await call("DELETE", `models/${id}/members`);
    announce("The list of members is erased.");
  };
  return [
    hint("The training patients' ids, each with the subtype and its probability."),
    row(
      downloadButton("Download the members", `models/${id}/members`, `members-${shortId(id)}.csv`, signal),
      button("Erase the list", erase, { class: "quiet danger" }),
    ),
  ];
}

function alternative({ job, summary, n_subtypes: number, agreement }) {
  const train = async () => go(`jobs/${(await call("POST", "jobs", job)).id}`);
  const alike = `Agreement with this model: ${agreement.toFixed(2)}, where 1 is the same and 0 is chance.`;
  return form(
    train,
    el("p", {}, summary),
    hint(`${counted(number, "subtype")}. ${alike}`),
    row(submit("Train this subtyping")),
  );
}

function settings(model) {
  const { dataset } = model;
  const lacking = isImported(model) ? "None, as it was imported" : "Deleted";
  const listed = (values) => facts(Object.entries(values).map(([name, value]) => [titled(name), shown(value)]));
  return [
    facts([
      ["Dataset", dataset ? link(`datasets/${dataset.id}`, datasetName(dataset)) : lacking],
      ["Number of subtypes", model.n_subtypes && (model.choice ? "Chosen from the data" : "Given")],
      ["Structure", model.choice?.structure && titled(model.choice.structure)],
      ["Time window", dataset?.n_visits > 0 && timeWindow(model.frame, dataset.conventions.time_unit)],
      ["Net of", model.adjusted_for.join(", ") || null],
      ["Stages", model.stages && "Asked for"],
      ["Targets", model.targets.join(", ") || null],
      ["Seed", model.seed],
      ["Version", model.version],
      ["Id", el("code", {}, model.id)],
    ]),
    folded("Parameters as used", false, listed(model.params)),
    folded("Study frame", false, listed(model.frame)),
  ];
}

/** Null for a setting that says nothing. */
function shown(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (value === null || typeof value !== "object") return value;
  if (!Object.keys(value).length) return null;
  return Array.isArray(value) ? value.join(", ") : el("code", {}, JSON.stringify(value));
}
