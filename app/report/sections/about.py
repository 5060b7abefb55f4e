"""The line under a title."""

from datetime import date


def about(dataset: str | None, made_on: date | None, model_id: str, event: str | None, competing: str | None) -> str:
    day = made_on and f"{made_on.day} {made_on:%B %Y}"
    facts = {"Dataset": dataset, "Date": day, "Event": event, "Competing event": competing, "Model": model_id}
    return " · ".join(f"{name}: {fact}" for name, fact in facts.items() if fact)
