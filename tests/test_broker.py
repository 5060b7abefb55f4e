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
