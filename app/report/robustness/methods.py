"""What the methods say of the comparisons. Only what was done is described."""

from app.report.schemas import Report, Sensitivity


def describe_comparisons(report: Report) -> list[str]:
    done = {one.comparison: one for one in (*report.rivals, report.refit) if one and not one.not_compared}
    sentences = []
    if report.consensus:
        sentences.append(
            "The consensus of two patients is the share of the bootstrap models that assigned both to one subtype."
        )
    if rival := done.get("latent_classes") or done.get("kmeans"):
        by_swings = any(row.swing for row in report.table)
        how = "by how they swing" if by_swings else "over the window or in each third of it"
        sentences.append(
            f"For comparison, {rival.n_patients:,} patients were divided into as many groups without the embedding, "
            f"from {rival.n_variables} variables: the scaled inputs, with any visits summarised {how}."
        )
    if "latent_classes" in done:
        sentences.append(
            "A latent class model (StepMix; the best of four to eight starts) took numbers as normal, and flags, "
            "levels and the quartiles of numbers with many ties as categorical, with missing values left out of the "
            "likelihood."
        )
    if "kmeans" in done:
        sentences.append("k-means (ten starts) took standardised numbers and indicators, with means where missing.")
    if done:
        sentences.append(
            "Groups were matched to the subtypes by the Hungarian method, and compared by the adjusted Rand index and "
            "Cohen's kappa."
        )
    return sentences


def add_sensitivity(report: Report, sensitivity: Sensitivity) -> None:
    """It comes after the report is made, and so does its sentence."""
    report.sensitivity = sensitivity
    done = [one for one in sensitivity.refits if not one.not_compared]
    settings = []
    if seeds := [str(one.seed) for one in done if one.comparison == "seed"]:
        settings.append(f"with the seeds {', '.join(seeds)}")
    if ends := [f"{one.end:g}" for one in done if one.end is not None]:
        settings.append(f"with the window closed at {', '.join(ends)} {report.time_unit}")
    if any(one.comparison == "complete_cases" for one in done):
        settings.append("on the patients who had every input at least once")
    if settings:
        *analyses, software = report.methods.text.split("\n\n")
        added = (
            "In sensitivity analyses, the model was trained anew on up to 10,000 patients, with the same number of "
            f"subtypes, view and adjustment: {'; '.join(settings)}."
        )
        report.methods.text = "\n\n".join([*analyses, added, software])
