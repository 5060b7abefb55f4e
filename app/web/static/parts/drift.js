// Whether the patients who are looked up still resemble those that a model was trained on.
import { get } from "../api.js";
import { facts, hint } from "../dom.js";
import { count, percent, titled } from "../words.js";
import { badge, bar, subtypeLabel, table } from "./table.js";

export async function recentLookups(model) {
  const drift = await get(`models/${model.id}/drift`);
  if (!drift.n_lookups) return hint("None yet.");
  const verdict = drift.drifted ? badge("weak", "Drifted") : badge("ready", "No drift");
  const flags = Object.entries(drift.flag_shares).map(([flag, share]) => [`Flag: ${titled(flag)}`, percent(share)]);
  const shares = (one) =>
    [drift.training_shares, drift.recent_shares].map((own) =>
      bar(own[one.subtype], percent(own[one.subtype]), one.subtype),
    );
  return [
    facts([
      ["Lookups", count(drift.n_lookups)],
      ["Against the training cohort", drift.drifted === null ? "Too few to tell" : verdict],
      ...flags,
    ]),
    drift.recent_shares &&
      table(
        ["Subtype", "In training", "Recently"],
        model.subtypes.map((one) => [subtypeLabel(one), ...shares(one)]),
      ),
  ];
}
