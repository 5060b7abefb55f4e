"""Public data sets, shaped into uploads. `folder` holds them as their publishers ship them."""

from pathlib import Path

import polars as pl


def read(path: Path) -> pl.DataFrame:
    frame = pl.read_csv(path, infer_schema=False, null_values=["NA", "?"])
    return frame.rename({name: name.strip() for name in frame.columns})


def thyroid(folder: Path) -> tuple[pl.DataFrame, pl.Series]:
    """With each patient's class of diagnosis, by the first letter of its code."""
    frame = read(folder / "thyroid0387/thyroid0387.csv").with_row_index("patient_id")
    classes = {"ABCD": "hyperthyroid", "EFGH": "hypothyroid", "IJ": "binding protein", "K": "general health"}
    by_letter = {letter: name for letters, name in classes.items() for letter in letters} | {"-": "none"}
    return frame.drop("class"), frame["class"].str.head(1).replace_strict(by_letter, default="other")


def parkinsons(folder: Path) -> pl.DataFrame:
    frame = read(folder / "parkinsons_telemonitoring/parkinsons_updrs.data")
    return frame.rename({"subject#": "patient_id", "test_time": "time"})


def first_stays(folder: Path) -> pl.DataFrame:
    """Each patient's first stay in the diabetes data."""
    frame = read(folder / "diabetes130/diabetic_data.csv.gz").sort(pl.col("encounter_id").cast(int))
    frame = frame.unique("patient_nbr", keep="first", maintain_order=True).rename({"patient_nbr": "patient_id"})
    readmitted = (pl.col("readmitted") != "NO").cast(int)
    return frame.drop("encounter_id", "discharge_disposition_id").with_columns(readmitted)


def nafld_history(folder: Path) -> list[pl.DataFrame]:
    """Static facts, and the measurements of the five years up to the index date. Two tests are copies of others."""
    tests = read(folder / "nafld/nafld2.csv.gz").rename({"days": "time", "test": "code"})
    tests = tests.filter(pl.col("time").cast(float).is_between(-1826, 0), ~pl.col("code").is_in(["chol", "dbp"]))
    static = read(folder / "nafld/nafld1.csv").drop("case.id").filter(pl.col("id").is_in(tests["id"].implode()))
    return [static, tests]


def nafld_events(folder: Path) -> pl.DataFrame:
    """Diagnoses from five years before the index date to five years after it."""
    events = read(folder / "nafld/nafld3.csv").rename({"days": "time", "event": "code"})
    return events.filter(pl.col("time").cast(float).is_between(-1826, 1826))
