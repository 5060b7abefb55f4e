"""Each file format on the command line. `benchmarks.reading` times them through HTTP."""

from benchmarks.reading import written
from benchmarks.timing import Times, command_seconds
from benchmarks.writers import WRITERS
from tests.support.service import Service

TITLE = "`assign`, by format and number of patients, in seconds"


def measure(service: Service, small: int, large: int) -> dict[str, Times]:
    """A tenth of the patients, as some formats take long to write."""
    columns: dict[int, Times] = {small // 10: {}, large // 10: {}}
    model = service.folder / "model"
    for name in WRITERS:
        command_seconds(
            "fit", *written(name, 30, service.folder), "--out", model, "--n-subtypes", "3", "--params", '{"epochs": 1}'
        )
        for patients, times in columns.items():
            times[name] = command_seconds("assign", model, *written(name, patients, service.folder))
    return {f"{patients:,}": times for patients, times in columns.items()}
