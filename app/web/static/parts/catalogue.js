// Models under names that a reader can tell apart.
import { every, get } from "../api.js";
import { heading, link, tabs } from "../dom.js";
import { datasetName, methodName, moment, shortId, subtypeCount, trainedOn } from "../words.js";

const TABS = {
  report: "Report",
  outcomes: "Outcomes",
  validation: "Validation",
  publish: "Publish",
  manage: "Names and settings",
};

/** It has no dataset, members or report here. */
export const isImported = (model) => model.dataset_id === null;

/** Gives a function that adds its `dataset`, `aliases`, `title` and a one-line `label` to a model. */
async function modelNamer() {
  const [datasets, aliases] = await Promise.all([every("datasets"), every("aliases")]);
  return (model) => {
    const dataset = datasets.find(({ id }) => id === model.dataset_id);
    const own = aliases.filter((alias) => alias.model_id === model.id);
    const origin = isImported(model) ? "Imported" : dataset && datasetName(dataset);
    const title = `${origin ? `${origin}: ` : ""}${methodName(model.method)}, ${subtypeCount(model)}`;
    const label = [...own.map((alias) => alias.name), shortId(model.id), title].join(" · ");
    return { ...model, dataset, aliases: own, title, label };
  };
}

export async function namedModel(id) {
  const [model, named] = await Promise.all([get(`models/${id}`), modelNamer()]);
  return named(model);
}

export async function namedModels() {
  const [models, named] = await Promise.all([every("models"), modelNamer()]);
  return models.map(named);
}

export const modelChoices = (models) => models.map((model) => [model.id, model.label]);

/** The top of each of a model's pages. */
export function modelHeading(model, current) {
  const about = [`Model ${shortId(model.id)}`, `trained on ${trainedOn(model)}`, moment(model.created_at)];
  const pathOf = (tab) => (tab === "report" ? `models/${model.id}` : `models/${model.id}/${tab}`);
  const pages = Object.entries(TABS).map(([tab, text]) => [pathOf(tab), text]);
  const compare = model.n_subtypes !== null && link(`compare/${model.id}`, "Compare", "button");
  return [
    heading(model.title, about.join(" · "), compare, link(`lookup/${model.id}`, "Look up a patient", "button primary")),
    tabs("This model", pages, pathOf(current)),
  ];
}
