"""A known export's files, as sources."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta

import polars as pl

from app.errors import InputError
from app.ingest.assembly.source import Notes, SourceTable
from app.ingest.options import ReadOptions
from app.ingest.relational.columns import named_in, source_of
from app.ingest.relational.recognition import Match
from app.ingest.relational.rows import Rows
from app.ingest.relational.schema import Export, Facts
from app.ingest.standards.facts import (
    DEATH,
    DEATH_NAMES,
    FOLLOW_UP_END,
    NO_CODE,
    NO_TIME,
    NO_VALUE,
    SEX,
    SEXES,
    TELLS_OF_DEATH,
)
from app.ingest.standards.histories import Histories
from app.ingest.tables.layouts import without_margins
from app.ingest.values.spelling import name_key
from app.ingest.values.times import milliseconds_in

_MOST_LISTED = 30


class ExportReader:
    """It adds the export's outcomes and site to the options."""

    def __init__(self, export: Export, matches: list[Match], options: ReadOptions, notes: Notes) -> None:
        self._export, self._options, self._notes = export, options, notes
        self._histories = Histories(export.name, notes, dated=not export.has_offsets)
        self._named = named_in(options)
        self._files: list[Rows] = []
        present = {table.name for table, _ in matches}
        for table, whole_sheet in matches:
            notes.read[table.name] += len(whole_sheet)
            sheet, margins = without_margins(whole_sheet)
            notes.dropped += margins
            match = Match(table, sheet)
            if table.names:
                Rows(export, match, options, notes).names(table.names)
            elif table.derived_from in present:
                notes.drop(f"{table.name}, which repeats {table.derived_from}", len(sheet))
            elif not table.has_patients:
                notes.drop(f"{table.name}, a table that is not read", len(sheet))
            elif len(sheet):
                self._files.append(Rows(export, match, options, notes))
        self._encounters = self._find_encounters()

    def sources(self) -> list[SourceTable]:
        others = []
        for rows in self._files:
            times = self._times(rows)
            self._add_people(rows)
            for facts in rows.table.facts:
                self._add_facts(rows, facts, times)
            if columns := self._own_columns(rows):
                others.append(self._source_of(rows, columns, times))
        source = self._histories.source(self._options)
        if not any(rows.table.death for rows in self._files):  # then nobody is known to be alive
            source = replace(source, fields=[one for one in source.fields if one.name not in (DEATH, FOLLOW_UP_END)])
        if name_key(self._options.patient_column or "") == self._export.patient:
            source = replace(source, key_columns={"patient_column": self._export.patient})
        return [source, *others]

    def _find_encounters(self) -> dict[str, pl.DataFrame]:
        """The start of each, by the name that its key has in other tables."""
        parts = defaultdict[str, list[pl.DataFrame]](list)
        for rows in self._files:
            if key := rows.table.key:
                parts[rows.table.known_as or key].append(pl.DataFrame([rows.ids(), rows.key(key), rows.own_times()]))
        return {key: pl.concat(frames).group_by("id", "key").min() for key, frames in parts.items()}

    def _times(self, rows: Rows) -> pl.Series:
        table = rows.table
        links = [key for key in table.dated_by if key in self._encounters and key in rows.sheet.columns]
        if table.dated_by and not links and not table.has_times_in(rows.sheet):
            dating = next(one for one in self._export.tables if (one.known_as or one.key) in table.dated_by)
            raise InputError(
                f"{rows.sheet.name} has no times of its own, and takes them from the table {dating.name}; add that to "
                "the upload, or set the option `relational` to false to read these rows as static"
            )
        times = rows.own_times()
        for key in links:
            own = pl.DataFrame([rows.ids(), rows.key(key)])
            times = times.fill_null(
                own.join(self._encounters[key], ["id", "key"], "left", maintain_order="left")["time"]
            )
        return times

    def _add_people(self, rows: Rows) -> None:
        table = rows.table
        told = {}
        if table.sex:
            told["sex"] = rows.text(table.sex).str.to_lowercase().replace_strict(SEXES, default=None)
        if table.birth is not None:
            told["birth"] = rows.births(table.birth)
        if table.seen:
            followed = timedelta(days=max(other.table.followed_days for other in self._files))
            told["seen"] = rows.first_time(table.seen) + followed
        if death := table.death:
            told["dead"] = rows.holds(death.when)
            told["death" if death.is_exact else "death_sign"] = rows.first_time(death.time).set(~told["dead"], None)
        if told:
            self._histories.add_people(pl.DataFrame({"id": rows.ids(), **told}), **{name: name for name in told})
        people = rows.text(self._export.person or "").drop_nulls()
        if repeats := int(people.is_duplicated().sum()):
            self._notes.warnings.append(f"{repeats} stays are of people with several stays; each counts as a patient")

    def _add_facts(self, rows: Rows, declared: Facts, times: pl.Series) -> None:
        histories = self._histories
        facts = pl.DataFrame({"id": rows.ids(), "time": times, "name": rows.names(declared)})
        is_measured = declared.number is not None or declared.text is not None
        if is_measured:
            facts = facts.hstack(rows.results(declared, facts["name"]))
        facts = facts.with_columns(**{reason: rows.holds(condition) for reason, condition in rows.table.drop.items()})
        if declared.when is not None:
            facts = facts.filter(rows.holds(declared.when))
        for reason in rows.table.drop:
            facts = histories.without(facts, pl.col(reason), reason)
        facts = histories.without(facts, pl.col("name").is_null(), NO_CODE)
        facts = histories.without(facts, pl.col("name").is_in(list(DEATH_NAMES)), TELLS_OF_DEATH)
        if declared.is_outcome:
            self._add_outcomes(facts["name"].unique().sort().to_list())
        else:
            facts = histories.without(facts, pl.col("time").is_null(), NO_TIME)
        if is_measured:
            facts = histories.without(facts, pl.col("number").is_null() & pl.col("text").is_null(), NO_VALUE)
            facts = histories.with_texts_read(facts) if facts.height else facts
        histories.add_facts(facts)

    def _add_outcomes(self, names: list[str]) -> None:
        said = named_in(self._options) - set(map(name_key, (*self._options.types, *self._options.levels)))
        self._options.outcomes = self._options.outcomes + [name for name in names if name_key(name) not in said]

    def _own_columns(self, rows: Rows) -> list[str]:
        """Those that go by their own names. In a table of facts, an option can only ignore one."""
        table, sheet = rows.match
        if not (table.is_static or table.key):
            ignored = set(map(name_key, self._options.ignore))
            return [name for name in sheet.columns if name_key(name) in ignored]
        outcomes = [name for name in sheet.columns if name.lower() in table.outcomes]
        self._add_outcomes(outcomes)
        sites = [name for name in sheet.columns if name.lower() == table.site and not self._options.site]
        if sites and name_key(sites[0]) not in self._named:
            self._options.site = sites[0]
        wanted = self._named | set(map(name_key, (*outcomes, *sites, *table.added_to(sheet))))
        candidates = [name for name in sheet.columns if name != rows.match.patient_in(self._export)]
        candidates = [name for name in candidates if name.lower() != SEX]
        columns = [name for name in candidates if name_key(name) in wanted or table.is_in_record(name)]
        used = {table.sex, table.key, *table.time, *table.seen, *(table.death.time if table.death else ())}
        used.update(() if table.birth is None else table.birth.meta.root_names())
        if table.is_static and (
            unread := [name for name in candidates if name not in columns and name.lower() not in used]
        ):
            self._notes.warnings.append(
                f"{sheet.name}: these columns are no inputs unless they are listed under `inputs`: "
                + ", ".join(unread[:_MOST_LISTED])
            )
        return columns

    def _source_of(self, rows: Rows, columns: list[str], times: pl.Series) -> SourceTable:
        sheet, patient, dated = rows.match.sheet, rows.match.patient_in(self._export), self._histories.dated
        if rows.table.is_static:
            return source_of(sheet, patient, columns, None, dated, self._options)
        in_unit = times.drop_nulls().cast(pl.Int64).to_numpy() / milliseconds_in(self._options.unit)
        return source_of(sheet.keep(times.is_not_null().to_numpy()), patient, columns, in_unit, dated, self._options)
