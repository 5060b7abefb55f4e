import gc

import pytest

from app.broker import Broker
from app.settings import Settings
from app.store.rows import JobRow


@pytest.mark.timeout(25)
def test_the_embedded_broker_does_not_wait_for_the_collector_to_free_connections(tmp_path):
    broker = Broker(Settings(data_dir=tmp_path, broker_url=None))
    gc.disable()
    try:
        for sent in range(20):
            assert broker.waiting("training") == sent
            assert broker.send(JobRow(id="job", kind="train"))
    finally:
        gc.enable()


def test_the_embedded_brokers_file_does_not_grow_and_keeps_what_still_waits(tmp_path):
    broker, sizes = Broker(Settings(data_dir=tmp_path, broker_url=None)), []
    assert broker.send(JobRow(id="waiting", kind="report"))
    with broker.celery.connection_for_read() as connection:
        for number in range(30):
            assert broker.send(JobRow(id=f"job {number}", kind="train"))
            assert connection.default_channel.basic_get("training", no_ack=True).payload[0] == [f"job {number}"]
            sizes.append((tmp_path / "broker.db").stat().st_size)
    assert sizes[-1] == sizes[1]
    assert broker.waiting("reports") == 1


def test_a_urls_own_password_goes_before_the_setting():
    for url, expected in (("redis://127.0.0.1/0", "setting"), ("redis://:own@127.0.0.1/0", "own")):
        broker = Broker(Settings(broker_url=url, broker_password="setting"))
        assert broker.celery.connection_for_write().password == expected
