"""A cohort in which a few patients hold things that nobody else does, and a search for those things."""

import re

import numpy as np
import safetensors.numpy

from tests.support.samples import CLINIC_OPTIONS, clinic_patients

MARKER = "marker"
# Far above every other number in the cohort or in a model, and high enough to show through a mean of eleven.
HUGE = 4_821_350.5
OPTIONS = CLINIC_OPTIONS | {
    "outcomes": ["died", "score", "job", "marker_outcome"],
    "types": {"grade": "ordinal", "falls": "count", "marker_test": "real"},
}


def marked_patients(n_marked=3):
    patients, rng = clinic_patients(), np.random.default_rng(0)
    for number, patient in enumerate(patients):
        patient["record"] |= {"load": rng.lognormal(), "grade": number % 4, "falls": number % 5}
        patient["record"] |= dict.fromkeys(("occupation", "job"), ("nurse", "farmer")[number % 2])
    for number, patient in enumerate(patients[:n_marked]):
        patient["record"] |= {"load": HUGE + number, "grade": int(HUGE), "falls": int(HUGE), "marker_test": 1.5}
        patient["record"] |= {"occupation": "marker diver", "job": "marker diver", "marker_outcome": 2.5}
        patient["record"]["marker_date"] = "2020-01-01"
        patient["codes"] = ["MARKER.1"]
        # Many visits do not make many patients.
        values = {"bili": HUGE + number, "edema": "marker swelling", "marker_lab": 2.5}
        patient["visits"] += [{"time": day + 0.5, "values": values, "codes": ["MARKER.2"]} for day in range(30)]
    return patients


def markers_in(text):
    """Also any number of five digits or more, but for those in ids and checksums."""
    numbers = re.findall(r"(?<![\w.])\d{5,}(?:\.\d+)?(?!\w)", text)
    return re.findall(rf"{MARKER}[^\"<]*", text, re.IGNORECASE) + [one for one in numbers if float(one) % 1000]


def markers_in_file(content):
    tensors = safetensors.numpy.load(content)
    texts = [tensors.pop(name).tobytes().decode() for name in ("config", "about") if name in tensors]
    large = [name for name, array in tensors.items() if (np.abs(array[np.isfinite(array)]) > 5000).any()]
    return markers_in(" ".join(texts)) + [name for name in large if name.startswith("features") or "design" in name]
