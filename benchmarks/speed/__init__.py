"""phenoserve beside its peers, in one run. It needs the extra `benchmark`, Java, R's mclust and wrk."""

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.tables import print_table


class Ratio(NamedTuple):
    work: str
    ours: str
    beside: str
    ratio: float
    target: str
    met: bool


def print_ratios(title: str, ratios: Iterable[Ratio]) -> None:
    rows = ([*ratio[:-1], "met" if ratio.met else "**missed**"] for ratio in ratios)
    print_table(title, ["Work", "phenoserve", "Beside", "Ratio", "Target", ""], rows)
