"""Datasets, jobs, models, aliases, code maps, used tokens and the chunks of files."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, PrimaryKeyConstraint, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    _table("chunks", ["folder", "name", "position"], folder=Text, name=Text, position=Integer, content=LargeBinary)
    _resource("datasets", _optional("name"), _optional("error"), _optional("summary", JSON), status=Text)
    _resource(
        "jobs",
        _optional("finished_at", Double),
        _optional("model_id"),
        _optional("error"),
        kind=Text,
        dataset_id=Text,
        request=JSON,
        status=Text,
        stage=Text,
        progress=Double,
        attempt=Integer,
        lapses=Integer,
        due_at=Double,
    )
    _resource(
        "models",
        dataset_id=Text,
        job_id=Text,
        version=Integer,
        format_version=Integer,
        checksum=Text,
        encoder_key=Text,
        subtypes_key=Text,
        description=JSON,
        subtypes=JSON,
    )
    _resource("code_maps", _optional("name"), summary=JSON)
    model = Column("model_id", Text, ForeignKey("models.id", name="fk_aliases_model_id"), nullable=False)
    code_map = Column("code_map_id", Text, ForeignKey("code_maps.id", name="fk_aliases_code_map_id"))
    _table(
        "aliases",
        ["name"],
        model,
        code_map,
        _optional("previous_model_id"),
        name=Text,
        version=Integer,
        cds_hooks=Boolean,
    )
    _table("used_tokens", ["digest"], digest=Text, expires_at=Double)
    op.create_index("ix_used_tokens_expires_at", "used_tokens", ["expires_at"])
    for table, column in (("jobs", "dataset_id"), ("jobs", "status"), ("jobs", "model_id"), ("models", "encoder_key")):
        op.create_index(f"ix_{table}_{column}", table, [column])


def _optional(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=True)


def _resource(table: str, /, *others: Column[Any], **required: Any) -> None:
    _table(table, ["id"], _optional("folder"), *others, id=Text, created_at=Double, **required)


def _table(table: str, key: list[str], /, *others: Column[Any], **required: Any) -> None:
    columns = (Column(name, kind, nullable=False) for name, kind in required.items())
    op.create_table(table, *columns, *others, PrimaryKeyConstraint(*key, name=f"pk_{table}"))
