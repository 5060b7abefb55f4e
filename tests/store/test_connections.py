"""Connecting to PostgreSQL, directly and through PgBouncer."""

import psycopg
import pytest
from sqlalchemy import inspect, select, text

from app.store import keys
from app.store.database import Database
from app.store.rows import KeyRow


def shown(db, name):
    with db.transaction() as session:
        return session.scalar(text(f"SHOW {name}"))


def test_a_urls_own_options_are_kept_beside_the_default_timeouts(postgres):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE SCHEMA research")
    db = Database(f"{url}?connect_timeout=17&options=-csearch_path%3Dresearch%20-clock_timeout%3D4s")
    db.migrate()
    assert "models" in inspect(db.engine).get_table_names("research")
    assert inspect(db.engine).get_table_names("public") == []
    assert (shown(db, "lock_timeout"), shown(db, "idle_in_transaction_session_timeout")) == ("4s", "30s")
    with db.engine.connect() as connection:
        given = connection.connection.driver_connection.info.get_parameters()
    assert (given["connect_timeout"], given["tcp_user_timeout"]) == ("17", "10000")


@pytest.mark.parametrize("server", ["postgres", "pgbouncer"])
def test_timeouts_snapshots_and_repeated_queries_need_no_connection_of_their_own(request, server):
    url = request.getfixturevalue(server).new_database()
    db, other = Database(url), Database(url)
    db.migrate()
    with db.snapshot() as connection:
        assert connection.execute(select(KeyRow.id)).all() == []
        keys.create(other.for_project("default"), "EHR", "lookup")
        assert connection.execute(select(KeyRow.id)).all() == []
    # The driver would prepare a statement on its sixth use.
    assert [len(one.all(select(KeyRow))) for _ in range(12) for one in (db, db, other)] == [1] * 36
    assert (shown(db, "lock_timeout"), shown(db, "idle_in_transaction_session_timeout")) == ("10s", "30s")
    with psycopg.connect(url) as stranger:
        assert stranger.execute("SHOW lock_timeout").fetchone() == ("0",)
