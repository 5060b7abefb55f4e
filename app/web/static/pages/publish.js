// Putting a model under a stable name, with what an EHR needs to call it.
import { announce, form, later, refresh, submit } from "../actions.js";
import { call, every, get } from "../api.js";
import { card, el, fill, folded, hint, link, note, prose, row, waiting } from "../dom.js";
import { modelHeading, namedModel } from "../parts/catalogue.js";
import { recentLookups } from "../parts/drift.js";
import { checkbox, field, option, select } from "../parts/fields.js";
import { mapFormat, mapUpload } from "../parts/map-upload.js";
import { badge, pagedTable, table } from "../parts/table.js";
import { counted, mapName, shortId, some } from "../words.js";

const ALIAS_RULES = { required: true, maxlength: 64, pattern: String.raw`[A-Za-z0-9][\w.\-]*` };
const ALIAS_HELP =
  "A stable name for an EHR to call, of letters, digits, dots and dashes. It can move to a later model.";
const MAP_HELP = "Needed for FHIR and CDS Hooks, unless the model was trained on the EHR's own codes.";
const HOOKS_HELP = "The EHR's public key must be in the server's `PHENOSERVE_CDS_CLIENTS`, or its calls are refused.";

export async function publishPage(signal, id) {
  const [model, aliases, allMaps] = await Promise.all([namedModel(id), every("aliases"), every("code-maps")]);
  const maps = allMaps.filter((map) => map.maps_to === "columns");
  const choices = aliasChoices(model, aliases, maps);
  const uploaded = (map) => {
    if (map.maps_to !== "columns")
      throw new Error("This was stored as groups of codes, since it has no column named `column`.");
    maps.push(map);
    choices.chooseNewMap(map);
    announce(`${mapName(map)} is uploaded and chosen. Save the alias to use it.`);
  };
  const filled = el("div");
  const showFilled = () => fill(filled, later(waiting("Checking"), coverage(model, choices.read().code_map_id)));
  choices.onMapChange(showFilled);
  showFilled();
  const save = () => point(choices.name(), { model_id: model.id, ...choices.read() }, maps);
  return [
    modelHeading(model, "publish"),
    model.aliases.length > 0 && card("Published as", addresses(model, maps)),
    card("Set an alias", form(save, choices.fields, row(submit("Save the alias")))),
    card(null, folded("Upload an input map", false, mapFormat("columns"), mapUpload(uploaded))),
    card("What a FHIR record can fill", filled),
    model.n_subtypes > 1 && card("Recent lookups", later(waiting("Reading"), recentLookups(model))),
  ];
}

/** Naming an alias that exists brings up its settings, but for those that were chosen here. */
function aliasChoices(model, aliases, maps) {
  const name = el("input", { ...ALIAS_RULES, value: model.aliases[0]?.name, placeholder: "production" });
  const map = select([["", "None"], ...maps.map((one) => [one.id, mapName(one)])], "");
  const hooks = checkbox("Publish it as a CDS Hooks service");
  const chosen = new Set();
  let onMapChange = () => {};

  function showExisting() {
    const existing = aliases.find((alias) => alias.name === name.value);
    const mapId = existing?.code_map_id ?? "";
    if (!chosen.has(hooks.box)) hooks.box.checked = existing?.cds_hooks ?? false;
    if (chosen.has(map) || map.value === mapId) return;
    map.value = mapId;
    onMapChange();
  }

  function chooseNewMap(added) {
    map.append(option(added.id, mapName(added)));
    map.value = added.id;
    map.dispatchEvent(new Event("change"));
  }

  name.addEventListener("input", showExisting);
  for (const control of [map, hooks.box]) control.addEventListener("change", () => chosen.add(control));
  map.addEventListener("change", () => onMapChange());
  showExisting();
  const mapField = field("Input map", map, MAP_HELP);
  mapField.dataset.option = "code_map_id";
  return {
    fields: [field("Alias", name, ALIAS_HELP), mapField, el("p", {}, hooks.node)],
    name: () => name.value,
    read: () => ({ code_map_id: map.value || null, cds_hooks: hooks.box.checked }),
    chooseNewMap,
    onMapChange: (listener) => (onMapChange = listener),
  };
}

const nameOfMap = (maps, id) => (id ? mapName(maps.find((map) => map.id === id) ?? { id }) : "None");

async function point(name, target, maps) {
  const now = (await every("aliases")).find((alias) => alias.name === name);
  const changes = [
    ["model_id", () => `It moves here from the model ${shortId(now.model_id)}.`],
    [
      "code_map_id",
      () =>
        `Its input map was ${nameOfMap(maps, now.code_map_id)}, and will be ${nameOfMap(maps, target.code_map_id)}.`,
    ],
    ["cds_hooks", () => `Its CDS Hooks service ${target.cds_hooks ? "starts" : "stops"}.`],
  ].flatMap(([setting, said]) => (now && now[setting] !== target[setting] ? [said()] : []));
  if (changes.length && !confirm(`Change ${name}? ${changes.join(" ")} Lookups change at once.`)) return;
  await call("PUT", `aliases/${name}`, target);
  announce(`${name} now points to this model.`);
  refresh();
}

function addresses(model, maps) {
  const route = (text) => el("div", {}, el("code", {}, text));
  const cellsOf = ({ name, code_map_id: mapId, cds_hooks: published }) => [
    link(`lookup/${name}`, name),
    route(`POST /v1/models/${name}/${model.n_subtypes === null ? "predict" : "assign"}`),
    nameOfMap(maps, mapId),
    published ? [route("GET /cds-services"), route(`POST /cds-services/${name}`)] : "Not published",
  ];
  return [
    table(["Alias", "Lookups", "Input map", "CDS Hooks"], model.aliases.map(cellsOf)),
    hint("Follow an alias to try it with a patient's FHIR Bundle."),
    model.aliases.some((alias) => alias.cds_hooks) && hint(prose(HOOKS_HELP)),
  ];
}

async function coverage(model, mapId) {
  const found = await get(`models/${model.id}/inputs${mapId ? `?code_map_id=${mapId}` : ""}`);
  const { mapped, unmapped, unknown_columns: unknown } = found;
  const rows = [
    ...unmapped.map((name) => [name, badge("weak", "Nothing yet")]),
    ...Object.entries(mapped).map(([name, codes]) => [name, codes.join(", ")]),
  ];
  const lacking = `A record cannot fill ${counted(unmapped.length, "input")}, which will count as missing.`;
  return [
    unmapped.length ? note("caution", lacking) : note("good", "A record can fill every input."),
    unknown.length > 0 && note("caution", `The map names columns that this model lacks: ${some(unknown)}.`),
    rows.length > 0 && pagedTable(["Input", "Filled from"], (cells) => cells).show(rows),
    hint("An input that already goes by an EHR's own code needs no rule, and is not listed."),
  ];
}
