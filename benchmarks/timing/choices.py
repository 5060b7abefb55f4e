"""Each loss, regularizer, cell, autoencoder and way of clustering."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from benchmarks.simulators import Simulation, simulate
from benchmarks.timing import Times, command_seconds, timed, usual_milliseconds
from tests.support.service import Service

TITLE = "By choice of model"

_COLUMNS = 40
_VALUE = pl.col("^x.*$")
_AS_TYPE = {
    "real": _VALUE,
    "boolean": (_VALUE > 1).cast(int),
    "ordinal": _VALUE.round().clip(-2, 2),
    "categorical": _VALUE.round().clip(-2, 2),
    "count": (_VALUE / 2).exp().round(),
    "periodic": (_VALUE * 4 % 24).round(2),
}
_LOSSES = {
    "real": ("quadratic", "huber", "l1", "quantile"),
    "boolean": ("logistic", "hinge", "epistemic"),
    "ordinal": ("ordinal",),
    "categorical": ("categorical",),
    "count": ("poisson",),
    "periodic": ("periodic",),
}
_REGULARIZERS = (
    {"name": "l1"},
    {"name": "non_negative"},
    {"name": "k_sparse", "k": 2},
    {"name": "one_hot"},
    {"name": "simplex"},
)


class _Choice(NamedTuple):
    name: str
    frame: pl.DataFrame
    options: dict[str, Any]
    params: dict[str, Any]


def measure(service: Service, small: int, large: int) -> dict[str, Times]:
    file = service.folder / "cohort.csv"
    columns: dict[str, Times] = {name: {} for name in (f"Train {small:,}, s", f"Train {large:,}, s")}
    lookups, commands = columns.setdefault("Lookup, ms", {}), columns.setdefault(f"`fit` {small:,}, s", {})
    for patients, times in zip((small, large), columns.values(), strict=False):
        for name, frame, options, params in _choices(patients):
            frame.write_csv(file)
            dataset = service.upload(file, **options)
            times[name], model = timed(partial(service.train, dataset, n_subtypes=4, params=params))
            lookups[name] = usual_milliseconds(
                partial(service.call, "POST", f"{model}/assign"), service.patients(dataset, 50)
            )
            service.call("DELETE", model)  # which stops its report
            if patients == small:
                settings = "--options", json.dumps(options), "--params", json.dumps(params), "--n-subtypes", "4"
                commands[name] = command_seconds("fit", file, "--out", file.with_name("model"), *settings)
    return columns


def _choices(patients: int) -> Iterator[_Choice]:
    table = simulate(Simulation(patients=patients, features=_COLUMNS, missing=0.1, seed=7003)).frame
    for kind, losses in _LOSSES.items():
        names = table.select(_VALUE).columns
        options = {"periods": dict.fromkeys(names, 24)} if kind == "periodic" else {"types": dict.fromkeys(names, kind)}
        for loss in losses:
            yield _Choice(f"Loss `{loss}`", table.with_columns(_AS_TYPE[kind]), options, {"type_losses": {kind: loss}})
    yield _Choice("Objective `joint`", table, {}, {"objective": "joint"})
    for regularizer in _REGULARIZERS:
        yield _Choice(f"Regularizer `{regularizer['name']}`", table, {}, {"x_regularizer": regularizer})
    for clustering in ("kmeans", "ward"):
        yield _Choice(f"Clustering `{clustering}`", table, {}, {"clustering": clustering})
    visits = simulate(Simulation("visits", patients=patients, features=12, visits=25, missing=0.3, seed=7004)).frame
    for cell in ("tlstm", "mf1", "mf2", "lstm"):
        yield _Choice(f"Cell `{cell}`", visits, {}, {"cell": cell})
    yield _Choice("Layers (64, 16)", visits, {}, {"hidden_sizes": [64, 16]})
    yield _Choice("Autoencoder `paper`", visits, {}, {"autoencoder": "paper"})
