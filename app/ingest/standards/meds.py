"""The Medical Event Data Standard: Parquet shards with a row for each event."""

import polars as pl

from app.errors import InputError
from app.ingest.assembly.source import Notes
from app.ingest.formats.parquet import ParquetFile
from app.ingest.standards.facts import DEATH_CODES, DEATH_WORDS, NO_CODE, NO_VALUE, SEXES, TELLS_OF_DEATH
from app.ingest.standards.histories import TIME, Histories
from app.ingest.values.cells import ROUNDED_ID, Cells, as_floats, as_labels

_EVENTS_AT_ONCE = 500_000
_TEXTS = ("code", "text_value", "unit")
_CODE, _TIME = pl.col("code"), pl.col("time")
_SEX = r"(?i)^(?:GENDER|SEX)/+(\w+)$"
_PRESSURE = r"^(\d{2,3})/(\d{2,3})$"


def is_shard(file: ParquetFile) -> bool:
    """With a column `value`, it is a table in the events layout."""
    dated = isinstance(file.schema.get("time"), (pl.Datetime, pl.Date))
    subject = _subject_column(file)
    if not (dated and subject and "code" in file.schema) or "value" in file.schema:
        return False
    if subject == "subject_id" or file.schema.get("numeric_value") == pl.Float32:
        return True
    return as_labels(file.read(["code"])["code"]).str.contains("^MEDS_").any()


def _subject_column(file: ParquetFile) -> str | None:
    """Before version 0.3.2 it was `patient_id`, as it is in many a plain table."""
    return next((name for name in ("subject_id", "patient_id") if name in file.schema), None)


def describes_codes(file: ParquetFile) -> bool:
    return not _subject_column(file) and ("parent_codes" in file.schema or {"code", "description"} == set(file.schema))


def is_metadata(file: ParquetFile) -> bool:
    """Descriptions of codes, splits, or a task's labels."""
    others = set(file.schema) - {_subject_column(file)}
    return (others == {"split"} or "prediction_time" in others) if _subject_column(file) else describes_codes(file)


class MedsReader:
    def __init__(self, notes: Notes) -> None:
        self.notes = notes
        self._histories = Histories("MEDS", notes)
        self._subjects: list[pl.Series] = []  # of each shard

    def add_shard(self, file: ParquetFile) -> None:
        """A slice at a time, since an event takes ten times the memory until it has become a fact."""
        histories, subject = self._histories, _subject_column(file) or ""
        columns = [name for name in (subject, *_TEXTS, "time", "numeric_value") if name in file.schema]
        subjects, n_read = [], 0
        for rows in file.slices(columns, _EVENTS_AT_ONCE):
            events = _as_events(rows, subject, file.name, n_read)
            n_read += events.height
            subjects.append(events["id"].unique(maintain_order=True))
            events = self._without_people(histories.without(events, _CODE.is_null() | (_CODE == ""), NO_CODE))
            histories.add_facts(histories.with_texts_read(_with_pressures_split(events)).rename({"code": "name"}))
        self.notes.read["events"] += n_read
        self._subjects.append(pl.concat(subjects).unique(maintain_order=True))

    def add_metadata(self, file: ParquetFile) -> None:
        if describes_codes(file):
            if {"code", "description"} <= set(file.schema):
                self.notes.labels.add_all(*map(as_labels, file.read(["code", "description"])))
            return
        if "split" not in file.schema:
            self.notes.warnings.append(f"{file.name} holds a task's labels, which are not read")
            return
        for split, count in as_labels(file.read(["split"])["split"]).value_counts().sort("split").head(20).rows():
            self.notes.read[f"subjects in the split {str(split)[:40]}"] += count

    def histories(self) -> Histories:
        histories = self._histories
        subjects = pl.concat(self._subjects)
        if repeats := len(subjects) - subjects.n_unique():
            self.notes.warnings.append(f"{repeats} subjects are in several shards, which MEDS forbids; all are read")
        histories.add_people(subjects.to_frame())
        valueless = pl.col("number").is_null() & pl.col("text").is_null()
        facts = histories.take_facts()
        measures = facts.select(pl.col("name").filter(~valueless).unique()).to_series()
        histories.facts.append(histories.without(facts, valueless & pl.col("name").is_in(measures.implode()), NO_VALUE))
        return histories

    def _without_people(self, events: pl.DataFrame) -> pl.DataFrame:
        """Takes out birth, sex and death."""
        codes, histories = Cells.of(events["code"]), self._histories

        def matching(pattern: str) -> pl.Expr:
            return pl.lit(codes.where(codes.labels.str.contains(pattern)))

        birth, death, sex = matching("^MEDS_BIRTH"), matching("^MEDS_DEATH"), matching(_SEX)
        named = "|".join(code for system, code in sorted(DEATH_CODES) if system != "omop")
        sign = matching(rf"(?i)discharge.*{DEATH_WORDS}|^(died|death)$") & ~death
        histories.add_people(events.filter(birth), birth=_TIME)
        histories.add_people(
            events.filter(sex), sex=_CODE.str.extract(_SEX).str.to_lowercase().replace_strict(SEXES, default=None)
        )
        histories.add_people(events.filter(death), dead=True, death=_TIME)
        histories.add_people(events.filter(sign), dead=True, death_sign=_TIME)
        # Some diagnosis-related groups go by whether the patient left alive.
        telling = sign | matching(rf"(?i)^DRG.*({DEATH_WORDS}|\balive\b)|(icd|loinc|snomed).*[/:]({named})$")
        return histories.without(
            events.with_columns(telling=telling).filter(~(birth | death | sex)), pl.col("telling"), TELLS_OF_DEATH
        )


def _as_events(frame: pl.DataFrame, subject: str, file: str, n_before: int) -> pl.DataFrame:
    nothing = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    ids, codes, texts, units = (as_labels(frame.get_column(name, default=nothing)) for name in (subject, *_TEXTS))
    numbers = as_floats(frame.get_column("numeric_value", default=nothing))
    times = frame["time"].cast(TIME)
    far_off = times.is_not_null() & ~times.dt.year().fill_null(0).is_between(1, 9999)
    for name, wrong, cause in (
        (subject, ids.is_null(), "is empty"),
        (subject, ids.str.contains(ROUNDED_ID), "was rounded, which can merge patients; export the ids as text"),
        ("time", far_off, "is outside the years 1 to 9999"),
    ):
        if wrong.any():
            raise InputError(f"{file}, row {n_before + wrong.arg_true()[0] + 1}, column '{name}': this {cause}")
    return pl.DataFrame(
        {"id": ids, "time": times, "code": codes.str.strip_chars(), "number": numbers, "text": texts, "unit": units}
    )


def _with_pressures_split(events: pl.DataFrame) -> pl.DataFrame:
    """A blood pressure of 111/65 is two values."""
    codes = events["code"].unique()
    pressures = codes.filter(codes.str.contains(r"(?i)pressure|\bbp\b"))
    both = (events["code"].is_in(pressures.implode()) & events["text"].str.contains(_PRESSURE)).fill_null(False)
    halves = [
        events.filter(both).with_columns(code=_CODE + f"//{half}", text=pl.col("text").str.extract(_PRESSURE, group))
        for group, half in enumerate(("systolic", "diastolic"), 1)
    ]
    return pl.concat([events.filter(~both), *halves])
