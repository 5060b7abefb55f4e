"""How long some work has left, from its progress so far."""

_LEAST_SECONDS = 2
_OPEN_ENDED = ("adjusting",)  # only its result says whether the model is fitted yet again


class TimeLeft:
    """It goes by the pace of the present stage, since stages differ too much for one to speak for the next."""

    def __init__(self) -> None:
        self._stage: str | None = None
        self._first = self._last = (0.0, 0.0)  # a moment, and the share that was done by then

    def estimate(self, stage: str, share: float, now: float) -> float | None:
        """In seconds. None until the stage has kept a pace for a while, and again once it has stalled."""
        if stage != self._stage or share < self._last[1]:
            self._stage, self._first, self._last = stage, (now, share), (now, share)
        elif share > self._last[1]:
            self._last = now, share
        (began, done_then), (moved, _) = self._first, self._last
        watched, silent = moved - began, now - moved
        if watched < _LEAST_SECONDS or silent > watched or stage in _OPEN_ENDED:
            return None
        left = (1 - share) * watched / (share - done_then) - silent
        return left if left > 0 else None
