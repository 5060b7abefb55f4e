"""How advice names a setting: as its form does, for those who use the pages, and as the API does."""

LABELS = {
    "n_subtypes": "Number of subtypes",
    "adjust_for": "Adjust for",
    "frame.end": "Window closes at",
    "frame.min_visits": "Fewest visits",
    "frame.exclude_codes": "Leave out",
}


def setting(name: str) -> str:
    return f"“{LABELS[name]}” (`{name}`)"
