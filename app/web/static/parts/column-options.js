// A dataset's columns as a user corrects them, and the upload options that say the same.

export const ROLES = {
  input: "Input",
  outcome: "Outcome",
  survival_time: "Survival: follow-up time",
  survival_event: "Survival: event",
  site: "Site",
  covariate: "Covariate",
  ignored: "Ignore",
  patient_column: "Key: patient id",
  time_column: "Key: time of the visit",
  code_column: "Key: code of the event",
  value_column: "Key: value of the event",
};
export const SHARED_ROLES = ["input", "outcome", "covariate", "ignored"];
export const KEYS = Object.keys(ROLES).filter((role) => role.endsWith("_column"));
const ROLE_OPTIONS = ["inputs", "outcomes", "survival", "site", "covariates", "ignore"];
export const COLUMN_OPTIONS = [...KEYS, "types", "levels", "periods", ...ROLE_OPTIONS];

/** What the table of columns calls the options that it sets. */
export const COLUMN_LABELS = new Map([
  ...KEYS.map((role) => [role, ROLES[role]]),
  ...Object.entries({
    inputs: "Role: Input",
    outcomes: "Role: Outcome",
    survival: "Role: Survival",
    site: "Role: Site",
    covariates: "Role: Covariate",
    ignore: "Role: Ignore",
    types: "Type",
    levels: "Text grades",
    periods: "Period",
  }),
]);

const keyOf = (name) => name.trim().toLowerCase();
const byKey = (given) => new Map(Object.entries(given).map((entry) => [keyOf(entry[0]), entry]));

/** As they were read. A name that stands in both the record and the visits is one column. */
export function columnsOf({ columns, options, conventions }) {
  const survival = Object.entries({ survival_time: options.survival?.time, survival_event: options.survival?.event });
  const special = new Map(survival.filter(([, name]) => name).map(([role, name]) => [keyOf(name), role]));
  const ignoredByChoice = new Set(options.ignore.map(keyOf));
  const givenTypes = byKey(options.types);
  // The values of a column under `ignore` were never looked at, so no type was inferred.
  const typeOf = ({ name, type }) =>
    type !== "code" && ignoredByChoice.has(keyOf(name)) ? givenTypes.get(keyOf(name))?.[1] : type;
  // The reader makes this one of the event's column, so no option can name it.
  const competing = options.competing_values.length > 0 && `${options.survival.event} (competing)`;
  const all = [
    ...KEYS.filter((role) => options[role]).map((role) => ({ name: options[role], role })),
    ...Object.keys(conventions.code_columns).map((name) => ({ name, role: "input", type: "code", holdsCodes: true })),
    ...columns.map((column) => ({
      ...column,
      order: column.type === "ordinal" ? column.levels : [],
      role: special.get(keyOf(column.name)) ?? (column.role === "anchor" ? "input" : column.role),
      type: typeOf(column),
      isCode: column.type === "code",
    })),
  ];
  const byName = new Map(all.map((column) => [column.name, column]));
  byName.delete(competing);
  // Among hundreds of columns, the few that are no inputs come first, and single codes last.
  const rank = ({ role, isCode }) => (KEYS.includes(role) ? 0 : role !== "input" ? 1 : isCode ? 3 : 2);
  const { compare } = new Intl.Collator("en", { numeric: true });
  return [...byName.values()].sort((one, other) => rank(one) - rank(other) || compare(one.name, other.name));
}

/** `edits` maps a column's name to the fields that differ from how it was read. */
export const edited = (column, edits) => ({ ...column, ...edits.get(column.name) });

export function edit(column, change, edits) {
  const changes = Object.entries({ ...edits.get(column.name), ...change });
  const differing = changes.filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(column[name]));
  if (differing.length) edits.set(column.name, Object.fromEntries(differing));
  else edits.delete(column.name);
}

/** The column that had a role for one gives it up, and does not become an input unseen. */
export function giveRole(column, role, columns, edits) {
  const holders = SHARED_ROLES.includes(role) ? [] : columns.filter((one) => edited(one, edits).role === role);
  for (const holder of holders) edit(holder, { role: role.startsWith("survival") ? "outcome" : "ignored" }, edits);
  edit(column, { role }, edits);
}

export const isBirthDate = ({ name, type }) => type === "date" && /birth|^dob$/i.test(name);

/** Numbers have an order of their own. That of words is never guessed. */
export const hasTextLevels = ({ levels = [] }) => levels.some((level) => Number.isNaN(Number(level)));

export function columnOptions(dataset, columns, edits, origin) {
  const now = columns.map((column) => edited(column, edits));
  const named = (role) => now.filter((column) => column.role === role).map((column) => column.name);
  const only = (role) => named(role)[0] ?? null;
  const [time, event] = [only("survival_time"), only("survival_event")];
  if (Boolean(time) !== Boolean(event)) throw new Error("Survival needs both a follow-up time and an event column.");
  const unordered = now.find((one) => one.type === "ordinal" && hasTextLevels(one) && !one.order.length);
  if (unordered) throw new Error(`List the grades of ${unordered.name} in their order, lowest first.`);
  const chosenInputs = new Set(dataset.options.inputs?.map(keyOf));
  return {
    ...Object.fromEntries(KEYS.map((role) => [role, only(role)])),
    ...typeOptions(dataset.options, columns, edits),
    inputs: named("input").filter((name) => edits.get(name)?.role || chosenInputs.has(keyOf(name))),
    outcomes: named("outcome"),
    ignore: ignored(dataset.options, columns, edits),
    site: only("site"),
    covariates: named("covariate"),
    survival: time && { time, event, origin },
  };
}

/** Columns that the reader left out by itself stay unlisted, and so keep the warning that says why. */
function ignored(options, columns, edits) {
  const listed = new Set(options.ignore.map(keyOf));
  const chosen = (column) => column.role !== "ignored" || listed.has(keyOf(column.name));
  return columns.filter((one) => edited(one, edits).role === "ignored" && chosen(one)).map((one) => one.name);
}

function typeOptions(options, columns, edits) {
  const [types, levels, periods] = [options.types, options.levels, options.periods].map(byKey);
  for (const column of columns.filter((one) => edits.has(one.name) && !one.isCode)) {
    const [now, changes] = [edited(column, edits), edits.get(column.name)];
    const put = (option, value) =>
      value ? option.set(keyOf(now.name), [now.name, value]) : option.delete(keyOf(now.name));
    // A column that the reader left out is kept only if it is given a type.
    const revived = column.role === "ignored" && now.role === "input";
    const isFeature = !KEYS.includes(now.role);
    if (!isFeature || revived || changes.type) put(types, isFeature && now.type);
    put(levels, isFeature && now.type === "ordinal" && now.order?.length && now.order);
    put(periods, isFeature && now.type === "periodic" && now.period);
  }
  const [asTypes, asLevels, asPeriods] = [types, levels, periods].map((option) => Object.fromEntries(option.values()));
  return { types: asTypes, levels: asLevels, periods: asPeriods };
}
