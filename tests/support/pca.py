"""A third method, written as a newcomer would write it: PCA of the record."""

import numpy as np

from models.encoder import Encoder, Encoding, Filled
from models.params import MethodParams
from models.saved import Saved


class PcaParams(MethodParams):
    components: int = 2


class Pca(Encoder):
    label = "PCA"
    summary = "Principal components of the record."
    description = "principal component analysis"
    params_type = PcaParams

    def __init__(self, params, axes):
        self.params, self.axes, self.history = params, axes, {}

    @classmethod
    def fit(cls, inputs, targets, params, seed, progress):
        return cls(params, np.linalg.svd(_matrix(inputs), full_matrices=False).Vh[: params.components])

    @classmethod
    def untrained(cls, inputs, targets):
        print("PCA warms up")
        return cls(PcaParams(), np.eye(2, len(inputs.records.columns)))

    def encode(self, inputs):
        return Encoding((_matrix(inputs)[:, None] * self.axes).sum(axis=2))

    def impute(self, inputs, at):
        n_timed = sum(column.type != "code" for column in inputs.visits.columns)
        return Filled(self.encode(inputs).embedding @ self.axes, np.zeros((len(at.times), n_timed)))

    def save(self):
        return Saved(self.params.model_dump(), {"axes": self.axes})

    @classmethod
    def load(cls, saved):
        return cls(PcaParams(**saved.config), saved.arrays["axes"])


def _matrix(inputs):
    matrix = np.zeros((len(inputs), len(inputs.records.columns)))
    for column, (rows, values) in enumerate(inputs.records.each_stored()):
        matrix[rows, column] = values
    return matrix
