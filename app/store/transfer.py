"""Exporting and importing models."""

import hashlib
from contextlib import suppress

from pydantic import TypeAdapter

from app.analysis.description import About
from app.analysis.pipeline import FORMAT_VERSION, Pipeline, read_about
from app.errors import ConflictError
from app.store import chunks, models, reports
from app.store.database import Database
from app.store.rows import ModelRow
from app.validation import validate


def export(db: Database, row: ModelRow) -> bytes:
    about = About.model_validate({"description": row.description, "subtypes": row.subtypes, "version": row.version})
    # Other models, and how patients moved between them, mean nothing elsewhere.
    about.description.refit = about.description.encoder_from = None
    with suppress(ConflictError):
        about.description.verdict = reports.verdict(db, row)
    return models.load(db, row).to_bytes(about.model_dump_json())


def store(db: Database, file: bytes) -> ModelRow:
    pipeline, about = Pipeline.from_bytes(file, "The body"), validate(TypeAdapter(About), read_about(file), "about")
    content = pipeline.to_bytes()
    with chunks.new_folder(db) as folder:
        models.write(db, folder, content, None)
        checksum = hashlib.sha256(content).hexdigest()
        row = ModelRow(folder=folder, format_version=FORMAT_VERSION, checksum=checksum, **about.model_dump(mode="json"))
        with db.transaction() as session:
            session.add(row)
    return row
