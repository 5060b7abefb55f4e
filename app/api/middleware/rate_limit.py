"""How many requests each caller has made in the current second."""

from time import monotonic


class RateLimit:
    """It counts on the event loop, and so needs no lock, nor a thread to forget old counts."""

    def __init__(self, per_second: int) -> None:
        self._per_second, self._ends = per_second, 0.0
        self._counts: dict[str, int] = {}

    def admits(self, actor: str) -> bool:
        if (now := monotonic()) >= self._ends:
            self._counts, self._ends = {}, now + 1
        self._counts[actor] = count = self._counts.get(actor, 0) + 1
        return count <= self._per_second
