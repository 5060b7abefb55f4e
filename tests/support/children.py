"""Finding and freezing the child processes in which a server works on heavy requests."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support.service import Service


def has_ended(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    return True


def children_of(pid: int) -> list[psutil.Process]:
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.NoSuchProcess):
            if "offload_process" in " ".join(child.cmdline()):
                found.append(child)
    return found


@contextmanager
def frozen_children(service: Service) -> Iterator[None]:
    service.send_files(b"")  # so that there is one
    children = children_of(service.process.pid)
    for child in children:
        child.suspend()
    try:
        yield
    finally:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.resume()


def needs_a_child(service: Service, send: Callable[[], httpx.Response]) -> httpx.Response:
    """The answer, which must not come while the children are frozen."""
    with ThreadPoolExecutor() as pool:
        with frozen_children(service):
            answer = pool.submit(send)
            assert wait([answer], 0.3).not_done
        return answer.result()
