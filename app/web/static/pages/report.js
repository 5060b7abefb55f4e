import { button, downloadButton, later } from "../actions.js";
import { whenReady } from "../api.js";
import { card, facts, hint, link, note, row, waiting } from "../dom.js";
import { isImported, modelHeading, namedModel } from "../parts/catalogue.js";
import { verdictBadge } from "../parts/evidence.js";
import { framed } from "../parts/frame.js";
import { counted, shortId } from "../words.js";

export async function reportPage(signal, id) {
  const model = await namedModel(id);
  const top = modelHeading(model, "report");
  if (model.n_subtypes === null)
    return [top, note("plain", "This model predicts targets, and has no subtypes to report on.")];
  if (isImported(model)) {
    const why = hint("An imported model brings only its report's verdict. The report stays where it was trained.");
    return [top, card(null, facts([["Verdict", verdictBadge(model)]]), why)];
  }
  const placeholder = card(null, waiting("The model already answers lookups. Its report is being made"));
  const offer = `These patients can also be divided in ${counted(model.alternatives.length, "other way")}. `;
  const others =
    model.dataset &&
    model.alternatives.length > 0 &&
    note("plain", offer, link(`models/${model.id}/manage`, "See how"), ".");
  return [top, others, later(placeholder, report(model, signal))];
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
      download("Download for a manuscript", "report.zip", "manuscript.zip"),
      download("Download Table 1", "report/table.csv", "table-1.csv"),
      download("Download exact counts, not for sharing", "report/table.csv?exact=true", "exact-table-1.csv"),
    ),
    frame,
  ];
}
