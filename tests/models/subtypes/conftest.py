import pytest

from models.numerics.threads import one_library_thread


@pytest.fixture(autouse=True)
def as_a_job_runs():
    """On such small matrices, BLAS threads only wait for each other."""
    with one_library_thread():
        yield
