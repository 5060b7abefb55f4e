"""Patient subtypes in Python: `Subtyper` needs no server, and `Client` does the same work on one."""

from phenoserve import _siblings  # noqa: F401 (first, since the rest imports what it loads)
from phenoserve.client import Client
from phenoserve.errors import DataError, DataWarning, ServerError
from phenoserve.estimator import Subtyper
from phenoserve.remote_model import RemoteModel
from phenoserve.report import Report

__all__ = ["Client", "DataError", "DataWarning", "RemoteModel", "Report", "ServerError", "Subtyper"]
