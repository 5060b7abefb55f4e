// The result of validating a model on a second cohort.
import { bullets, facts, hint, prose } from "../dom.js";
import { count, countOrRange, percent, shortId } from "../words.js";
import { badge, subtypeLabel, table } from "./table.js";

const VERDICTS = { replicated: "Replicated", partial: "Partly replicated", failed: "Not replicated" };

/** A result from 0.2.0 has no verdict. */
export const replicationBadge = ({ replication }) =>
  replication ? badge(replication.verdict, VERDICTS[replication.verdict]) : badge("unknown", "Not tested");

/** `model` is undefined once it is deleted. */
export function replicationResult(validation, model) {
  const { training, second, replication } = validation;
  const size = (profile, subtype, share) =>
    countOrRange(profile.sizes[subtype]) + (share ? ` (${percent(share.share)})` : "");
  const cellsOf = ({ subtype, ...shares }) => [
    subtypeLabel(model?.subtypes[subtype] ?? { subtype, name: `Subtype ${subtype}` }),
    size(training, subtype, shares.training),
    size(second, subtype, shares.second),
    replication?.kappas[subtype]?.toFixed(2) ?? "–",
  ];
  return [
    facts([
      ["Verdict", replicationBadge(validation)],
      ["Second cohort", validation.dataset_name ?? `Dataset ${shortId(validation.dataset_id)}`],
      ["Patients compared", count(second.n_patients)],
    ]),
    bullets(validation.findings.map(prose)),
    table(["Subtype", "Training cohort", "Second cohort", "Kappa"], validation.subtypes.map(cellsOf)),
    hint("Kappa is the agreement with the subtype that was derived anew: 1 is perfect, and 0 is chance."),
  ];
}
