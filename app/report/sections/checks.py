"""Whether the subtypes come from how patients were recorded, and whether anything parts them."""

from app.report.document import Cell, Section, Table
from app.report.figures import model as figures
from app.report.schemas import Report
from models.evidence.findings import Artefact, ArtefactCheck

_ARTEFACTS: dict[Artefact, Cell] = {
    "utilisation": Cell("Amount of care", "number of visits and codes, length of follow-up"),
    "missingness": Cell("Missingness", "which values were not recorded"),
    "timing": Cell("Timing", "when the records were made"),
    "site": Cell("Site", "where patients were seen"),
    "icd_version": Cell("ICD version", "the share of a patient's codes that are ICD-10, and not ICD-9"),
}


def artefacts(report: Report) -> Section | None:
    if len(report.described) < 2:
        return None
    title = "Could they be an artefact?"
    caption = (
        "An AUC of 0.5 is chance and 1 is perfect; from 0.8 it is a finding, if that is beyond chance. Sicker patients "
        "do get more care and more tests, so a finding calls for judgement."
    )
    header = ["Known alone", "Best tells apart", "AUC", "Finding"]
    table = Table("artefacts", title, caption, header, list(map(_row, report.checks)), prose_columns=(1, 3))
    checked = "; ".join(_ARTEFACTS[one.kind].note for one in report.checks if one.auc is not None)
    methods = f"Artefacts were sought by cross-validated logistic regression on each of these alone: {checked}."
    return Section(title, [table], [methods] if checked else [])


def separation(report: Report) -> Section | None:
    charts = [figures.embedding(report.map, report.names), figures.number_of_subtypes(report.choice, len(report.sizes))]
    return Section("Is there a split?", charts) if any(charts) else None


def _row(check: ArtefactCheck) -> list[Cell | str]:
    if check.auc is None or check.between is None:
        return [_ARTEFACTS[check.kind], "", "", "Not checked: unknown, or too little variation"]
    finding = Cell("Possible artefact", shade="above") if check.found else "No finding"
    return [_ARTEFACTS[check.kind], "subtypes {} and {}".format(*check.between), f"{check.auc:.2f}", finding]
