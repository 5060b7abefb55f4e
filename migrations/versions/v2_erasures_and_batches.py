"""Erasures as stored work, folders that are being written, and the audit entries of batches."""

from alembic import op
from sqlalchemy import JSON, Column, Double, Integer, LargeBinary, PrimaryKeyConstraint, Text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "drafts",
        Column("folder", Text, nullable=False),
        Column("project", Text, nullable=False),
        Column("dataset_id", Text),
        Column("expires_at", Double, nullable=False),
        PrimaryKeyConstraint("folder", name="pk_drafts"),
    )
    op.create_table(
        "erasures",
        *(Column(name, Text, nullable=False) for name in ("id", "project", "status")),
        *(Column(name, Double, nullable=False) for name in ("created_at", "due_at")),
        *(Column(name, Integer, nullable=False) for name in ("datasets", "models", "results")),
        Column("actor", Text),
        Column("patient_ids", JSON),
        Column("uploads", JSON),
        Column("waiting_for", Text),
        Column("finished_at", Double),
        PrimaryKeyConstraint("id", name="pk_erasures"),
    )
    op.create_index("ix_erasures_status", "erasures", ["status"])
    op.add_column("audit", Column("batch_size", Integer))
    op.create_table(
        "audit_buckets",
        Column("entry_id", Text, nullable=False),
        Column("bucket", Integer, nullable=False),
        Column("patients", LargeBinary, nullable=False),
        PrimaryKeyConstraint("entry_id", "bucket", name="pk_audit_buckets"),
    )
    op.create_index("ix_audit_buckets_bucket", "audit_buckets", ["bucket", "entry_id"])
