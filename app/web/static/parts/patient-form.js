// A form for one patient, made from what a model says that it takes.
import { button } from "../actions.js";
import { el, fill, hint, reportInput, row } from "../dom.js";
import { counted, levelName, timeWindow } from "../words.js";
import { isBirthDate } from "./column-options.js";
import { asNumber, field, grid, linesOf, numberInput, select } from "./fields.js";

const SHOWN_FEATURES = 48;

const PLACE = /^(?:patients\[0\]\.)?(?:visits\[(\d+)\]\.|record\.)?(?:values\.)?(?:codes\[(\d+)\])?/;

const isCode = (feature) => feature.type === "code";
const isAge = ({ name }) => name.toLowerCase() === "age";

/** `typed` is what an earlier form's `typed()` gave. */
export function patientForm(inputs, typed = {}) {
  const [once, atVisits] = [askedOnce(inputs), inputs.visits.filter((feature) => !feature.constant)];
  const record = featureFields(once, inputs, typed.record);
  const visits = visitList(atVisits, inputs, inputs.visits.length > 0 ? typed.visits : []);
  const node = el(
    "div",
    { class: "patient" },
    hint("Leave blank what is not known: a blank is missing, not zero."),
    once.length > 0 && el("fieldset", {}, el("legend", {}, "Record"), record.node),
    inputs.visits.length > 0 && visits.node,
  );
  const read = () => {
    const { values, codes } = record.read();
    return { record: values, codes, visits: visits.read() };
  };
  const explainRefusal = (error) => {
    const place = (_, visit, code) =>
      (visit ? `${visits.titleOfSent(visit)}, ` : "") + (code ? `Codes, line ${Number(code) + 1}` : "");
    throw error.status === 422 ? new Error(error.message.replace(PLACE, place)) : error;
  };
  return { node, read, explainRefusal, typed: () => ({ record: record.typed(), visits: visits.typed() }) };
}

/** A birth date only gives the age, unless time zero is the birth. */
function askedOnce({ anchors, record, visits, frame }) {
  const asAnchor = (name) => ({ name, type: isAge({ name }) ? "real" : "date", levels: [] });
  const all = [...anchors.map(asAnchor), ...record, ...visits.filter((feature) => feature.constant)];
  const repeatsAge = (feature) => isBirthDate(feature) && feature.name !== frame.zero_column && all.some(isAge);
  const isFirst = (feature) => all.find(({ name }) => name === feature.name) === feature;
  return all.filter((feature) => isCode(feature) || (isFirst(feature) && !repeatsAge(feature)));
}

function visitList(atVisits, inputs, typed = []) {
  const visits = [];
  const unit = inputs.dated ? "date" : inputs.time_unit;
  const renumber = () => visits.forEach(({ legend }, position) => fill(legend, `Visit ${position + 1}`));

  function add(given = {}) {
    // A time means nothing in another unit.
    const value = given.unit === unit ? given.time : null;
    const time = inputs.dated ? el("input", { value, placeholder: "YYYY-MM-DD" }) : numberInput({ value });
    const timeField = inputs.dated
      ? field("Date", time, "A time may follow: 2024-03-01T14:30")
      : field(`Time in ${inputs.time_unit}`, time);
    const features = featureFields(atVisits, inputs, given, timeField);
    const legend = el("legend");
    const remove = () => {
      visits.splice(visits.indexOf(visit), 1);
      node.remove();
      renumber();
      more.focus();
      reportInput(footer);
    };
    const node = el("fieldset", {}, legend, features.node, button("Remove this visit", remove, { class: "quiet" }));
    const visit = { legend, time, features };
    visits.push(visit);
    footer.before(node);
    renumber();
    return time;
  }

  function readVisit({ legend, time, features }) {
    const { values, codes } = features.read();
    if (time.value) return [{ time: inputs.dated ? time.value.trim() : asNumber(time.value), values, codes }];
    if (Object.keys(values).length || codes.length) throw new Error(`${legend.textContent} needs its time.`);
    return [];
  }

  const more = button("Add a visit", () => add().focus());
  const footer = row(more, hint(`The model reads visits ${timeWindow(inputs.frame, inputs.time_unit)}.`));
  const node = el("div", {}, footer);
  for (const given of typed.length ? typed : [{}]) add(given);
  return {
    node,
    read: () => visits.flatMap(readVisit),
    typed: () => visits.map(({ time, features }) => ({ time: time.value, unit, ...features.typed() })),
    // Blank visits are not sent.
    titleOfSent: (position) => visits.filter(({ time }) => time.value)[position].legend.textContent,
  };
}

const titleOf = ({ name, label, unit }) => (label || name) + (unit ? ` (${unit})` : "");
const helpOf = ({ name, label, help }) => [label && name, help].filter(Boolean).join(" · ");
const byTitle = (one, other) => titleOf(one).localeCompare(titleOf(other), "en", { numeric: true });
const withMeaning = ({ name, label }) => (label ? `${name} (${label})` : name);

function featureFields(features, inputs, { texts = new Map(), codeText } = {}, first = null) {
  const [measures, codes] = [features.filter((one) => !isCode(one)).sort(byTitle), features.filter(isCode)];
  const [controls, fields, codeLines] = [[], grid(first), el("textarea", { rows: 2 })];
  fields.classList.toggle(
    "labelled",
    measures.some(({ label }) => label),
  );
  if (codes.length && codeText) codeLines.value = codeText;
  const keyOf = ({ name, unit }) => JSON.stringify([name, unit]);

  function add(some) {
    const added = some.map((feature) => ({ ...feature, ...control(feature, inputs.dated) }));
    controls.push(...added);
    for (const feature of added) feature.node.value = texts.get(keyOf(feature)) ?? "";
    fields.append(...added.map((feature) => field(titleOf(feature), feature.node, helpOf(feature))));
    return added;
  }

  const isShown = (feature, position) => position < SHOWN_FEATURES || texts.get(keyOf(feature));
  add(measures.filter(isShown));
  const rest = measures.filter((feature, position) => !isShown(feature, position));
  const showRest = button(`Show ${counted(rest.length, "more feature")}`, () => {
    add(rest)[0].node.focus();
    showRest.remove();
  });
  const examples = inputs.groups_codes
    ? "as they are recorded"
    : `such as ${codes.slice(0, 3).map(withMeaning).join(", ")}`;
  const codeField = field(
    "Codes",
    codeLines,
    `One on each line, ${examples}. A code that is not listed counts as absent.`,
  );
  const read = () => {
    const given = controls
      .filter(({ node }) => node.value.trim())
      .map(({ name, node, parse }) => [name, parse(node.value)]);
    return { values: Object.fromEntries(given), codes: linesOf(codeLines.value) };
  };
  const typed = () => ({
    texts: new Map(controls.map((feature) => [keyOf(feature), feature.node.value])),
    codeText: codeLines.value,
  });
  return { node: [fields, rest.length > 0 && showRest, codes.length > 0 && codeField], read, typed };
}

function control({ type, levels, level_labels: levelLabels = {} }, dated) {
  const among = (choices) => select([["", ""], ...choices]);
  if (type === "boolean" || type === "epistemic") {
    return {
      node: among([
        ["true", "yes"],
        ["false", "no"],
      ]),
      parse: JSON.parse,
    };
  }
  if (levels.length)
    return { node: among(levels.map((level) => [level, levelName(level, levelLabels)])), parse: String };
  if (type === "date") {
    const parse = (text) => (dated ? text.trim() : asNumber(text.trim()));
    return { node: el("input"), parse, help: dated ? "A date, as YYYY-MM-DD" : "A number, or a date as YYYY-MM-DD" };
  }
  return { node: numberInput(), parse: asNumber };
}
