// What happens when a button is pressed: one run at a time, and a failure told in plain view.
import { call, whenReady } from "./api.js";
import { el, fill, hint, note, prose } from "./dom.js";
import { inPageWords, optionsIn } from "./messages.js";

const NEWS_MILLISECONDS = 8000;

export const refresh = () => dispatchEvent(new HashChangeEvent("hashchange"));

export function go(path) {
  if (location.hash === `#/${path}`) refresh();
  else location.hash = `#/${path}`;
}

/** A message that outlasts a change of page. A failure stays until it is closed. */
export function announce(text, kind = "good") {
  const close = el("button", { type: "button", class: "quiet", onclick: () => message.remove() }, "Close");
  const message = note(kind, el("span", {}, prose(text)), close);
  fill(document.querySelector("#news"), message);
  if (kind === "good") setTimeout(() => message.remove(), NEWS_MILLISECONDS);
}

/** A busy control is not disabled, as that would take the keyboard's focus from it. */
function guarded(work, fail) {
  return async (event) => {
    event.preventDefault();
    const control = event.currentTarget;
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      if (error.name !== "AbortError") fail(error);
    } finally {
      control.ariaBusy = null;
    }
  };
}

export function button(text, work, attributes = {}) {
  const onclick = guarded(work, (error) => announce(error.message, "bad"));
  return el("button", { type: "button", onclick, ...attributes }, text);
}

export const submit = (text, look = "primary") => el("button", { class: look }, text);

/** A failure is shown above the last child, which holds the buttons. */
export function form(work, ...children) {
  const failure = el("div", { role: "alert" });
  const run = () => {
    fill(failure);
    markFields(node, "");
    return work();
  };
  const fail = (error) => {
    markFields(node, error.message);
    const marked = node.querySelector(".named") && hint("The fields that this names are outlined above.");
    fill(failure, note("bad", prose(inPageWords(error.message, labelsIn(node))), marked));
    failure.scrollIntoView({ block: "center" });
  };
  const node = el("form", { onsubmit: guarded(run, fail), autocomplete: "off" }, children.slice(0, -1), failure);
  node.append(children.at(-1));
  node.addEventListener("invalid", (event) => unfold(event.target), true);
  return node;
}

const optionFields = (node) => [...node.querySelectorAll("[data-option]")];

/** From each option that has a field to its label. */
function labelsIn(node) {
  const labelOf = (field) => field.querySelector("label, legend").textContent;
  return new Map(optionFields(node).map((field) => [field.dataset.option, labelOf(field)]));
}

function markFields(form, message) {
  const named = optionsIn(message);
  for (const field of optionFields(form)) {
    if (field.classList.toggle("named", named.includes(field.dataset.option))) unfold(field);
  }
}

function unfold(field) {
  field.closest("details")?.setAttribute("open", "");
}

export function deleteButton(path, what, consequence, then = refresh) {
  const remove = async () => {
    if (!confirm(`Delete ${what}? ${consequence}`)) return;
    await call("DELETE", path);
    announce(`Deleted ${what}.`);
    then();
  };
  return button("Delete", remove, { class: "quiet danger", "aria-label": `Delete ${what}` });
}

/** A plain link could not carry the key. */
export async function download(path, fileName, signal, accept) {
  const href = URL.createObjectURL(await (await whenReady(path, signal, accept)).blob());
  el("a", { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

export const downloadButton = (text, ...request) => button(text, () => download(...request));

/** Shows a placeholder until the content, or the reason why there is none, has come. */
export function later(placeholder, content) {
  const node = el("div", {}, placeholder);
  content.catch((error) => note("caution", prose(error.message))).then((found) => fill(node, found));
  return node;
}
