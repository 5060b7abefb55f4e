import pytest

from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients


@pytest.fixture(scope="session")
def clinic(service):
    return service.call("POST", "/v1/datasets", {"patients": clinic_patients(), **CLINIC_OPTIONS})


@pytest.fixture(scope="session")
def model(service, clinic):
    return service.train(clinic, method="glrm", n_subtypes=3, params=QUICK["glrm"])
