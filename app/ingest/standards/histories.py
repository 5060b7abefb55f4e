"""The people and facts of any standard format, as a source."""

from typing import Any

import numpy as np
import polars as pl

from app.ingest.assembly.source import Notes, SourceField, SourceTable
from app.ingest.options import ReadOptions
from app.ingest.standards.facts import (
    AFTER_DEATH,
    BIRTH_DATE,
    DEATH,
    FOLLOW_UP_END,
    LARGEST_VALUE,
    NOT_FINITE,
    SEX,
    text_value,
)
from app.ingest.tables.codes import split_by_code
from app.ingest.values.cells import Cells
from app.ingest.values.spelling import FLAGS, name_key
from app.ingest.values.times import milliseconds_in
from models.data.study_frame import RECORDED
from models.data.table import FLAG_TYPES

TIME = pl.Datetime("ms")

# A person may have many rows, each with whatever one record tells. `death_sign` dates, say, a discharge as dead.
_PEOPLE: dict[str, Any] = {"id": pl.String, "birth": TIME, "sex": pl.String, "dead": pl.Boolean, "death": TIME}
_PEOPLE |= {"death_sign": TIME, "dead_by": TIME, "seen": TIME}  # `dead_by` ends the year or month that dates a death
# A fact without a time is static, and one with neither a number nor a text is a plain code.
_FACTS: dict[str, Any] = {"id": pl.String, "time": TIME, "name": pl.String, "number": pl.Float64, "text": pl.String}
_FACTS |= {"unit": pl.String, "recorded": TIME}


class Histories:
    def __init__(self, format_name: str, notes: Notes, dated: bool = True) -> None:
        """Times that are not dates are given as if they counted from 1970."""
        self.format, self.notes, self.dated = format_name, notes, dated
        # Facts are many, so each of their texts is held once.
        self._text = pl.Categorical(pl.Categories.random())
        self._fact_types = {name: self._text if kind == pl.String else kind for name, kind in _FACTS.items()}
        self.people, self.facts = [pl.DataFrame(schema=_PEOPLE)], [pl.DataFrame(schema=self._fact_types)]
        self.bounds = 0

    def without(self, facts: pl.DataFrame, dropped: pl.Expr, reason: str) -> pl.DataFrame:
        kept = facts.filter(~dropped.fill_null(False))
        self.notes.drop(reason, facts.height - kept.height)
        return kept

    def add_people(self, frame: pl.DataFrame, **columns: Any) -> None:
        self.people.append(_shaped(frame.select("id", **columns), _PEOPLE))

    def add_facts(self, facts: pl.DataFrame) -> None:
        self.facts.append(_shaped(facts, _FACTS).cast(pl.Schema(self._fact_types)))

    def take_facts(self) -> pl.DataFrame:
        """It lets them go, so that they are not held beside what is made of them."""
        facts, self.facts = pl.concat(self.facts), []
        return facts

    def with_texts_read(self, facts: pl.DataFrame) -> pl.DataFrame:
        """Where `number` is null, `text` may hold a score or a short answer. Anything else there drops the fact."""
        facts = self.without(facts, ~(pl.col("number").abs() <= LARGEST_VALUE), NOT_FINITE)
        texts = Cells.of(facts.select(pl.when(pl.col("number").is_null()).then("text")).to_series())
        numbers, answers, readable = [], [], []
        for label, count in zip(texts.labels, np.bincount(texts.index).tolist(), strict=True):
            value, remark = text_value(label) if label else (None, "")
            numbers.append(value if isinstance(value, float) else None)
            answers.append(value if isinstance(value, str) else None)
            readable.append(value is not None or not remark)
            if not readable[-1]:
                self.notes.drop(remark, count)
            elif remark:
                self.bounds += count
        return facts.with_columns(
            number=pl.coalesce("number", pl.Series(numbers, dtype=pl.Float64).gather(texts.index)),
            text=pl.Series(answers, dtype=pl.String).gather(texts.index),
        ).filter(texts.where(np.array(readable)))

    def source(self, options: ReadOptions) -> SourceTable:
        """Call it once."""
        facts = self.take_facts()
        seen = facts.group_by("id", maintain_order=True).agg(seen=pl.col("time").max())
        people = _one_row_each(pl.concat([*self.people, _shaped(seen, _PEOPLE)])).cast({"id": self._text})
        deaths = people.select("id", death=pl.coalesce("dead_by", "death"))
        is_late = (
            facts.select("id", "time")
            .join(deaths, "id", "left", maintain_order="left")
            .select(pl.col("time") >= pl.col("death"))
        )
        facts = self.without(facts, pl.lit(is_late.to_series()), AFTER_DEATH)
        facts, numeric = self._one_kind_each(facts, options)
        if self.bounds:
            self.notes.warnings.append(f"{self.bounds} values are bounds, such as >60; each is read as its number")
        names, units = Cells.of(facts["name"]), Cells.of(facts["unit"])
        numbers = facts["number"].set(facts["text"].is_not_null(), None)
        label = pl.coalesce("text", pl.col("number").cast(pl.String).cast(self._text))
        values = Cells.of(facts.lazy().select(label).collect(engine="streaming").to_series(), number=numbers)
        plain = np.flatnonzero(~values.filled)
        fields = split_by_code(np.flatnonzero(values.filled), names, values, units, self.format, numeric)
        fields += _field(RECORDED, facts["recorded"], 0)
        follow_up_end = people["death"].fill_null(people["seen"])
        if not self.dated:
            follow_up_end = follow_up_end.cast(pl.Int64) / milliseconds_in(options.unit)
        static = {BIRTH_DATE: people["birth"], SEX: people["sex"], DEATH: people["dead"], FOLLOW_UP_END: follow_up_end}
        fields += [field for name, cells in static.items() for field in _field(name, cells, facts.height)]
        times = facts["time"].cast(pl.Int64).to_numpy() / milliseconds_in(options.unit)
        return SourceTable(
            name=f"the {self.format} data",
            layout="events",
            ids=Cells.of(pl.concat([facts["id"], people["id"]])),
            times=np.append(times, np.full(people.height, np.nan)),
            dated=self.dated,
            fields=fields,
            codes=SourceField("codes", plain, names.take(plain)),
            place=lambda _: self.format,
        )

    def _one_kind_each(self, facts: pl.DataFrame, options: ReadOptions) -> tuple[pl.DataFrame, set[str]]:
        """A code holds numbers or levels, whichever it has more of. Returns the codes that hold numbers."""
        told = {name_key(name): kind in ("real", "count") for name, kind in options.types.items()}
        told |= dict.fromkeys(map(name_key, options.levels), False)
        for name, unit in options.model_units.items():
            if unit or options.types.get(name) == "ordinal":  # a model's flags and grades may have come as numbers
                told[name_key(name)] = True
        counts = facts.group_by("name").agg(pl.col("number", "text").count())
        numeric = {name for name, numbers, texts in counts.rows() if told.get(name_key(name), numbers >= max(texts, 1))}
        is_numeric = pl.col("name").is_in(list(numeric))
        facts = self.without(facts, is_numeric & pl.col("text").is_not_null(), "text where a code holds numbers")
        facts = self._without_stray_texts(facts, counts["name"], options)
        return facts.with_columns(unit=pl.when(is_numeric).then("unit")), numeric

    def _without_stray_texts(self, facts: pl.DataFrame, names: pl.Series, options: ReadOptions) -> pl.DataFrame:
        """In a model's flags, where they would refuse the whole export."""
        flags = {name_key(name) for name in options.model_units if options.types.get(name) in FLAG_TYPES}
        if not (named := [name for name in names if name_key(name) in flags]):
            return facts
        is_stray = ~pl.col("text").cast(pl.String).str.to_lowercase().is_in(list(FLAGS))
        return self.without(facts, pl.col("name").is_in(named) & is_stray, "value that is neither yes nor no")


def _shaped(frame: pl.DataFrame, schema: dict[str, Any]) -> pl.DataFrame:
    absent = {name: pl.lit(None) for name in schema if name not in frame.columns}
    return frame.with_columns(**absent).select(pl.col(name).cast(kind) for name, kind in schema.items())


def _one_row_each(people: pl.DataFrame) -> pl.DataFrame:
    return people.group_by("id", maintain_order=True).agg(
        pl.col("birth", "sex", "dead_by").min(),
        pl.col("dead").any(),
        pl.col("seen").max(),
        death=pl.col("death").min().fill_null(pl.col("death_sign").min()),
    )


def _field(name: str, cells: pl.Series, first_row: int) -> list[SourceField]:
    rows = np.flatnonzero(cells.is_not_null().to_numpy()) + first_row
    return [SourceField(name, rows, Cells.of_typed(cells.drop_nulls()))] if len(rows) else []
