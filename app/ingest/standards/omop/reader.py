"""OMOP CDM 5.3 and 5.4."""

import re
from collections import defaultdict

import polars as pl

from app.ingest.assembly.source import Notes
from app.ingest.codes.labels import LabelCollector, qualified_label
from app.ingest.codes.systems import column_name, qualified
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.standards.facts import (
    DEATH_CODES,
    DEATH_NAMES,
    DEATH_WORDS,
    HISTORY_QUESTIONS,
    NO_CODE,
    NO_TIME,
    NO_VALUE,
    PLAIN_VISIT,
    RELATIVE_WORDS,
    SEXES,
    TELLS_OF_DEATH,
)
from app.ingest.standards.histories import TIME, Histories
from app.ingest.standards.omop.tables import EVENT_TABLES, OmopTable

_SEXES = {"8507": "male", "8532": "female"}
_OUTPATIENT, _EQUALS = "9202", "4172703"
_SETTINGS = {"9201": "encounter:IMP", "9203": "encounter:EMER"}  # named as FHIR's classes are
# The units that most often need converting, for an export that comes without its vocabulary.
_UNITS = {"8840": "mg/dL", "8751": "mg/L", "8713": "g/dL", "8636": "g/L", "8753": "mmol/L", "8749": "umol/L"}
_UNITS |= {"9529": "kg", "8504": "g", "8739": "[lb_us]", "8582": "cm", "9546": "m", "9330": "[in_us]"}
_UNITS |= {"586323": "Cel", "9289": "[degF]", "8876": "mm[Hg]", "8554": "%", "9531": "kg/m2", "8645": "U/L"}


class OmopReader:
    def __init__(self, sheets: list[tuple[str, Sheet]], options: ReadOptions, notes: Notes) -> None:
        """Each sheet comes with the name of its table."""
        self._histories = Histories("OMOP", notes)
        self._tables = defaultdict[str, list[OmopTable]](list)
        for name, sheet in sheets:
            notes.read[name] += len(sheet)
            if name in (*EVENT_TABLES, "person", "observation_period", "death", "concept"):
                self._tables[name].append(OmopTable(sheet, options, notes))
            else:
                notes.drop(f"{name}, a table that is not read", len(sheet))

    def histories(self) -> Histories:
        histories = self._histories
        concepts = _Concepts(self._tables["concept"], histories.notes.labels)
        for table in self._tables["person"]:
            self._add_persons(table)
        for table in self._tables["observation_period"]:
            histories.add_people(table.frame(seen=table.time("observation_period_end")), seen="seen")
        for table in self._tables["death"]:
            histories.add_people(table.frame(death=table.time("death")), dead=True, death="death")
        for table in self._tables["visit_occurrence"]:
            self._add_discharges(table, concepts)
        for name in EVENT_TABLES:
            for table in self._tables[name]:
                self._add_events(name, table, concepts)
        return histories

    def _add_persons(self, table: OmopTable) -> None:
        parts = {part: table.concept(f"{part}_of_birth").fill_null("1") for part in ("month", "day")}
        written = table.concept("year_of_birth") + "-" + parts["month"] + "-" + parts["day"]
        birth = table.time("birth").fill_null(written.str.strptime(TIME, "%Y-%m-%d", strict=False))
        sex = table.concept("gender_concept_id").replace_strict(_SEXES, default=None, return_dtype=pl.String)
        source_value = table.text("gender_source_value").str.to_lowercase()
        sex = sex.fill_null(source_value.replace_strict(SEXES, default=None, return_dtype=pl.String))
        self._histories.add_people(table.frame(birth=birth, sex=sex), birth="birth", sex="sex")

    def _add_discharges(self, table: OmopTable, concepts: "_Concepts") -> None:
        status = table.concept("discharged_to_concept_id", "discharge_to_concept_id")
        source_value = table.text("discharged_to_source_value", "discharge_to_source_value")
        dead = concepts.tell_of_death(status) | source_value.str.contains(DEATH_WORDS).fill_null(False)
        visits = table.frame(dead=dead, end=table.time("visit_end"))
        self._histories.add_people(visits, dead="dead", death_sign=pl.when("dead").then("end"), seen="end")

    def _add_events(self, name: str, table: OmopTable, concepts: "_Concepts") -> None:
        stem, start = EVENT_TABLES[name]
        histories = self._histories
        concept = table.concept(f"{stem}_concept_id").fill_null(table.concept(f"{stem}_source_concept_id"))
        source_value = table.text(f"{stem}_source_value")
        answer = table.concept("value_as_concept_id")
        names = concepts.names(concept)
        if stem == "visit":  # its source value is often the visit's own id
            names = concept.replace_strict(_SETTINGS, default=names)
            histories.notes.labels.add_all(_SETTINGS.values(), ("Inpatient visit", "Emergency room visit"))
        else:
            names = names.fill_null(f"{stem}:" + source_value)
        qualifiers = concepts.qualifiers(concept)
        of_patient = qualifiers.is_null() & ~concepts.ask_of_relatives(concept)
        dead = concepts.tell_of_death(concept) | (
            of_patient & (concepts.tell_of_death(answer) | _is_death_code(source_value, stem))
        )
        # Each history is a code of its own, since one day can have several.
        histories_told = concepts.qualified_names(qualifiers, answer)
        names = histories_told.fill_null(names)
        facts = table.frame(time=table.time(start), name=names, dead=dead, concept=concept)
        if stem != "condition":  # a diagnosis may be a slip, and is often dated by the admission
            histories.add_people(facts.filter("dead"), dead=True, death_sign="time")
        if has_values := stem in ("measurement", "observation"):
            values = self._values(table, concepts.names(answer), concepts)
            facts = facts.hstack(values.select(pl.when(histories_told.is_null()).then(pl.all())))
            facts = facts.with_columns(is_history=histories_told.is_not_null())
        facts = histories.without(facts, pl.col("dead"), TELLS_OF_DEATH)
        if stem == "visit":
            facts = histories.without(facts, pl.col("concept").fill_null(_OUTPATIENT) == _OUTPATIENT, PLAIN_VISIT)
        facts = histories.without(facts, pl.col("name").is_null(), NO_CODE)
        facts = histories.without(facts, pl.col("time").is_null(), NO_TIME)
        if stem == "measurement":
            valueless = pl.all_horizontal(pl.col("number", "text", "answer").is_null(), ~pl.col("is_history"))
            facts = histories.without(facts, valueless, NO_VALUE)
        if has_values:
            histories.bounds += facts.filter("bound", pl.col("number").is_not_null()).height
            facts = histories.with_texts_read(facts).with_columns(text=pl.coalesce("answer", "text"))
        histories.add_facts(facts)

    def _values(self, table: OmopTable, answers: pl.Series, concepts: "_Concepts") -> pl.DataFrame:
        values = {
            "number": table.number("value_as_number"),
            "answer": answers,
            "text": table.text("value_as_string").fill_null(table.text("value_source_value")),
            "unit": concepts.units(table.concept("unit_concept_id")).fill_null(table.text("unit_source_value")),
            "bound": table.concept("operator_concept_id").fill_null(_EQUALS) != _EQUALS,
        }
        answered = pl.col("number").is_null() & pl.col("answer").is_not_null()
        return pl.DataFrame(values).with_columns(
            answer=pl.when(answered).then("answer"), text=pl.when(~answered).then("text")
        )


class _Concepts:
    """The vocabulary that came with the data, if any did."""

    def __init__(self, tables: list[OmopTable], labels: LabelCollector) -> None:
        self._labels = labels
        columns = ("concept_id", "vocabulary_id", "concept_code", "concept_name")
        parts = [pl.DataFrame({name: table.text(name) for name in columns}) for table in tables]
        self._table = pl.concat([pl.DataFrame(schema=dict.fromkeys(columns, pl.String)), *parts])

    def _among(self, ids: pl.Series) -> list[tuple[str, str, str, str | None]]:
        used = self._table.filter(pl.col("concept_id").is_in(ids.drop_nulls().unique().implode()))
        return used.drop_nulls(["vocabulary_id", "concept_code"]).rows()

    def names(self, ids: pl.Series) -> pl.Series:
        """It also notes their labels."""
        names = {}
        for id_, vocabulary, code, label in self._among(ids):
            names[id_] = column_name(vocabulary, code)
            self._labels.add(names[id_], label)
        return ids.replace_strict(names, default="omop:" + ids, return_dtype=pl.String)

    def qualifiers(self, ids: pl.Series) -> pl.Series:
        """Null unless the concept asks for a history or an allergy."""
        by_id, by_code = (
            names.replace_strict(HISTORY_QUESTIONS, default=None, return_dtype=pl.String)
            for names in ("omop:" + ids, self.names(ids))
        )
        return by_id.fill_null(by_code)

    def qualified_names(self, qualifiers: pl.Series, answers: pl.Series) -> pl.Series:
        pairs = pl.DataFrame({"qualifier": qualifiers, "answer": self.names(answers)})
        names = {}
        for qualifier, answer in pairs.drop_nulls().unique().rows():
            name = names[f"{qualifier} {answer}"] = qualified(qualifier, answer)
            label = self._labels.find(answer)
            self._labels.add(name, qualified_label(qualifier, label.text if label else None))
        return (pairs["qualifier"] + " " + pairs["answer"]).replace_strict(names, default=None, return_dtype=pl.String)

    def ask_of_relatives(self, ids: pl.Series) -> pl.Series:
        asking = [id_ for id_, _, _, label in self._among(ids) if re.search(RELATIVE_WORDS, label or "")]
        return ids.is_in(pl.Series(asking, dtype=pl.String).implode()).fill_null(False)

    def units(self, ids: pl.Series) -> pl.Series:
        units = {id_: code for id_, _, code, _ in self._among(ids)} | _UNITS
        return ids.replace_strict(units, default="omop:" + ids, return_dtype=pl.String)

    def tell_of_death(self, ids: pl.Series) -> pl.Series:
        telling = [code for system, code in DEATH_CODES if system == "omop"] + [
            id_
            for id_, vocabulary, code, name in self._among(ids)
            if column_name(vocabulary, code) in DEATH_NAMES or (name or "").lower() in ("died", "death", "brain death")
        ]
        return ids.is_in(telling).fill_null(False)


def _is_death_code(source_values: pl.Series, stem: str) -> pl.Series:
    """ICD's codes are short enough to mean something else in another table."""
    systems = ("loinc", "snomed", *(("icd9cm", "icd10cm", "icd10") if stem == "condition" else ()))
    codes = [code for system, code in DEATH_CODES if system in systems]
    return source_values.str.replace(".", "", literal=True).is_in(codes).fill_null(False)
