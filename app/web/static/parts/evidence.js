// What other pages quote from a model's report.
import { whenReady } from "../api.js";
import { badge } from "./table.js";

const VERDICTS = { supported: "Supported", weak: "Weak", none: "No support" };

export async function readReport(model, signal) {
  return (await whenReady(`models/${model.id}/report`, signal)).json();
}

export const verdictBadge = ({ verdict }) => badge(verdict, VERDICTS[verdict]);
