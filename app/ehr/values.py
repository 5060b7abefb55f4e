"""What a rule of an input map makes of one result, and when on the model's clock."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from app.ehr.sources import Route
from app.ingest.schema.vocabulary import among_levels, fits
from app.ingest.values.spelling import level_key
from app.ingest.values.times import iso_time
from app.ingest.values.ucum import convert
from models.data.cohort import DAYS_IN, Conventions
from models.data.study_frame import years_between
from models.data.table import FLAG_TYPES

_EPOCH = "1970-01-01T00:00Z"


class TimeOrigin(NamedTuple):
    """A model that was trained on numeric times gets the time since the first usable fact."""

    conventions: Conventions
    first: str | None

    def time(self, moment: str) -> float:
        unit = self.conventions.time_unit
        if self.conventions.dated or self.first is None:
            return iso_time(moment, unit) or 0.0
        return (datetime.fromisoformat(moment) - datetime.fromisoformat(self.first)) / timedelta(DAYS_IN[unit])

    def show(self, moment: str) -> str | float:
        return moment if self.conventions.dated else self.time(moment)

    def age(self, birth_date: str | None, time: float) -> float | None:
        unit = self.conventions.time_unit
        born = iso_time(birth_date, unit) if birth_date else None
        if born is None or np.isnan(time):
            return None
        return float(years_between(np.array([born]), np.array([time - self.time(_EPOCH)]), unit)[0])


def route_values(routes: list[Route], results: tuple[Any, ...], unit: str | None) -> list[tuple[Route, Any]]:
    """For each column, by the first rule that fits. `results` has each coding of a coded answer."""
    found = ((route, _value(route, results, unit)) for route in reversed(routes))
    return list({route.column: (route, value) for route, value in found if value is not None}.values())


def _value(route: Route, results: tuple[Any, ...], unit: str | None) -> Any:
    rule, column = route.rule, route.column
    if rule.answer:
        keys = [level_key(str(result)) for result in results]
        answers = keys + [key.partition(":")[2] for key in keys]
        return (rule.value or True) if level_key(rule.answer) in answers else None
    result = among_levels(results, column)
    if rule.value:
        return rule.value
    if result is None or column.type == "code":
        return True if column.type in (*FLAG_TYPES, "code") and result is not False else None
    if type(result) is float:
        # Without a unit, 20 could be mg/dL as well as µmol/L.
        converted = None if rule.unit and not unit else convert(result, unit, rule.unit or column.unit)
        result = None if converted is None else converted * rule.factor
    return result if result is not None and fits(result, column) else None
