from unittest.mock import MagicMock

import pytest

from worker import runner


def test_a_stop_that_interrupts_a_kernel_hands_the_job_back(monkeypatch):
    def interrupted(*_):
        raise SystemError from SystemExit(1)

    leases = MagicMock()
    leases.claim.return_value.kind = "train"
    monkeypatch.setattr(runner, "leases", leases)
    monkeypatch.setitem(runner._WORK, "train", interrupted)
    with pytest.raises(SystemExit):
        runner.run(runner.JobContext(MagicMock(), MagicMock(), MagicMock()), "job")
    assert (leases.release.call_count, leases.fail.call_count) == (1, 0)
