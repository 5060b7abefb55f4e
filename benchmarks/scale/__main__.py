"""python -m benchmarks.scale [--only meds,million] [--cache FOLDER] [--demo MEDS_DEMO]"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.scale.generated import growth, large_cohorts
from benchmarks.scale.parts import million, real_shapes
from benchmarks.scale.starting import start_up
from benchmarks.scale.tenfold import tenfold
from benchmarks.tables import print_table

_STEPS = ["Step", "Seconds", "GB", "Result", "Target", ""]


def main(
    only: str = "start,growth,large,tenfold,million,meds",
    cache: Annotated[Path | None, typer.Option(help="Keeps the generated cohorts for the next run.")] = None,
    demo: Annotated[Path | None, typer.Option(help="The folder of the MIMIC-IV demo in MEDS, for `meds`.")] = None,
    share: Annotated[float, typer.Option(help="Of the patients in `tenfold`, `million` and `meds`.")] = 1,
) -> None:
    wanted = only.split(",")
    if "meds" in wanted and demo is None:
        print("`meds` is left out, since it needs --demo")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cache = cache.resolve() if cache else folder
        if "start" in wanted:
            print_table("Starting", ["", "Seconds", "Target"], start_up(folder))
        if "growth" in wanted:
            header = ["Cohort", "Stage", "Seconds", "Growth", "GB", "Growth"]
            print_table("Each stage at ten times the patients", header, growth(folder))
        if "large" in wanted:
            header = ["Cohort", "Seconds", "GB", "Target"]
            print_table("`phenoserve fit`, from file to model", header, large_cohorts(folder))
        if "tenfold" in wanted:
            header = ["Cohort", "Seconds", "Growth", "GB", "Growth", "Target", ""]
            print_table("`phenoserve fit`, beside a tenth of each", header, tenfold(folder, cache, share))
        if "million" in wanted:
            print_table("Patients with visits, in parts, on two workers", _STEPS, million(folder, cache, share))
        if "meds" in wanted and demo:
            print_table("Patients of the MEDS demo's shapes, in parts", _STEPS, real_shapes(demo, cache, share))


if __name__ == "__main__":
    typer.run(main)
