import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from sqlalchemy import Engine, event

from tests.support.servers import PgBouncer, Postgres, Redis, find_program
from tests.support.service import serving

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

WITH_SERVERS = ("worker", "cli", "api", "web", "phenoserve", "ehr")


def pytest_collection_modifyitems(items):
    """Tests that start servers are long. With the short ones last, no process is left working alone."""
    items.sort(key=lambda item: item.path.relative_to(Path(__file__).parent).parts[0] not in WITH_SERVERS)


@pytest.fixture(autouse=True)
def own_models_deleted(request):
    """Or later tests would wait behind their reports. It ends last, when no page can still ask for them."""
    if "service" not in request.fixturenames:
        yield
        return
    service = request.getfixturevalue("service")

    def models():
        return {one["id"] for one in service.call("GET", "/v1/models?limit=1000")["models"]}

    before = models()
    yield
    for model in models() - before:
        service.delete(f"/v1/models/{model}")  # refused for one that has an alias


@pytest.fixture(scope="session")
def need():
    def program(name):
        found = find_program(name)
        if found is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return found

    return program


@pytest.fixture(scope="session")
def shared():
    """Public data sets, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "cohorts").is_dir():
        pytest.skip("the public data sets are not in a folder `shared` beside the checkout")
    return folder


@pytest.fixture(scope="session")
def postgres(need):
    """It keeps every engine that connects: a collected connection warns, and would fail whichever test is running."""
    need("postgres")
    engines = set()

    @event.listens_for(Engine, "engine_connect")
    def keep(connection):
        if connection.dialect.name == "postgresql":
            engines.add(connection.engine)

    with Postgres() as server:
        server.skip_fsync()
        yield server
        for engine in engines:
            engine.dispose()


@pytest.fixture(scope="session")
def pgbouncer(need, postgres):
    need("pgbouncer")
    with PgBouncer(postgres) as server:
        yield server


@pytest.fixture(params=["embedded", "distributed"])
def set_up(request, need):
    """The settings of an empty installation, of each kind in turn."""
    if request.param == "embedded":
        yield {}
        return
    need("redis-server")
    database = request.getfixturevalue("postgres").new_database()
    with Redis() as broker:
        yield {"PHENOSERVE_DATABASE_URL": database, "PHENOSERVE_BROKER_URL": broker.url}


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One embedded server for all the tests that do it no harm, in a folder with a user's own modules."""
    folder = tmp_path_factory.mktemp("service")
    for name in ("app.py", "models.py", "worker.py", "migrations.py"):
        (folder / name).write_text("raise SystemExit('the user\\'s own module was imported')\n")
    with serving(folder) as running:
        yield running
