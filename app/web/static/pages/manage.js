// What can be changed about a model, and how it was trained.
import { announce, button, downloadButton, form, go, submit } from "../actions.js";
import { call, every, get } from "../api.js";
import { card, el, facts, fill, folded, hint, link, row } from "../dom.js";
import { modelHeading, modelNamer } from "../parts/catalogue.js";
import { readReport } from "../parts/evidence.js";
import { field } from "../parts/fields.js";
import { sizeBar, subtypeLabel, table } from "../parts/table.js";
import { datasetName, shortId, timeWindow, titled } from "../words.js";

const NAME_RULES = { required: true, pattern: String.raw`.*\S.*`, maxlength: 256, title: "A name, not only spaces." };

/** Neither form redraws the page, which would lose what is typed in the other. */
export async function managePage(signal, id) {
  const [stored, named] = await Promise.all([get(`models/${id}`), modelNamer()]);
  const model = named(stored);
  return [
    modelHeading(model, 2),
    model.subtypes.length > 0 && card("Subtypes", names(model, signal)),
    model.dataset && model.alternatives.length > 0 && card("Other subtypings", model.alternatives.map(alternative)),
    card("Aliases", aliases(model)),
    card("How it was trained", settings(model)),
  ];
}

function names(model, signal) {
  const inputs = model.subtypes.map(({ subtype, name }) =>
    el("input", { value: name, ...NAME_RULES, "aria-label": `Name of subtype ${subtype}` }),
  );
  const save = async () => {
    for (const one of model.subtypes) {
      const name = inputs[one.subtype].value.trim();
      if (name !== one.name) await call("PUT", `models/${model.id}/subtypes/${one.subtype}`, { name });
      one.name = name;
    }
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
  const members = downloadButton(
    "Download the members",
    `models/${model.id}/members`,
    `members-${shortId(model.id)}.csv`,
    signal,
  );
  const caution = hint("The members file lists patient ids.");
  return form(
    save,
    table(["Number", "Name", "Patients"], rows),
    row(submit("Save the names"), button("Suggest names", suggest), members, caution),
  );
}

function aliases(model) {
  const own = new Set(model.aliases.map(({ name }) => name));
  const address = (name) => [name, el("code", {}, `POST /v1/models/${name}/assign`)];
  const addresses = el("div", {}, own.size > 0 && facts([...own].map(address)));
  const input = el("input", { required: true, placeholder: "production", pattern: String.raw`\w[\w.\-]*` });
  const point = async () => {
    const name = input.value;
    const taken = (await every("aliases")).find((alias) => alias.name === name && alias.model_id !== model.id);
    const question = `${name} points to the model ${shortId(taken?.model_id ?? "")}. Move it here? Lookups change at once.`;
    if (taken && !confirm(question)) return;
    await call("PUT", `aliases/${name}`, { model_id: model.id });
    announce(`${name} now points to this model.`);
    fill(addresses, facts([...own.add(name)].map(address)));
    input.value = "";
  };
  const help = "A stable name for an EHR to call, of letters, digits, dots and dashes. It can move to a later model.";
  return [addresses, form(point, field("Alias", input, help), row(submit("Set the alias")))];
}

function alternative({ job, summary }) {
  const train = async () => go(`jobs/${(await call("POST", "jobs", job)).id}`);
  return form(train, el("p", {}, summary), row(submit("Train this subtyping")));
}

function settings(model) {
  const { dataset } = model;
  const listed = (values) => facts(Object.entries(values).map(([name, value]) => [titled(name), shown(value)]));
  return [
    facts([
      ["Dataset", dataset ? link(`datasets/${dataset.id}`, datasetName(dataset)) : "Deleted"],
      ["Number of subtypes", model.n_subtypes && (model.choice ? "Chosen from the data" : "Given")],
      ["Structure", model.choice?.structure && titled(model.choice.structure)],
      ["Time window", dataset?.n_visits > 0 && timeWindow(model.frame, dataset.conventions.time_unit)],
      ["Net of", model.adjusted_for.join(", ") || null],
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
