"""The tables. Each change to them needs a migration."""

import random
import time
from typing import Any, ClassVar

from sqlalchemy import JSON, Double, ForeignKey, Index, LargeBinary, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

# How long a job's message has to reach a worker before the sweeper suspects that it was lost.
GRACE_SECONDS = 5


def new_id() -> str:
    """32 hex digits that sort by age. An id grants nothing, so it need not be secret."""
    return id_at(time.time())


def id_at(moment: float) -> str:
    """To the microsecond that the API shows. Scaling an unrounded moment can give the one before."""
    return f"{round(round(moment, 6) * 1e6):014x}{random.getrandbits(72):018x}"


def first_id_at(moment: float) -> str:
    return f"{max(round(moment * 1e6), 0):014x}{0:018x}"


class BaseRow(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        bytes: LargeBinary,
        dict[str, Any]: JSON(none_as_null=True),
        list[dict[str, Any]]: JSON,
        list[str]: JSON(none_as_null=True),
    }


class Owned:
    """`Database.for_project` fills this in, and hides other projects' rows."""

    project: Mapped[str] = mapped_column()


class Repeatable:
    idempotency_key: Mapped[str | None] = mapped_column(unique=True, index=True)
    fingerprint: Mapped[str | None]


class Resource(Owned, BaseRow):
    __abstract__ = True
    noun: ClassVar[str]

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    created_at: Mapped[float] = mapped_column(default=time.time)


class Filed(Resource):
    __abstract__ = True

    folder: Mapped[str | None]  # of its chunks


class Chunk(BaseRow):
    __tablename__ = "chunks"

    folder: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class DraftRow(Owned, BaseRow):
    """A folder that is being written, and has no owner yet."""

    __tablename__ = "drafts"

    folder: Mapped[str] = mapped_column(primary_key=True)
    dataset_id: Mapped[str | None]  # that it is made from; an upload has none
    expires_at: Mapped[float]


class DatasetRow(Repeatable, Filed):
    __tablename__ = "datasets"
    noun = "dataset"

    name: Mapped[str | None]
    status: Mapped[str]
    error: Mapped[str | None]
    summary: Mapped[dict[str, Any] | None]
    parts: Mapped[list[str] | None]  # the datasets that it was combined from


class JobRow(Repeatable, Filed):
    __tablename__ = "jobs"
    noun = "job"

    kind: Mapped[str]
    dataset_id: Mapped[str] = mapped_column(index=True)
    parent_id: Mapped[str | None] = mapped_column(index=True)  # of a part
    request: Mapped[dict[str, Any]]
    status: Mapped[str] = mapped_column(default="queued", index=True)
    stage: Mapped[str] = mapped_column(default="queued")
    progress: Mapped[float] = mapped_column(default=0)
    seconds_left: Mapped[float | None]  # as of its last heartbeat
    attempt: Mapped[int] = mapped_column(default=0)  # counts claims, and fences out a worker that lost its lease
    lapses: Mapped[int] = mapped_column(default=0)  # leases that ran out
    due_at: Mapped[float]  # when the sweeper next looks at it: the end of its lease, or of its message's grace
    finished_at: Mapped[float | None]
    model_id: Mapped[str | None] = mapped_column(index=True)  # that it made, or that it reports on
    error: Mapped[str | None]


class ModelRow(Filed):
    __tablename__ = "models"
    noun = "model"

    dataset_id: Mapped[str | None]  # an imported model has no dataset, job or keys
    job_id: Mapped[str | None]
    version: Mapped[int]
    format_version: Mapped[int]
    checksum: Mapped[str]
    encoder_key: Mapped[str | None] = mapped_column(index=True)  # equal where two jobs would fit the same encoder
    subtypes_key: Mapped[str | None]
    description: Mapped[dict[str, Any]]
    subtypes: Mapped[list[dict[str, Any]]]


class AliasRow(Owned, BaseRow):
    __tablename__ = "aliases"

    project: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"))
    previous_model_id: Mapped[str | None]
    version: Mapped[int]
    code_map_id: Mapped[str | None] = mapped_column(ForeignKey("code_maps.id"))
    cds_hooks: Mapped[bool]


class UsedToken(BaseRow):
    __tablename__ = "used_tokens"

    digest: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[float] = mapped_column(index=True)


class SessionRow(BaseRow):
    __tablename__ = "sessions"

    digest: Mapped[str] = mapped_column(primary_key=True)
    actor: Mapped[str]
    groups: Mapped[list[str]]
    expires_at: Mapped[float]


class CodeMapRow(Filed):
    __tablename__ = "code_maps"
    noun = "code map"

    name: Mapped[str | None]
    summary: Mapped[dict[str, Any]]


class KeyRow(Resource):
    __tablename__ = "keys"
    noun = "key"

    name: Mapped[str]
    scope: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True, index=True)
    revoked: Mapped[bool]


class ErasureRow(Resource):
    __tablename__ = "erasures"
    noun = "erasure"

    status: Mapped[str] = mapped_column(default="pending", index=True)
    actor: Mapped[str | None]  # who asked, since a request that is killed leaves no audit entry
    patient_ids: Mapped[list[str] | None]  # until they are erased
    uploads: Mapped[list[str] | None]  # the folders of those that were under way when it was asked for
    waiting_for: Mapped[str | None]
    datasets: Mapped[int] = mapped_column(default=0)
    models: Mapped[int] = mapped_column(default=0)
    results: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[float]  # when the sweeper next hands it to a worker
    finished_at: Mapped[float | None]


class AuditRow(Resource):
    __tablename__ = "audit"
    __table_args__ = (Index("ix_audit_model_id", "model_id", "id"),)
    noun = "audit entry"

    actor: Mapped[str]
    address: Mapped[str | None]
    request_id: Mapped[str]
    action: Mapped[str]
    resource: Mapped[str | None]
    status: Mapped[int]
    model_id: Mapped[str | None]
    patient_hash: Mapped[str | None] = mapped_column(index=True)
    subtype: Mapped[int | None]
    flags: Mapped[str | None]  # of a batch, a line for each set of flags among its patients
    batch_size: Mapped[int | None]  # null unless the row stands for a batch, whose patients are in buckets


class AuditBucket(BaseRow):
    """Those patients of a batch whose hashes begin with the same byte."""

    __tablename__ = "audit_buckets"
    __table_args__ = (Index("ix_audit_buckets_bucket", "bucket", "entry_id"),)

    entry_id: Mapped[str] = mapped_column(primary_key=True)
    bucket: Mapped[int] = mapped_column(primary_key=True)
    patients: Mapped[bytes]


class Secret(BaseRow):
    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


FILED = (DatasetRow, JobRow, ModelRow, CodeMapRow)
