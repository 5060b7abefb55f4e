"""Okabe and Ito's colours, which stay distinct under each kind of colour blindness."""

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")


def colour(subtype: int) -> str:
    return _COLOURS[subtype % len(_COLOURS)]
