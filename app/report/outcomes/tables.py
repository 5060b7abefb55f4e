"""The tables of a study's outcome models."""

from app.report.document import Cell, Table, subtype_cell
from app.report.formatting import count, number, p_is, p_value, percent
from app.report.outcomes.schemas import Outcomes
from app.report.outcomes.wording import MEASURES, with_interval
from app.report.wording import spelled_out
from models.evidence.findings import Count
from models.outcomes.findings import Estimate, Group, OutcomeModel, Risks, TermEffect, TreatmentBySubtype

Line = list[Cell | str]


def effects(result: Outcomes, model: OutcomeModel, place: int) -> Table:
    measure, adjusted = MEASURES[model.measure], bool(result.plan.covariates)
    counted = _counted(model)
    plain = [Cell(measure, "unadjusted")] if adjusted else []
    main, corrected = _estimate_heads(result, model)
    by_subtype = {one.subtype: one for one in model.effects}
    rows: list[Line] = []
    for group in sorted(model.groups, key=lambda group: group.subtype):
        estimates: Line = ["reference", "reference", "", "reference"]
        if one := by_subtype.get(group.subtype):
            estimates = [_cell(own, model.measure) for own in (one.unadjusted, one, one.corrected)]
            estimates.insert(2, p_value(one.p))
        rows.append(
            [subtype_cell(result.names, group.subtype), *_counts(result, group, model), *estimates[not adjusted :]]
        )
    for term in model.covariates:
        rows.append([_term(result, term), *[""] * (len(counted) + 1), _cell(term, model.measure), p_value(term.p), ""])
    said = [] if model.p is None else [f"Any difference between the subtypes: {p_is(model.p)}."]
    if model.measure == "hazard_ratio" and result.competing:
        said.append("Hazard ratios are cause-specific: among those who have had neither event.")
    if (test := model.proportional_hazards) and test.subtypes_p is not None:
        whole = f", and {p_is(test.global_p)} for the whole model" if adjusted and test.global_p is not None else ""
        said.append(f"Test of proportional hazards: {p_is(test.subtypes_p)} for the subtypes{whole}.")
    title = f"Subtypes and {spelled_out(result.labels, model.outcome)}"
    return Table(f"effects_{place}", title, " ".join(said), ["Subtype", *counted, *plain, main, "p", corrected], rows)


def risks(result: Outcomes, found: Risks) -> list[Table]:
    if not found.horizons:
        return []
    unit, competes = result.time_unit, found.horizons[0].competing_risk is not None

    def table(name: str, title: str, caption: str, measure: str, columns: dict[str, str]) -> Table:
        rows: list[Line] = []
        for one in found.horizons:
            values = [_cell(own, measure) if (own := getattr(one, field)) else "reference" for field in columns]
            rows.append([subtype_cell(result.names, one.subtype), number(one.horizon), count(one.at_risk), *values])
        caption += "Neither adjusted nor corrected."
        if found.start:
            caption += f" Few had entered before {number(found.start)} {unit}, so it counts from then."
        header = ["Subtype", unit.capitalize(), "At risk", *columns.values()]
        return Table(name, title, caption, header, rows)

    of_risks = {"risk": "Risk", "risk_difference": "Difference"}
    of_risks |= {"competing_risk": "Risk of the competing event"} if competes else {}
    of_means = {"restricted_mean": f"Mean {unit}", "restricted_mean_difference": "Difference"}
    meaning = f"The average time free of {'either event' if competes else 'the event'}, up to the horizon. "
    return [
        table("risks", "Risks at fixed horizons", "", "risk", of_risks),
        table("restricted_means", "Restricted mean survival", meaning, "difference", of_means),
    ]


def treatment(result: Outcomes, model: OutcomeModel, found: TreatmentBySubtype, place: int) -> list[Table]:
    """One for each arm but the control."""
    test = found.interaction
    caption = "The interaction cannot be tested: it needs two subtypes in which the effect is estimable."
    if test.p is not None:
        among = f", among subtypes {', '.join(map(str, test.subtypes))}" * (len(test.subtypes) < len(model.groups))
        corrected = "" if test.corrected_p is None else f"; corrected, {p_is(test.corrected_p)}"
        caption = f"Interaction of treatment and subtype{among}: {p_is(test.p)}{corrected}."
    caption += " The effect in all patients is adjusted for subtype."
    caption += "" if result.plan.randomised else " The treatment is not known to be randomised."
    tables = []
    for order, arm in enumerate(dict.fromkeys(one.arm for one in found.effects)):
        arms = [spelled_out(result.labels, result.plan.treatment or "", level) for level in (arm, found.control)]
        counted = [Cell(what, level) for level in arms for what in _counted(model)]
        rows: list[Line] = [
            [
                "All patients" if one.subtype is None else subtype_cell(result.names, one.subtype),
                *_counts(result, one.treated, model),
                *_counts(result, one.controls, model),
                _cell(one, model.measure),
                _cell(one.corrected, model.measure),
            ]
            for one in found.effects
            if one.arm == arm
        ]
        title = f"Effect of {arms[0]} on {spelled_out(result.labels, model.outcome)}"
        header: Line = ["Subtype", *counted, *_estimate_heads(result, model)]
        tables.append(Table(f"treatment_{place}_{order}", title, caption, header, rows))
    return tables


def membership(result: Outcomes) -> Table | None:
    if not (found := result.membership):
        return None
    rows: list[Line] = [
        [
            _term(result, one),
            subtype_cell(result.names, one.subtype),
            _cell(one, "odds_ratio"),
            p_value(one.p),
            _cell(one.corrected, "odds_ratio"),
        ]
        for one in found.effects
    ]
    caption = (
        f"The odds of being in a subtype rather than in subtype {result.reference}, among {count(found.patients)} "
        "patients. Each predictor is adjusted for the others."
    )
    header = ["Predictor", "Subtype", "Odds ratio", "p", "Corrected"]
    return Table("membership", "Predictors of membership", caption, header, rows, prose_columns=(1,))


def classification(result: Outcomes) -> Table:
    subtypes = result.classification.subtypes
    rows: list[Line] = [
        [subtype_cell(result.names, k), *map(percent, shares)]
        for k, shares in zip(subtypes, result.classification.table, strict=True)
    ]
    caption = "As the fitted model implies, with no allowance for doubt about the fit. The correction rests on these."
    header = ["Truly in", *(f"Put in {k}" for k in subtypes)]
    return Table("classification", "How certain membership is", caption, header, rows)


def left_out(result: Outcomes) -> Table | None:
    if not result.left_out:
        return None
    caption = "A patient may have several reasons, and is left out only of the models that need what is lacking."
    rows = [[reason, count(patients)] for reason, patients in result.left_out.items()]
    return Table("left_out", "Who was left out of any model", caption, ["Reason", "Patients"], rows)


def _estimate_heads(result: Outcomes, model: OutcomeModel) -> tuple[Cell, Cell]:
    notes = ("adjusted", "adjusted and corrected") if result.plan.covariates else ("", "corrected")
    return Cell(MEASURES[model.measure], notes[0]), Cell(MEASURES[model.measure], notes[1])


def _cell(found: Estimate, measure: str) -> Cell | str:
    written = with_interval(found, measure)
    return Cell("", written) if found.estimate is None else written


def _term(result: Outcomes, term: TermEffect) -> Cell:
    against = "for each unit more" if term.against is None else f"against {spelled_out(result.labels, term.against)}"
    return Cell(spelled_out(result.labels, term.name, term.level), against)


def _counted(model: OutcomeModel) -> list[str]:
    return ["Patients"] if model.measure == "difference" else ["Patients", "Events"]


def _counts(result: Outcomes, group: Group, model: OutcomeModel) -> Line:
    def written(found: Count | None) -> Cell | str:
        is_shown = found and found.at_most - found.at_least < 2 * result.count_floor
        return count(found) if found and is_shown else Cell("", "withheld")

    return [written(group.patients), written(group.events)][: len(_counted(model))]
