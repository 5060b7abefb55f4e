"""phenoserve beside its peers, in one run. It needs the extra `benchmark`, Java and wrk."""

from typing import NamedTuple


class Ratio(NamedTuple):
    work: str
    ours: str
    beside: str
    ratio: float
    target: str
    met: bool
