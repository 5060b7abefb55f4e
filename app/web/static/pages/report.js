import { button, downloadButton, later } from "../actions.js";
import { get, whenReady } from "../api.js";
import { card, note, row, waiting } from "../dom.js";
import { modelHeading, modelNamer } from "../parts/catalogue.js";
import { framed } from "../parts/frame.js";
import { shortId } from "../words.js";

export async function reportPage(signal, id) {
  const [stored, named] = await Promise.all([get(`models/${id}`), modelNamer()]);
  const model = named(stored);
  const top = modelHeading(model, 0);
  if (model.n_subtypes === null)
    return [top, note("plain", "This model predicts targets, and has no subtypes to report on.")];
  const placeholder = card(null, waiting("The model already answers lookups. Its report is being made"));
  return [top, later(placeholder, report(model, signal))];
}

async function report({ id }, signal) {
  const frame = framed(await (await whenReady(`models/${id}/report.html`, signal)).text(), "Report");
  const download = (text, route, file) =>
    downloadButton(text, `models/${id}/${route}`, `${shortId(id)}-${file}`, signal);
  const print = button("Print", () => frame.contentWindow.print());
  return [
    row(
      print,
      download("Download the report", "report.html", "report.html"),
      download("Download Table 1", "report/table.csv", "table-1.csv"),
      download("Download exact counts, not for sharing", "report/table.csv?exact=true", "exact-table-1.csv"),
    ),
    frame,
  ];
}
