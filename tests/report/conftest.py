import numpy as np
import pytest

from tests.support.samples import CLINIC_OPTIONS, clinic_patients


@pytest.fixture(scope="session")
def followed():
    """Makes clinic patients with a follow-up, which is shorter for later kinds, and the options to read them."""

    def make(n_patients=150, seed=0):
        patients, rng = clinic_patients(n_patients, seed), np.random.default_rng(seed)
        for number, patient in enumerate(patients):
            days = 300 + round(rng.exponential(3000 / (1 + 2 * (number % 3))))
            patient["record"] |= {"days": days, "event": bool(rng.random() < 0.7)}
        return patients, CLINIC_OPTIONS | {"survival": {"time": "days", "event": "event"}}

    return make
