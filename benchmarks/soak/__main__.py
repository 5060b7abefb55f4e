"""python -m benchmarks.soak

It exits with 1 if anything went wrong.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

import psutil
import typer

from app.store.audit import LOSABLE_SECONDS
from app.store.database import Database
from benchmarks.soak.audit import longest_stretch, without_entries
from benchmarks.soak.kills import Killer, trainer_of
from benchmarks.soak.traffic import Traffic
from benchmarks.tables import print_table
from tests.support.servers import Postgres, Redis
from tests.support.service import free_port, serving

_FAULTS = (
    "Wrong answers",
    "Wrong models",
    "Requests refused",
    "Jobs lost",
    "Jobs doubled",
    "Jobs or erasures stuck",
    "Patients wrongly kept or erased",
    "Audit entries lost of batches or without a kill",
)


def watch_memory(traffic: Traffic) -> dict[str, list[float]]:
    """The median megabytes in each fifth of the run, of processes that are never killed."""
    pid = traffic.steady.process.pid
    processes = {"API": psutil.Process(pid), "Trainer": trainer_of(pid)}
    samples = [{name: one.memory_info().rss / 1e6 for name, one in processes.items()} for _ in traffic.ticks(100)]
    fifths = [samples[len(samples) * number // 5 : len(samples) * (number + 1) // 5] for number in range(5)]
    return {name: [median(sample[name] for sample in fifth) for fifth in fifths] for name in processes}


def count_lost_entries(traffic: Traffic, killed_at: list[float]) -> float:
    """Returns the longest stretch of answers that one kill lost."""
    traffic.steady.call("GET", "/v1/audit")  # which writes the entries that wait
    lost = without_entries(Database(traffic.steady.settings["PHENOSERVE_DATABASE_URL"]), traffic.answered)
    traffic.counts["Audit entries due"] = sum(one.n_patients for one in traffic.answered)
    traffic.counts["Audit entries lost"] = sum(one.n_patients for one in lost)
    traffic.counts["Audit entries lost of batches or without a kill"] = sum(
        one.n_patients
        for one in lost
        if one.n_patients > 1 or not one.by_doomed or one.sent_at > max(killed_at, default=0)
    )
    return longest_stretch(lost, killed_at)


def main(
    seconds: float = 180,
    jobs: int = 15,
    kills: int = 15,
    erasures: int = 60,
    batches: int = 6,
    batch_size: int = 100_000,
) -> None:
    with ExitStack() as stack:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        settings = {
            "PHENOSERVE_DATABASE_URL": stack.enter_context(Postgres()).new_database(),
            "PHENOSERVE_BROKER_URL": stack.enter_context(Redis()).url,
            "PHENOSERVE_LEASE_SECONDS": "5",
        }
        steady = stack.enter_context(serving(folders[0], **settings))
        traffic = Traffic(steady, f"http://127.0.0.1:{free_port()}", seconds)
        with closing(Killer(traffic, folders[1])) as killer, ThreadPoolExecutor(6) as pool:
            traffic.started = time.monotonic()
            memory = pool.submit(watch_memory, traffic)
            work = [
                pool.submit(traffic.look_up),
                pool.submit(traffic.send_batches, batches, batch_size),
                pool.submit(traffic.erase, erasures),
                pool.submit(traffic.train, jobs),
                pool.submit(killer.kill_at_random, kills),
            ]
        for one in work:
            one.result()
        traffic.settle()
        stretch = count_lost_entries(traffic, killer.api_killed_at)
    counts, fifths = traffic.counts, memory.result()
    rows = [*sorted(counts.items()), ("Longest stretch of answers without entries, s", stretch)]
    print_table(f"{seconds:.0f} seconds", ["", "Count"], rows)
    print_table("Memory in each fifth of the run, MB", ["", *"12345"], [[name, *own] for name, own in fifths.items()])
    faults = [name for name in _FAULTS if counts[name]]
    if stretch > LOSABLE_SECONDS:
        faults.append("More audit entries lost than documented")
    if not counts["Jobs interrupted"]:
        faults.append("No kill hit a running job")
    if any(own[-1] > 1.1 * own[1] for own in fifths.values()):
        faults.append("Memory grew")
    print("\nFailed: " + "; ".join(faults) if faults else "\nPassed")
    raise typer.Exit(bool(faults))


if __name__ == "__main__":
    typer.run(main)
