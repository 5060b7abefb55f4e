// The table in which a dataset's types and roles are checked and changed.
import { button } from "../actions.js";
import { el, fill } from "../dom.js";
import { counted, levelName, percent, some } from "../words.js";
import { KEYS, ROLES, SHARED_ROLES, edit, edited, giveRole, hasTextLevels } from "./column-options.js";
import { asNumber, field, linesOf, numberInput, select } from "./fields.js";
import { bar, pagedTable } from "./table.js";

const TYPES = {
  real: "Number",
  boolean: "Yes or no",
  epistemic: "Yes, or not known",
  ordinal: "Ordered grades",
  categorical: "Category",
  count: "Count",
  periodic: "Periodic",
  code: "Codes",
  date: "Date",
};
const PARTS = { record: "once a patient", visits: "at visits" };

export function columnTable(columns, edits, onEdit) {
  const search = el("input", { type: "search", oninput: filter });
  const roleFilter = select([["", "Any role"], ...Object.entries(ROLES)], "", { onchange: filter });
  const paged = pagedTable(["Column", "Role", "Type", "Missing"], cellsOf, "No column matches.");
  const bulk = select([
    ["", "Choose a role or type"],
    ...SHARED_ROLES.map((role) => [`role ${role}`, `Role: ${ROLES[role]}`]),
    ...Object.entries(TYPES).map(([type, label]) => [`type ${type}`, `Type: ${label}`]),
  ]);
  const applyToAll = button("", changeAll);
  let matching = [];

  function filter() {
    const wanted = search.value.trim().toLowerCase();
    const hasRole = (column) => ["", edited(column, edits).role].includes(roleFilter.value);
    const isWanted = ({ name, label }) => `${name} ${label ?? ""}`.toLowerCase().includes(wanted);
    matching = columns.filter((column) => isWanted(column) && hasRole(column));
    fill(applyToAll, `Set for ${counted(features().length, "column")}`);
    paged.show(matching, 0);
  }

  function features() {
    return matching.filter((column) => !KEYS.includes(edited(column, edits).role));
  }

  function changeAll() {
    if (!bulk.value) return bulk.focus();
    const [what, value] = bulk.value.split(" ");
    for (const column of features().filter((one) => what === "role" || !one.isCode))
      edit(column, { [what]: value }, edits);
    redraw();
  }

  /** The keyboard's focus stays on the control that has it. */
  function redraw() {
    const label = document.activeElement.ariaLabel;
    paged.show(matching);
    [...paged.node.querySelectorAll("select")].find((control) => control.ariaLabel === label)?.focus();
    onEdit();
  }

  function cellsOf(column) {
    const now = edited(column, edits);
    const chooser = (what, choices, value, choose) => {
      const onchange = (event) => {
        choose(event.target.value);
        redraw();
      };
      return select(choices, value, { "aria-label": `${what} of ${column.name}`, onchange });
    };
    const roles = Object.entries(ROLES).filter(([role]) => !column.isCode || !KEYS.includes(role));
    const types = [...(column.type ? [] : [["", "As inferred"]]), ...Object.entries(TYPES)];
    const chooseType = (type) => edit(column, { type: type || undefined }, edits);
    const typed = !KEYS.includes(now.role) && !column.isCode;
    return [
      [column.name, edits.has(column.name) && el("mark", {}, "changed"), el("small", {}, about(column))],
      chooser("Role", roles, now.role, (role) => giveRole(column, role, columns, edits)),
      typed
        ? [chooser("Type", types, now.type ?? "", chooseType), typeDetail(column, now)]
        : column.isCode
          ? "A code"
          : "–",
      column.missing == null || column.isCode ? "–" : bar(column.missing, percent(column.missing)),
    ];
  }

  function typeDetail(column, now) {
    const setting = (name, parse) => (event) => {
      edit(column, { [name]: parse(event.target.value) }, edits);
      onEdit();
    };
    if (now.type === "periodic") {
      const oninput = setting("period", (text) => asNumber(text) || null);
      return field("Period", numberInput({ value: now.period, oninput }));
    }
    if (now.type !== "ordinal" || !(column.levels?.length || column.type !== "ordinal")) return null;
    const lines = el("textarea", { rows: 3, value: now.order?.join("\n"), oninput: setting("order", linesOf) });
    const toOrder = hasTextLevels(column) && `Put these in order: ${some(column.levels)}`;
    return field("Text grades, lowest first, one on each line", lines, toOrder);
  }

  filter();
  const tools = [
    field("Find a column", search),
    field("Show", roleFilter),
    field("For all that match", bulk),
    applyToAll,
  ];
  return [el("div", { class: "row tools" }, tools), paged.node];
}

/** The same, only to read. */
export function columnList(columns) {
  const cellsOf = (column) => [
    [column.name, el("small", {}, about(column))],
    ROLES[column.role],
    TYPES[column.type] ?? "–",
  ];
  return pagedTable(["Column", "Role", "Type"], cellsOf).show(columns);
}

function about({ label, part, unit, levels = [], level_labels: levelLabels = {}, holdsCodes }) {
  const shown = some(levels.map((level) => levelName(level, levelLabels)));
  return [label, holdsCodes && "its cells are codes", PARTS[part], unit, shown].filter(Boolean).join(" · ");
}
