"""A model's life with no server, for the command line and the estimator."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple, Self

import polars as pl

from app.analysis.assignment import Assignment
from app.analysis.assignment_table import tabulate_assignments
from app.analysis.description import About, describe
from app.analysis.new_files import ReadFiles, assign_in_order
from app.analysis.pipeline import Pipeline, read_about
from app.analysis.plan import Plan, settle
from app.analysis.training import Announce, train
from app.errors import InputError
from app.ingest.codes.map_files import read_code_map
from app.ingest.dataset import Dataset
from app.ingest.formats.archives import File, is_hidden
from app.report.manuscript import manuscript
from app.report.page import report_page
from app.report.robustness.methods import add_sensitivity
from app.report.schemas import Report
from app.validation import validate
from models.numerics.threads import one_library_thread

_MODEL_ID = "local"
_ON_A_SERVER = ("kind", "code_map_id", "earlier_model", "model_id")


class Training(NamedTuple):
    """What a report needs, and what no saved model holds."""

    dataset: Dataset
    plan: Plan
    members: pl.DataFrame | None  # in the order of the files
    floor: int


@dataclass
class LocalModel:
    pipeline: Pipeline
    about: About
    training: Training | None = field(default=None, repr=False)

    @classmethod
    def fit(cls, read: ReadFiles, job: dict[str, Any], map_files: list[File], floor: int, announce: Announce) -> Self:
        """`job` holds the fields of a training job, and `map_files` stands in for its `code_map_id`."""
        plan, code_map = validate(Plan, job), None
        for name in plan.model_dump(exclude_defaults=True).keys() & _ON_A_SERVER:
            raise InputError(f"{name}: only a server has a use for it")
        if map_files:
            code_map = read_code_map(map_files).model_copy(update={"bare_kind": plan.code_kind})
            plan = plan if plan.roll_up else plan.model_copy(update={"code_kind": None})
        dataset = read.dataset
        plan = settle(plan, dataset.summary)
        trained = train(dataset, plan, announce, code_map, floor=floor)
        members = None if trained.members is None else trained.members[read.order]
        about = describe(trained, plan).for_sharing(floor)
        return cls(trained.pipeline, about, Training(dataset, plan, members, floor))

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "The model") -> Self:
        pipeline = Pipeline.from_bytes(content, name)
        about = validate(About, read_about(content), "about")
        return cls(replace(pipeline, verdict=about.description.verdict), about)

    def to_bytes(self) -> bytes:
        return self.pipeline.to_bytes(self.about.model_dump_json())

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        """A pickle holds what the model's file does, and so no patient's row."""
        return self.from_bytes, (self.to_bytes(),)

    def assign(self, read: ReadFiles, announce: Announce) -> pl.DataFrame:
        def assignments() -> Iterator[Assignment]:
            for done, assignment in enumerate(assign_in_order(self.pipeline, _MODEL_ID, read)):
                announce("encoding", done / len(read.order))
                yield assignment

        return tabulate_assignments(assignments(), len(self.about.subtypes))

    def report(self, announce: Announce, sensitivity: bool = False) -> Report:
        """From then on, the model's answers and its file carry the verdict. `sensitivity` adds what that job does."""
        from app.report.assembly import build_report  # loads the plotting library, which other work does without
        from app.report.robustness.sensitivity import analyse_sensitivity

        if self.training is None:
            raise InputError("A report needs the training patients, which a saved model does not hold; fit it again")
        if not self.about.subtypes:
            raise InputError("This model predicts targets and has no subtypes to report on")
        dataset, plan, _, floor = self.training
        with one_library_thread():  # as a worker does, so that the numbers are the same
            report = build_report(self.pipeline, _MODEL_ID, dataset, plan, floor, announce)
            if sensitivity:
                add_sensitivity(report, analyse_sensitivity(self.pipeline, plan, dataset, (), floor, announce))
        report.names = [subtype.name for subtype in self.about.subtypes]
        self.about.description.verdict = report.verdict
        self.pipeline = replace(self.pipeline, verdict=report.verdict)
        return report


def files_at(path: Path) -> list[File]:
    """A folder stands for all the files below it."""
    if not path.is_dir():
        return [File(path.name, path.read_bytes())]
    inside = {one.relative_to(path).as_posix(): one for one in sorted(path.rglob("*")) if one.is_file()}
    return [File(name, one.read_bytes()) for name, one in inside.items() if not is_hidden(name)]


def write_report(path: Path, report: Report) -> None:
    """A page, unless the name ends in .zip or .json."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        write_whole(path, manuscript(report))
    else:
        write_whole(path, (report.model_dump_json() if suffix == ".json" else report_page(report)).encode())


def write_whole(path: Path, content: bytes) -> None:
    """Beside its place and then moved, so that a failure leaves an earlier file whole."""
    with NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
    try:
        Path(draft.name).replace(path)
    finally:
        Path(draft.name).unlink(missing_ok=True)
