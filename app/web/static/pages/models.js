import { announce, button, deleteButton, form, go, refresh, submit } from "../actions.js";
import { call, mayAdminister, send } from "../api.js";
import { card, el, folded, heading, hint, link, row } from "../dom.js";
import { namedModels } from "../parts/catalogue.js";
import { verdictBadge } from "../parts/evidence.js";
import { pagedTable, table } from "../parts/table.js";
import { filePicker } from "../parts/uploads.js";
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
    mayAdminister() && card(null, folded("Import a model", false, importForm())),
  ];
}

function importForm() {
  const picker = filePicker("A model that was downloaded from a server, or saved from Python or the command line.");
  const store = async () => {
    if (picker.files().length !== 1) throw new Error("Choose one file, which holds a model.");
    const response = await send("POST", "models", { body: picker.files()[0], type: "application/octet-stream" }).catch(
      (error) => {
        throw new Error(error.message.replace(/^The body/, "The file"));
      },
    );
    announce("The model is imported, and answers lookups.");
    go(`models/${(await response.json()).id}/manage`);
  };
  const about = hint("It brings its subtypes' names and its verdict, but no members and no report.");
  return form(store, picker.node, about, row(submit("Import")));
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
