// Tables, which become stacked cards on a narrow screen, and the bars and badges in them.
import { button } from "../actions.js";
import { el, fill, hint, row } from "../dom.js";
import { count, countOrRange, percent, titled } from "../words.js";

const PAGE_ROWS = 50;
const COLOURS = 10;
const SIGNS = { good: "✓", caution: "!", bad: "✕", busy: "…", plain: "–" };
const KINDS = {
  good: ["ready", "succeeded", "supported", "replicated", "done", "active"],
  caution: ["weak", "partial"],
  bad: ["failed", "none"],
  busy: ["reading", "queued", "running", "pending"],
};

/** Each row's first cell is its heading. A table that fits any screen need not stack. */
export function table(headings, rows, { stacking = true } = {}) {
  const cell = (content, column) =>
    column ? el("td", { "data-label": headings[column] }, el("div", {}, content)) : el("th", { scope: "row" }, content);
  const head = el(
    "tr",
    {},
    headings.map((text) => el("th", { scope: "col" }, text)),
  );
  const body = rows.map((cells) => el("tr", {}, cells.map(cell)));
  return el("table", { class: stacking && "stacking" }, el("thead", {}, head), el("tbody", {}, body));
}

/** Builds only the rows in view. `show` takes other items, and keeps the place if it can. */
export function pagedTable(headings, cellsOf, emptyText) {
  let items = [];
  let start = 0;
  const [body, place] = [el("div"), el("span", { class: "hint", role: "status" })];
  const turn = (text, step) => button(text, () => show(items, start + step));
  const pager = row(turn("Previous", -PAGE_ROWS), turn("Next", PAGE_ROWS), place);

  function show(given, from = start) {
    items = given;
    start = Math.max(0, Math.min(from, PAGE_ROWS * Math.floor((items.length - 1) / PAGE_ROWS)));
    const shown = items.slice(start, start + PAGE_ROWS);
    fill(body, shown.length ? table(headings, shown.map(cellsOf)) : hint(emptyText));
    fill(place, `${count(start + 1)} to ${count(start + shown.length)} of ${count(items.length)}`);
    pager.hidden = items.length <= PAGE_ROWS;
    return node;
  }

  const node = el("div", { class: "paged" }, body, pager);
  return { node, show };
}

/** The text beside a bar gives its number, so neither length nor colour carries anything alone. */
export function bar(share, text, subtype) {
  const filled = el("span", { class: subtype == null ? null : `colour-${subtype % COLOURS}` });
  filled.style.width = `${100 * share}%`;
  return el("span", { class: "bar" }, el("span", { class: "track" }, filled), el("span", {}, text));
}

export function sizeBar({ subtype, size, size_range: range }, model) {
  const middle = (one) => one.size ?? (one.size_range.at_least + one.size_range.at_most) / 2;
  const share = middle({ size, size_range: range }) / model.subtypes.reduce((total, one) => total + middle(one), 0);
  if (size === null) return bar(share, countOrRange(range), subtype);
  return bar(share, `${count(size)} (${percent(share)})`, subtype);
}

export function subtypeLabel({ subtype, name }) {
  return el("span", { class: "subtype" }, el("span", { class: `swatch colour-${subtype % COLOURS}` }), name);
}

export function badge(status, text = titled(status)) {
  const kind = Object.keys(KINDS).find((one) => KINDS[one].includes(status)) ?? "plain";
  return el("span", { class: `badge ${kind}` }, el("span", { "aria-hidden": "true" }, SIGNS[kind]), text);
}
