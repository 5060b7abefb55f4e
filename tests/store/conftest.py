import pytest

from app.store.database import Database


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def db(url):
    database = Database(url)
    database.migrate()
    yield database.for_project("test")
    database.engine.dispose()
