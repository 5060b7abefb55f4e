"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Text,
)

revision = "1"
down_revision = None

_RESOURCE = {"id": Text, "project": Text, "created_at": Double}
_FILED = _RESOURCE | {"folder?": Text}
_REPEATABLE = _FILED | {"idempotency_key?": Text, "fingerprint?": Text}

# A question mark allows null.
_TABLES: dict[str, dict[str, Any]] = {
    "chunks": {"folder": Text, "name": Text, "position": Integer, "content": LargeBinary},
    "datasets": {**_REPEATABLE, "name?": Text, "status": Text, "error?": Text, "summary?": JSON},
    "jobs": {
        **_REPEATABLE,
        **dict.fromkeys(("kind", "dataset_id", "parent_id?", "status", "stage", "model_id?", "error?"), Text),
        **{"request": JSON, "attempt": Integer, "lapses": Integer},
        **dict.fromkeys(("progress", "due_at", "finished_at?"), Double),
    },
    "models": {
        **_FILED,
        **dict.fromkeys(("dataset_id?", "job_id?", "checksum", "encoder_key?", "subtypes_key?"), Text),
        **{"version": Integer, "format_version": Integer, "description": JSON, "subtypes": JSON},
    },
    "code_maps": {**_FILED, "name?": Text, "summary": JSON},
    "aliases": {
        **dict.fromkeys(("project", "name", "model_id", "previous_model_id?", "code_map_id?"), Text),
        **{"version": Integer, "cds_hooks": Boolean},
    },
    "keys": {**_RESOURCE, "name": Text, "scope": Text, "digest": Text, "revoked": Boolean},
    "audit": {
        **_RESOURCE,
        **dict.fromkeys(("actor", "address?", "request_id", "action", "resource?", "model_id?", "patient_hash?"), Text),
        **{"status": Integer, "subtype?": Integer, "flags?": Text},
    },
    "secrets": {"name": Text, "value": Text},
    "used_tokens": {"digest": Text, "expires_at": Double},
}
_PRIMARY_KEYS = {
    "chunks": ["folder", "name", "position"],
    "aliases": ["project", "name"],
    "secrets": ["name"],
    "used_tokens": ["digest"],
}
_REFERENCES = {"aliases": {"model_id": "models.id", "code_map_id": "code_maps.id"}}
_INDEXES = {
    "jobs": [["dataset_id"], ["status"], ["model_id"], ["parent_id"]],
    "models": [["encoder_key"]],
    "audit": [["patient_hash"], ["model_id", "id"]],
    "used_tokens": [["expires_at"]],
}
_UNIQUE = {"datasets": "idempotency_key", "jobs": "idempotency_key", "keys": "digest"}


def upgrade() -> None:
    for table, columns in _TABLES.items():
        op.create_table(
            table,
            *(Column(name.rstrip("?"), kind, nullable=name.endswith("?")) for name, kind in columns.items()),
            PrimaryKeyConstraint(*_PRIMARY_KEYS.get(table, ["id"]), name=f"pk_{table}"),
            *(
                ForeignKeyConstraint([name], [target], name=f"fk_{table}_{name}")
                for name, target in _REFERENCES.get(table, {}).items()
            ),
        )
        for names in _INDEXES.get(table, ()):
            op.create_index(f"ix_{table}_{names[0]}", table, names)
    for table, name in _UNIQUE.items():
        op.create_index(f"ix_{table}_{name}", table, [name], unique=True)
