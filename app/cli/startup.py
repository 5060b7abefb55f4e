"""What the long-running commands do first."""

import signal
import sys
from typing import get_args

from filelock import FileLock
from pydantic import ValidationError
from pydantic_settings import SettingsError
from sqlalchemy.exc import ArgumentError, OperationalError

from app.broker import Broker, Queue
from app.errors import InputError
from app.logs import set_up_logs
from app.settings import Settings
from app.store.database import Database


def prepare() -> Settings:
    set_up_logs()
    try:
        settings = Settings()
        db = Database(settings.database)
        db.migrate()
    except ValidationError as error:
        causes = (f"PHENOSERVE_{str(one['loc'][0]).upper()}: {one['msg']}" for one in error.errors())
        raise InputError("; ".join(causes)) from None
    except SettingsError as error:
        raise InputError(f"A PHENOSERVE_ variable is not valid JSON: {error}") from None
    except ArgumentError:
        raise InputError("PHENOSERVE_DATABASE_URL must start with postgresql:// or sqlite:///") from None
    except OperationalError as error:
        raise InputError(f"The database cannot be opened: {error.orig}") from None
    db.engine.dispose()
    if (broker := Broker(settings)).embedded:
        # The transport makes its tables and queues on first use, and fails if two processes do so at once.
        with FileLock(settings.own_folder() / "broker.lock", mode=0o600):
            for queue in get_args(Queue):
                broker.waiting(queue)
    return settings


def exit_on_sigterm() -> None:
    """By unwinding, so that the workers are stopped too."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
