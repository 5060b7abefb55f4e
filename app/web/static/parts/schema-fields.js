// Form fields made from the OpenAPI document, so that they offer every option that the API has.
// Each control is a `node` and a `read` that gives its value, or undefined while it is blank.
import { button } from "../actions.js";
import { el, folded, hint, prose, reportInput, row } from "../dom.js";
import { inPageWords } from "../messages.js";
import { titled } from "../words.js";
import { asNumber, field, grid, linesOf, numberInput, select } from "./fields.js";

const EVERY_COLUMN = "*";
const RARELY = "You need these only if the files cannot be read as they are.";

let schemas;

export async function propertiesOf(name) {
  schemas ??= (await (await fetch("openapi.json")).json()).components.schemas;
  return schemas[name].properties;
}

/** Follows references, and looks through `X | None`. */
export function resolve({ $ref, anyOf, ...own }) {
  if ($ref) return { ...resolve(schemas[$ref.split("/").at(-1)]), description: undefined, ...own };
  const kinds = anyOf?.filter((kind) => kind.type !== "null") ?? [];
  return kinds.length === 1 ? { ...resolve(kinds[0]), ...own } : { ...own, kinds };
}

export function pick(properties, wanted) {
  return Object.fromEntries(Object.entries(properties).filter(([name]) => wanted(name)));
}

/** A property may also have a `label`, and `choices` as pairs of a value and its label. */
export function schemaFields(properties, values = {}) {
  const labels = new Map(Object.entries(properties).map(([name, { label }]) => [name, label ?? titled(name)]));
  const controls = Object.entries(properties).map(([name, property]) => {
    const schema = resolve(property);
    const label = labels.get(name);
    const given = JSON.stringify(values[name]) === JSON.stringify(schema.default) ? undefined : values[name];
    const { node, read, help = "" } = control(schema, given ?? undefined, label);
    const about = `${inPageWords(schema.description ?? "", labels)} ${help}`.trim();
    const shown = labelled(label, node, about);
    shown.dataset.option = name;
    return { name, shown, read };
  });
  const entries = () => controls.map(({ name, read }) => [name, read()]).filter(([, value]) => value !== undefined);
  return { node: grid(controls.map(({ shown }) => shown)), read: () => Object.fromEntries(entries()) };
}

/** An upload's options. All but the `usual` ones are folded away, unless one of them is set. */
export function uploadFields(properties, usual, values = {}) {
  const { node: rest, read } = schemaFields(properties, values);
  const first = grid(usual.map((name) => rest.querySelector(`:scope > [data-option=${name}]`)));
  const isOpen = Object.keys(read()).some((name) => !usual.includes(name));
  return { node: [first, folded("More options", isOpen, hint(RARELY), rest)], read };
}

function labelled(label, node, about) {
  if (!node.matches("div")) return field(label, node, about);
  return el("fieldset", { class: "wide" }, el("legend", {}, label), about ? hint(prose(about)) : null, node);
}

function control(schema, value, label) {
  if (schema.choices || schema.enum || schema.type === "boolean") return oneOf(schema, value);
  if (schema.type === "integer" || schema.type === "number") return number(schema, value);
  if (schema.format === "date") return typed(el("input", { value, placeholder: "YYYY-MM-DD" }), String);
  if (schema.type === "string") return typed(el("input", { value, placeholder: schema.default }), String);
  if (schema.type === "array") return list(schema, value);
  if (schema.properties) return nested(schema, value);
  const each = schema.additionalProperties ?? Object.values(schema.patternProperties ?? {})[0];
  if (each) return pairs(resolve(each), value, label);
  const [asList, asPairs] = ["array", "object"].map((type) => schema.kinds?.find((kind) => kind.type === type));
  if (asList && asPairs) return listsByColumn(asList, value, label);
  return json(value);
}

function typed(node, parse, help) {
  return { node, help, read: () => (node.value.trim() ? parse(node.value.trim()) : undefined) };
}

function oneOf(schema, value) {
  const named = (choice) => [choice, typeof choice === "boolean" ? (choice ? "yes" : "no") : String(choice)];
  const choices = schema.choices ?? (schema.enum ?? [true, false]).map(named);
  const usual = choices.find(([choice]) => choice === schema.default);
  const blank = usual ? `${usual[1]} (default)` : "not set";
  const others = choices.filter(([choice]) => choice !== schema.default);
  // An earlier choice that is no longer offered, such as a deleted map, is not dropped unseen.
  const gone = value === undefined || others.some(([choice]) => choice === value) ? [] : [named(value)];
  const all = [[undefined, blank], ...others, ...gone];
  const chosen = all.findIndex(([choice]) => choice === value);
  const node = select(
    all.map(([, label], position) => [position, label]),
    chosen,
  );
  return { node, read: () => all[node.value][0] };
}

function number(schema, value) {
  return typed(numberInput({ value, placeholder: schema.placeholder ?? schema.default }), asNumber);
}

function list(schema, value) {
  const numeric = ["integer", "number"].includes(resolve(schema.items ?? {}).type);
  const rows = Math.max(2, schema.default?.length ?? 0);
  const node = el("textarea", { rows, value: value?.join("\n"), placeholder: schema.default?.join("\n") });
  return typed(node, (text) => (numeric ? linesOf(text).map(asNumber) : linesOf(text)), "One on each line.");
}

/** An option that is one list for every column, or a list for each. */
function listsByColumn(schema, value = [], label) {
  const { [EVERY_COLUMN]: common, ...own } = Array.isArray(value) ? { [EVERY_COLUMN]: value } : value;
  const [all, each] = [list(schema, common), pairs(schema, own, label)];
  const node = el("div", {}, field("In every column", all.node, all.help), hint("Or in one column:"), each.node);
  return { node, read: () => (each.read() ? { [EVERY_COLUMN]: all.read(), ...each.read() } : all.read()) };
}

function nested(schema, value) {
  const { node, read } = schemaFields(schema.properties, value);
  return { node, read: () => (Object.keys(read()).length ? read() : undefined) };
}

function pairs(each, value, label) {
  const rows = new Set();
  const add = (name, given) => {
    const key = el("input", { value: name, required: true });
    const inner = control(each, given, label);
    const entry = () => [key.value, inner.read()];
    const remove = button("Remove", () => {
      rows.delete(entry);
      shown.remove();
      reportInput(node);
      more.focus();
    });
    const shown = row(field("For", key), labelled("Use", inner.node, inner.help), remove);
    rows.add(entry);
    more.before(shown);
    return key;
  };
  const more = button("Add one", () => add().focus(), { "aria-label": `Add one to ${label}` });
  const node = el("div", { class: "pairs" }, more);
  for (const [name, given] of Object.entries(value ?? {})) add(name, given);
  return { node, read: () => (rows.size ? Object.fromEntries(Array.from(rows, (entry) => entry())) : undefined) };
}

/** A name alone, or a JSON object for one with settings. A field with broken JSON keeps its form from being sent. */
function json(value) {
  const node = el("input", { value: typeof value === "object" ? JSON.stringify(value) : value });
  const parse = (text) => {
    try {
      return text.startsWith("{") ? JSON.parse(text) : text;
    } catch {
      node.setCustomValidity("This is not valid JSON.");
      return text;
    }
  };
  node.addEventListener("input", () => {
    node.setCustomValidity("");
    parse(node.value.trim());
  });
  return typed(node, parse, "A name, or a JSON object.");
}
