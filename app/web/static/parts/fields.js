// Labelled form controls.
import { el, newId, prose } from "../dom.js";

const NUMBER = String.raw`\s*[+\-]?(\d+\.?\d*|\.\d+)([eE][+\-]?\d{1,2})?\s*`;

export function field(label, control, help) {
  control.id = newId();
  const described = help && el("p", { class: "hint", id: newId() }, prose(help));
  if (described) control.setAttribute("aria-describedby", described.id);
  return el("div", { class: "field" }, el("label", { for: control.id }, label), control, described || null);
}

/** It is a text field, since a browser's own number field drops the comma of 1,1 and reads 11. */
export function numberInput(attributes = {}) {
  const title = "A number such as 1200.5, with a decimal point and no comma.";
  return el("input", { pattern: NUMBER, title, ...attributes });
}

/** What is no number stays text, for the server to refuse. */
export const asNumber = (text) => (text.match(`^${NUMBER}$`) ? Number(text) : text);

export const grid = (...fields) => el("div", { class: "grid" }, fields);

export const option = (value, label) => el("option", { value }, label);

/** `choices` are pairs of a value and its label. */
export function select(choices, value, attributes = {}) {
  const options = choices.map((choice) => option(...choice));
  return el("select", { value, ...attributes }, options);
}

export function checkbox(label, checked = false) {
  const box = el("input", { type: "checkbox", checked });
  return { box, node: el("label", { class: "ticked" }, box, label) };
}

/** `choices` are triples of a value, its label and a line about it. */
export function radios(legend, choices, chosen, onchange) {
  const name = newId();
  const options = choices.map(([value, label, about]) => {
    const radio = el("input", { type: "radio", name, checked: value === chosen, onchange: () => onchange(value) });
    return el("label", { class: "choice" }, radio, el("span", {}, el("strong", {}, label), el("small", {}, about)));
  });
  return el("fieldset", { class: "choices" }, el("legend", {}, legend), options);
}

export function linesOf(text) {
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
}
