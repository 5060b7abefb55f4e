import { form, go, later, submit } from "../actions.js";
import { send } from "../api.js";
import { card, el, facts, heading, hint, link, note, row, waiting } from "../dom.js";
import { adjustedRand, crossTable, readMembers, sum } from "../parts/agreement.js";
import { isImported, modelChoices, namedModels } from "../parts/catalogue.js";
import { readReport, verdictBadge } from "../parts/evidence.js";
import { field, select } from "../parts/fields.js";
import { sizeBar, subtypeLabel, table } from "../parts/table.js";
import { count, percent } from "../words.js";

const LETTERS = ["A", "B"];

export async function comparePage(signal, ...ids) {
  const models = (await namedModels()).filter((model) => model.n_subtypes !== null);
  const title = heading("Compare two models");
  if (models.length < 2)
    return [title, note("plain", "This needs two models with subtypes. ", link("datasets", "Train one"), ".")];
  const pair = ids.map((id) => models.find((model) => model.id === id));
  const first = pair[0] ?? models[0];
  const others = models.filter((model) => model !== first);
  const second = pair[1] ?? others.find((model) => model.dataset_id === first.dataset_id) ?? others[0];
  const choosers = [first, second].map((model) => select(modelChoices(models), model.id));
  const compare = () => go(`compare/${choosers[0].value}/${choosers[1].value}`);
  const fields = choosers.map((chooser, side) => field(`Model ${LETTERS[side]}`, chooser));
  const choice = card(null, form(compare, el("div", { class: "halves" }, fields), row(submit("Compare"))));
  if (!pair.every(Boolean)) return [title, choice];
  return [
    title,
    choice,
    el(
      "div",
      { class: "halves" },
      pair.map((model, side) => summary(model, LETTERS[side], signal)),
    ),
    card("Do they group the same patients?", later(waiting("Reading the members"), agreement(pair))),
  ];
}

function summary(model, letter, signal) {
  const sizes = model.subtypes.map((one) => [subtypeLabel(one), sizeBar(one, model)]);
  return card(
    [`${letter} · `, link(`models/${model.id}`, model.title)],
    later(waiting("Waiting for the report"), evidence(model, signal)),
    table(["Subtype", "Patients"], sizes, { stacking: false }),
  );
}

async function evidence(model, signal) {
  if (isImported(model)) return facts([["Verdict", verdictBadge(model)]]);
  const report = await readReport(model, signal);
  const stable = report.stability.filter((jaccard) => jaccard !== null);
  const p = report.survival?.logrank_p;
  return facts([
    ["Verdict", verdictBadge(report)],
    ["Lowest stability", model.n_subtypes > 1 && stable.length > 0 && Math.min(...stable).toFixed(2)],
    ["Artefacts", report.artefacts.join(", ").replace("icd_version", "ICD version") || "None found"],
    ["Survival, log-rank", p != null && (p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`)],
  ]);
}

async function agreement([first, second]) {
  if ([first, second].some(isImported)) return note("plain", "An imported model brings no members to compare.");
  const apart = first.dataset_id !== second.dataset_id;
  if (apart && [first, second].some((model) => !model.has_ids)) {
    return note(
      "plain",
      "These models come from two datasets, and without patient ids their members cannot be matched.",
    );
  }
  const membersOf = async ({ id }) => readMembers(await (await send("GET", `models/${id}/members`)).text());
  const counts = crossTable(
    ...(await Promise.all([first, second].map(membersOf))),
    first.n_subtypes,
    second.n_subtypes,
  );
  const shared = sum(counts.flat());
  if (!shared) return note("plain", "These models have no patient in common.");
  return [
    apart &&
      note("caution", "These models come from two datasets. Patients with the same id are taken to be the same."),
    facts([
      ["Patients in both", count(shared)],
      ["Adjusted Rand index", adjustedRand(counts).toFixed(2)],
    ]),
    hint("The index is 1 if both group the patients alike, and near 0 if they agree no more than by chance."),
    crossing(counts, first, second),
  ];
}

function crossing(counts, first, second) {
  const cell = (patients, total) => {
    const node = el("td", {}, count(patients), el("small", {}, total ? percent(patients / total) : "–"));
    node.style.setProperty("--share", total ? patients / total : 0);
    return node;
  };
  const headed = (scope) => (one) => el("th", { scope }, subtypeLabel(one));
  const rows = counts.map((own, subtype) =>
    el(
      "tr",
      {},
      headed("row")(first.subtypes[subtype]),
      own.map((patients) => cell(patients, sum(own))),
    ),
  );
  const head = el("tr", {}, el("th", { scope: "col" }, "A ↓  B →"), second.subtypes.map(headed("col")));
  const crossed = el("table", { class: "crossing" }, el("thead", {}, head), el("tbody", {}, rows));
  return [
    el(
      "div",
      { class: "scrolling", tabindex: 0, role: "group", "aria-label": "Patients by subtype in A and in B" },
      crossed,
    ),
    hint("Each row is a subtype of A, and shows how B divides its patients."),
  ];
}
