// A form for one patient, made from what a model says that it takes.
import { button } from "../actions.js";
import { el, fill, hint, row } from "../dom.js";
import { counted, levelName, timeWindow } from "../words.js";
import { field, grid, linesOf, select } from "./fields.js";

const SHOWN_FEATURES = 48;

const isCode = (feature) => feature.type === "code";

export function patientForm(inputs) {
  const anchors = inputs.anchors.map((name) => ({ name, type: "date", levels: [] }));
  const others = inputs.record.filter(({ name }) => !inputs.anchors.includes(name));
  const record = featureFields([...anchors, ...others], inputs);
  const visits = visitList(inputs);
  const node = el(
    "div",
    { class: "patient" },
    hint("Leave blank what is not known: a blank is missing, not zero."),
    inputs.record.length + anchors.length > 0 && el("fieldset", {}, el("legend", {}, "Record"), record.node),
    inputs.visits.length > 0 && visits.node,
  );
  const read = () => {
    const { values, codes } = record.read();
    return { record: values, codes, visits: visits.read() };
  };
  return { node, read };
}

function visitList(inputs) {
  const visits = [];
  const renumber = () => visits.forEach(({ legend }, position) => fill(legend, `Visit ${position + 1}`));

  function add() {
    const time = el("input", inputs.dated ? { placeholder: "YYYY-MM-DD" } : { type: "number", step: "any" });
    const timeField = inputs.dated
      ? field("Date", time, "A time may follow: 2024-03-01T14:30")
      : field(`Time in ${inputs.time_unit}`, time);
    const features = featureFields(inputs.visits, inputs, timeField);
    const legend = el("legend");
    const remove = () => {
      visits.splice(visits.indexOf(visit), 1);
      node.remove();
      renumber();
      more.focus();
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
    if (time.value) return [{ time: inputs.dated ? time.value.trim() : Number(time.value), values, codes }];
    if (Object.keys(values).length || codes.length) throw new Error(`${legend.textContent} needs its time.`);
    return [];
  }

  const more = button("Add a visit", () => add().focus());
  const footer = row(more, hint(`The model reads visits ${timeWindow(inputs.frame, inputs.time_unit)}.`));
  const node = el("div", {}, footer);
  add();
  return { node, read: () => visits.flatMap(readVisit) };
}

const labelled = ({ name, label }) => (label ? `${label} · ${name}` : name);
const withMeaning = ({ name, label }) => (label ? `${name} (${label})` : name);

function featureFields(features, inputs, first) {
  const [measures, codes] = [features.filter((one) => !isCode(one)), features.filter(isCode)];
  const [controls, fields, codeLines] = [[], grid(first), el("textarea", { rows: 2 })];

  function add(some) {
    const added = some.map((feature) => ({ ...feature, ...control(feature, inputs.dated) }));
    controls.push(...added);
    const title = (feature) => (feature.unit ? `${labelled(feature)} (${feature.unit})` : labelled(feature));
    fields.append(...added.map((feature) => field(title(feature), feature.node, feature.help)));
    return added;
  }

  add(measures.slice(0, SHOWN_FEATURES));
  const rest = measures.slice(SHOWN_FEATURES);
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
  return { node: [fields, rest.length > 0 && showRest, codes.length > 0 && codeField], read };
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
  if (levels.length) return { node: among(levels.map((level) => [level, levelName(level, levelLabels)])), parse: String };
  if (type === "date") {
    const parse = (text) => (dated || Number.isNaN(Number(text)) ? text.trim() : Number(text));
    return { node: el("input"), parse, help: dated ? "A date, as YYYY-MM-DD" : "A number, or a date as YYYY-MM-DD" };
  }
  return { node: el("input", { type: "number", step: "any" }), parse: Number };
}
