import { announce, deleteButton, refresh } from "../actions.js";
import { every } from "../api.js";
import { card, el, heading, link, row } from "../dom.js";
import { mapFormat, mapUpload } from "../parts/map-upload.js";
import { pagedTable } from "../parts/table.js";
import { counted, mapName, moment, some } from "../words.js";

const KINDS = { dx: "Diagnoses", pr: "Procedures", any: "Any system" };
const USES = {
  groups: "Choose it under “Groups of codes” when you train.",
  columns: "Choose it on a model's page, under “Publish”.",
};

export async function codeMapsPage() {
  const [maps, aliases] = await Promise.all([every("code-maps"), every("aliases")]);
  const uploaded = (map) => {
    announce(`${mapName(map)} is uploaded. ${USES[map.maps_to]}`);
    refresh();
  };
  const list = pagedTable(["Map", "Kind", "Holds", "Uploaded", "Actions"], (map) => cellsOf(map, aliases), "None yet.");
  const formats = [card("Groups of codes", mapFormat("groups")), card("Input maps", mapFormat("columns"))];
  return [
    heading("Code maps"),
    el("div", { class: "halves" }, formats),
    card("Add a map", mapUpload(uploaded)),
    card("Uploaded", list.show(maps)),
  ];
}

function cellsOf(map, aliases) {
  const size = ([kind, { n_codes, n_groups }]) =>
    el("div", {}, `${KINDS[kind] ?? kind}: ${counted(n_codes, "code")} in ${counted(n_groups, "group")}`);
  const users = aliases.filter((alias) => alias.code_map_id === map.id);
  const usedBy = ({ name, model_id }) => link(`models/${model_id}/publish`, `Used by ${name}`);
  const remove = deleteButton(`code-maps/${map.id}`, `the map ${mapName(map)}`, "Trained models go on serving.");
  return [
    mapName(map),
    map.maps_to === "groups" ? "Groups of codes" : "Input map",
    map.maps_to === "groups" ? Object.entries(map.kinds).map(size) : `Rules for ${some(map.columns)}`,
    moment(map.created_at),
    row(users.length ? users.map(usedBy) : remove),
  ];
}
