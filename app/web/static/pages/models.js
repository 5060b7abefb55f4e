import { announce, button, deleteButton, refresh } from "../actions.js";
import { call } from "../api.js";
import { card, el, heading, hint, link, row } from "../dom.js";
import { namedModels } from "../parts/catalogue.js";
import { verdictBadge } from "../parts/evidence.js";
import { pagedTable, table } from "../parts/table.js";
import { moment, shortId, trainedOn } from "../words.js";

export async function modelsPage() {
  const models = await namedModels();
  const everyAlias = models.flatMap((model) => model.aliases);
  const list = pagedTable(
    ["Model", "Verdict", "Trained on", "Aliases", "Date", "Actions"],
    (model) =>
      cellsOf(
        model,
        everyAlias.find((alias) => alias.previous_model_id === model.id),
      ),
    "None yet. Train from a dataset.",
  );
  const aliases = models.flatMap((model) => model.aliases.map((alias) => aliasCells(alias, model, models)));
  const about = hint("An alias is the stable name that an EHR calls. Set one on a model's page, under “Publish”.");
  return [
    heading("Models"),
    card(null, list.show(models)),
    card("Aliases", about, aliases.length > 0 && table(["Alias", "Points to", "Actions"], aliases)),
  ];
}

/** `movedAlias` pointed to the model before. */
function cellsOf(model, movedAlias) {
  const remove = deleteButton(
    `models/${model.id}${movedAlias ? "?force=true" : ""}`,
    `the model ${shortId(model.id)}`,
    `Its members and report go with it.${movedAlias ? ` The alias ${movedAlias.name} can then not be moved back.` : ""}`,
  );
  return [
    [link(`models/${model.id}`, model.title), el("small", {}, shortId(model.id))],
    model.verdict ? verdictBadge(model) : "–",
    trainedOn(model),
    model.aliases.map((alias) => alias.name).join(", ") || "–",
    moment(model.created_at),
    row(link(`lookup/${model.id}`, "Look up"), remove),
  ];
}

function aliasCells({ name, previous_model_id: previousId, cds_hooks: published }, model, models) {
  const previous = models.find(({ id }) => id === previousId);
  const moveBack = async () => {
    if (!confirm(`Point ${name} back to ${previous.label}? Lookups change at once.`)) return;
    await call("PUT", `aliases/${name}`, { model_id: previousId });
    announce(`${name} points to the model ${shortId(previousId)} again.`);
    refresh();
  };
  const remove = deleteButton(`aliases/${name}`, `the alias ${name}`, "Lookups under this name will fail.");
  return [
    [link(`models/${model.id}/publish`, name), published && el("small", {}, "Published to CDS Hooks")],
    [link(`models/${model.id}`, model.title), el("small", {}, shortId(model.id))],
    row(previous && button("Move back", moveBack, { class: "quiet", "aria-label": `Move back ${name}` }), remove),
  ];
}
