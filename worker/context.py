from typing import NamedTuple

from app.broker import Broker
from app.settings import Settings
from app.store.database import Database


class JobContext(NamedTuple):
    """What a job is run with. Its database sees the job's project alone."""

    settings: Settings
    db: Database
    broker: Broker
