"""A study's outcome models, as a document."""

from app.report.document import Bullets, Document, Part, Section
from app.report.formatting import dataset_title, number
from app.report.outcomes import figures, tables
from app.report.outcomes.schemas import Outcomes
from app.report.sections.about import about
from app.report.wording import spelled_out
from models.outcomes.findings import OutcomeModel


def outcomes_document(result: Outcomes) -> Document:
    sections = [Section("Read with caution", [Bullets(result.cautions)], tone="weak")] if result.cautions else []
    sections.append(Section("The study", [_introduction(result), figures.flow(result), tables.left_out(result)]))
    sections += [_of_outcome(result, model, place) for place, model in enumerate(result.models)]
    if result.not_modelled:
        reasons = [f"{name}: {reason}" for name, reason in result.not_modelled.items()]
        sections.append(Section("Outcomes that were not modelled", [Bullets(reasons)]))
    sections += [Section(one.title, [one]) for one in (tables.membership(result), tables.classification(result)) if one]
    event = result.models[0].outcome if result.hazard_ratios else None
    dataset = dataset_title(result.dataset_name, result.dataset_id)
    heading = about(dataset, result.made_on, result.model_id, event, result.competing)
    drawn = {one.name: one.svg for one in result.pictures}
    return Document("Outcome models", heading, result.names, sections, [result.methods], drawn)


def _introduction(result: Outcomes) -> str:
    covariates = ", ".join(spelled_out(result.labels, name) for name in result.plan.covariates or ())
    said = (
        f"Each subtype is compared with subtype {result.reference}{covariates and f', adjusted for {covariates}'}. "
        "Brackets hold 95% intervals. Corrected estimates allow for patients who were put in the wrong subtype."
    )
    if result.count_floor > 1 and not result.plan.exact:
        said += (
            f" What rests on fewer than {result.count_floor} patients or events, or differs by so few from another "
            "figure, is withheld or given as a range. For your own eyes, `exact` shows it."
        )
    return said


def _of_outcome(result: Outcomes, model: OutcomeModel, place: int) -> Section:
    title = spelled_out(result.labels, model.outcome)
    if model.measure == "hazard_ratio":
        title = f"Time to the {'competing ' if model.outcome == result.competing else ''}event: {title}"
    parts: list[Part | None] = [tables.effects(result, model, place)]
    if place == 0 and result.landmark:
        landmark = f"{number(result.landmark)} {result.time_unit}"
        parts.insert(0, f"Time counts from the end of the input window, {landmark} after time zero.")
    if place == 0 and result.risks:
        parts += [figures.incidence(result), *tables.risks(result, result.risks)]
    if model.treatment:
        parts.append(figures.forest(result, model, model.treatment, place))
        parts += tables.treatment(result, model, model.treatment, place)
    return Section(title, parts)
