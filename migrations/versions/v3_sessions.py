"""Sessions of people who signed in through an identity provider."""

from alembic import op
from sqlalchemy import JSON, Column, Double, PrimaryKeyConstraint, Text

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "sessions",
        Column("digest", Text, nullable=False),
        Column("actor", Text, nullable=False),
        Column("groups", JSON, nullable=False),
        Column("expires_at", Double, nullable=False),
        PrimaryKeyConstraint("digest", name="pk_sessions"),
    )
