// What other pages quote from a model's report.
import { whenReady } from "../api.js";
import { badge } from "./table.js";

const VERDICTS = { supported: "Supported", weak: "Weak", none: "No support" };
const REPLICATION = { replicated: "Replicated", partial: "Partly replicated", failed: "Not replicated" };

export async function readReport(model, signal) {
  return (await whenReady(`models/${model.id}/report`, signal)).json();
}

export const verdictBadge = ({ verdict }) =>
  verdict ? badge(verdict, VERDICTS[verdict]) : badge("unknown", "Not judged");

/** Of a validation. One from 0.2.0 has no verdict. */
export const replicationBadge = ({ replication }) =>
  replication ? badge(replication.verdict, REPLICATION[replication.verdict]) : badge("unknown", "Not tested");
