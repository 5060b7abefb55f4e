"""Stored models, with the members and subtype names that lie beside them, and their export and import."""

import hashlib
import io
from dataclasses import replace

import polars as pl
from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from app.analysis.description import About
from app.analysis.pipeline import FORMAT_VERSION, Pipeline, read_about
from app.errors import ConflictError, DamagedError, InputError, NotFoundError
from app.store import aliases, chunks, reports
from app.store.database import ID, Database, find
from app.store.rows import AliasRow, ModelRow, new_id
from app.validation import validate


def resolve(db: Database, model: str) -> tuple[ModelRow, AliasRow | None]:
    """By id or alias."""
    alias = None if ID.fullmatch(model) else aliases.get(db, model)
    return db.get(ModelRow, alias.model_id if alias else model), alias


def get(db: Database, model: str) -> ModelRow:
    return resolve(db, model)[0]


def write(db: Database, folder: str, content: bytes, about: About, members: pl.DataFrame | None = None) -> ModelRow:
    """Returns the row that is to own the folder."""
    chunks.write(db, folder, "model", content)
    if members is not None:
        chunks.write(db, folder, "members", members_file(members))
    fields = about.model_dump(mode="json") | {"checksum": hashlib.sha256(content).hexdigest()}
    return ModelRow(id=new_id(), folder=folder, format_version=FORMAT_VERSION, **fields)


def members_file(members: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    members.write_parquet(buffer)
    return buffer.getvalue()


def load(db: Database, row: ModelRow) -> Pipeline:
    try:
        pipeline = Pipeline.from_bytes(chunks.read(db, row, "model"), f"Stored model {row.id}")
    except InputError as error:
        raise DamagedError(str(error)) from None
    return replace(pipeline, verdict=reports.verdict(db, row))


def names_of(row: ModelRow) -> list[str]:
    return [subtype["name"] for subtype in row.subtypes]


def members(db: Database, row: ModelRow) -> pl.DataFrame:
    try:
        return pl.read_parquet(chunks.read(db, row, "members"))
    except NotFoundError:
        causes = "it was erased or went with its dataset, or the model was imported or has no subtypes"
        raise NotFoundError(f"list of members: {causes}") from None


def erase_members(db: Database, row: ModelRow) -> None:
    with db.transaction() as session:
        chunks.remove_files(session, ModelRow, "members", ModelRow.id == row.id)
    db.forget_deleted()


def with_encoder(db: Database, encoder_key: str, subtypes_key: str) -> ModelRow | None:
    """A model whose encoder a job can reuse. A job that repeats another in full is fitted anew, as a real check."""
    rows = db.all(select(ModelRow).where(ModelRow.encoder_key == encoder_key).order_by(ModelRow.id))
    return rows[0] if rows and all(row.subtypes_key != subtypes_key for row in rows) else None


def rename_subtypes(db: Database, model_id: str, names: dict[int, str]) -> ModelRow:
    with db.transaction() as session:
        # Writing first takes the row's lock, so that two renames do not undo each other.
        session.execute(update(ModelRow).where(ModelRow.id == model_id).values(version=ModelRow.version))
        row = find(session, ModelRow, model_id)
        if not all(0 <= subtype < len(row.subtypes) for subtype in names):
            raise NotFoundError("subtype")
        row.subtypes = [one | {"name": names.get(one["subtype"], one["name"])} for one in row.subtypes]
    return row


def delete(db: Database, model_id: str, force: bool = False) -> None:
    """With `force`, even if an alias could be moved back to it."""
    way_back = update(AliasRow).where(AliasRow.previous_model_id == model_id).values(previous_model_id=None)
    try:
        with db.transaction() as session:
            chunks.delete_owners(session, ModelRow, ModelRow.id == model_id)
            # Only now, since an alias may have been moved away from it a moment ago.
            if (names := session.scalars(way_back.returning(AliasRow.name)).all()) and not force:
                raise ConflictError(
                    f"The alias {min(names)} can be moved back to this model; to delete it anyway, add ?force=true"
                )
            reports.remove(session, model_id)
    except IntegrityError:
        raise ConflictError("An alias points to this model; move or delete the alias first") from None
    db.forget_deleted()


def about_of(row: ModelRow) -> About:
    return About.model_validate({"description": row.description, "subtypes": row.subtypes, "version": row.version})


def export_file(db: Database, row: ModelRow, floor: int) -> bytes:
    about = about_of(row).for_sharing(floor)
    # Other models, and how patients moved between them, mean nothing elsewhere.
    about.description.refit = about.description.encoder_from = None
    about.description.verdict = reports.verdict(db, row)
    return load(db, row).to_bytes(about.model_dump_json())


def import_file(db: Database, file: bytes) -> ModelRow:
    pipeline = Pipeline.from_bytes(file, "The body")
    about = validate(About, read_about(file), "about")
    with chunks.new_folder(db) as folder:
        return chunks.add_owner(db, write(db, folder, pipeline.to_bytes(), about))
