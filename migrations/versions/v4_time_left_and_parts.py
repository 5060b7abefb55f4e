"""The time that a job has left, and the parts that a dataset was combined from."""

from alembic import op
from sqlalchemy import JSON, Column, Double

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("jobs", Column("seconds_left", Double))
    op.add_column("datasets", Column("parts", JSON))
