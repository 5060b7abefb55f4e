// Builds elements. A string always becomes a text node, so a user's text is never read as markup.

const PROPERTIES = new Set(["value", "checked"]);

let lastId = 0;

export const newId = () => `element-${++lastId}`;

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  node.append(...present(children));
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (PROPERTIES.has(name)) node[name] = value;
    else node.setAttribute(name, value === true ? "" : value);
  }
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...present(children));
}

/** For a change that no typing made, such as a row that is removed. */
export const reportInput = (node) => node.dispatchEvent(new Event("input", { bubbles: true }));

/** The API's messages put the names of options between backticks. */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, position) => (position % 2 ? el("code", {}, part) : part));
}

export const link = (path, text, look) => el("a", { href: `#/${path}`, class: look }, text);
export const hint = (...text) => el("p", { class: "hint" }, text);
export const row = (...children) => el("div", { class: "row" }, children);
export const card = (title, ...children) => el("section", { class: "card" }, title && el("h2", {}, title), children);
export const note = (kind, ...children) => el("div", { class: `note ${kind}` }, children);
export const bullets = (items) =>
  el(
    "ul",
    {},
    items.map((item) => el("li", {}, item)),
  );

export function heading(title, subtitle, ...actions) {
  const text = el("div", {}, el("h1", { tabindex: -1 }, title), subtitle && hint(subtitle));
  return el("div", { class: "heading" }, text, row(actions));
}

/** `pages` are pairs of a path and its text. */
export function tabs(label, pages, currentPath) {
  const tab = ([path, text]) => el("a", { href: `#/${path}`, "aria-current": path === currentPath && "page" }, text);
  return el("nav", { class: "tabs", "aria-label": label }, pages.map(tab));
}

export function folded(title, open, ...children) {
  return el("details", { open }, el("summary", {}, title), children);
}

/** Pairs of a term and its value. Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false);
  const shown = known.map(([term, value]) => el("div", {}, el("dt", {}, term), el("dd", {}, value)));
  return el("dl", { class: "facts" }, shown);
}

export function waiting(text) {
  return el("p", { class: "waiting", role: "status" }, text);
}
