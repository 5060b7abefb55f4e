"""How the model was fitted, and with what."""

import json

from app.report.document import Note, Part, Section
from app.report.figures import model as figures
from app.report.methods import software
from app.report.schemas import Report


def fitting(report: Report) -> Section:
    parts: list[Part | None] = [figures.losses(report.losses)]
    if fit := report.low_rank:
        parts += [figures.latent_features(fit), figures.feature_tree(fit), figures.error_by_rank(fit)]
    methods = report.methods
    if report.is_older:  # its methods do not hold them
        parts += [Note(f"{name}: {_listed(own)}.") for name, own in _settings(report).items() if own]
    floor = report.count_floor
    sentences = [
        f"Counts from 1 to {floor - 1} are shown only as a range." if floor > 1 else "",
        software(methods.versions),
        f"The seed was {methods.seed}, and the data had the SHA-256 checksum {methods.data_checksum}.",
        f"The parameters were {_listed(methods.params)}.",
    ]
    return Section("The model", parts, list(filter(None, sentences)))


def _settings(report: Report) -> dict[str, dict[str, object]]:
    methods = report.methods
    return {"Parameters": methods.params, "Frame": methods.frame, "Versions": dict(methods.versions)}


def _listed(settings: dict[str, object]) -> str:
    written = {
        name: one if isinstance(one, str) else json.dumps(one, ensure_ascii=False) for name, one in settings.items()
    }
    return ", ".join(f"`{name}={value}`" for name, value in written.items())
