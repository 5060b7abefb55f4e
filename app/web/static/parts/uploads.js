// Choosing files and sending them.
import { button } from "../actions.js";
import { call, get, send, waitFor } from "../api.js";
import { bullets, el, fill, hint, reportInput, waiting } from "../dom.js";
import { counted, rounded } from "../words.js";
import { heldFiles } from "./held-files.js";

const size = (bytes) => (bytes < 1e6 ? `${rounded(bytes / 1e3)} kB` : `${rounded(bytes / 1e6)} MB`);

export function filePicker(about) {
  // Name, time and size do not tell two files apart. The server reads a repeated one once.
  const chosen = new Set();
  const list = el("div", { class: "files", "aria-live": "polite" });
  const input = el("input", { type: "file", multiple: true, onchange: () => add(input.files) });

  function add(files) {
    for (const file of files) chosen.add(file);
    input.value = "";
    const lines = Array.from(chosen, (file) => {
      const remove = () => {
        chosen.delete(file);
        add([]);
        input.focus();
      };
      const look = { class: "quiet", "aria-label": `Remove ${file.name}` };
      return [`${file.name} (${size(file.size)})`, button("Remove", remove, look)];
    });
    fill(list, lines.length > 1 && hint(counted(lines.length, "file")), lines.length > 0 && bullets(lines));
    reportInput(list);
  }

  const over = (on) => () => zone.classList.toggle("over", on);
  const zone = el(
    "label",
    {
      class: "drop",
      ondragover: over(true),
      ondragleave: over(false),
      ondrop: (event) => add(event.dataTransfer.files),
    },
    el("strong", {}, "Drop files here, or choose them"),
    hint(about),
    input,
  );
  zone.addEventListener("drop", over(false));
  const clear = () => {
    chosen.clear();
    add([]);
  };
  return { node: el("div", {}, zone, list), files: () => [...chosen], clear };
}

export async function sendFiles(path, files, options) {
  if (!files.length) throw new Error("Choose the files first.");
  const body = new FormData();
  for (const file of files) body.append("file", file);
  body.append("options", JSON.stringify(options));
  return (await send("POST", path, { body })).json();
}

/** For a route that takes plain JSON. */
export async function unzipped(file) {
  if (!/\.gz$/i.test(file.name)) return file;
  return new Response(file.stream().pipeThrough(new DecompressionStream("gzip"))).blob().catch(() => {
    throw new Error("This file cannot be unzipped.");
  });
}

export function whenRead(id, signal) {
  return waitFor(() => get(`datasets/${id}`).then((dataset) => dataset.status !== "reading" && dataset), signal);
}

/** Gives the dataset once it is ready, and says in `status` what goes on meanwhile. One that fails is not kept. */
export async function whenStored(id, doing, status, signal) {
  fill(status, waiting(doing));
  const dataset = await whenRead(id, signal).finally(() => fill(status));
  if (dataset.status === "ready") return dataset;
  await call("DELETE", `datasets/${id}`);
  throw new Error(dataset.error);
}

export async function upload(files, options, status, signal) {
  fill(status, waiting("Sending the files"));
  const { id } = await sendFiles("datasets", files, options).finally(() => fill(status));
  heldFiles.set(id, files);
  return whenStored(id, "Reading the files", status, signal);
}
