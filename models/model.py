"""A fitted model: frozen features, an encoder and centroids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from models.arrays import Bools, Floats, Ints
from models.cohort import Cohort
from models.encoder import Encoder, Encoding, Progress
from models.errors import ModelError
from models.features import Features
from models.methods import Method, encoder_class
from models.params import Clustering, MethodParams
from models.saved import Saved
from models.subtypes.subtypes import Subtypes
from models.targets import find_target

# Patients are encoded this many at a time, since each brings a covariance matrix.
BATCH = 5_000
MOST_SUBTYPES = 100

_MOST_CLUSTERED = 100_000
_MOST_COVARIANCE_CELLS = 50_000_000


class Assignments(NamedTuple):
    subtype: Ints  # -1 for a patient with no data
    confidence: Floats
    distances: Floats
    embedding: Floats
    ambiguous: Bools
    out_of_distribution: Bools


@dataclass(frozen=True)
class Model:
    method: Method
    features: Features
    encoder: Encoder
    subtypes: Subtypes | None = None

    @classmethod
    def fit(
        cls, cohort: Cohort, method: Method, params: MethodParams, targets: Sequence[str], seed: int, progress: Progress
    ) -> Self:
        """Fit the features and the encoder. `cluster` then adds the subtypes."""
        features = Features.fit(cohort.inputs(), params.scaling)
        inputs, origins, _, has_data = features.transform(cohort.inputs())
        outcomes = [find_target(cohort, name, origins) for name in targets]
        if has_data.sum() < 2:
            raise ModelError("A model needs at least two patients with data")
        if not has_data.all():
            kept = np.flatnonzero(has_data)
            inputs, outcomes = inputs.take(kept), [outcome.take(kept) for outcome in outcomes]
        return cls(method, features, encoder_class(method).fit(inputs, outcomes, params, seed, progress))

    def cluster(
        self,
        cohort: Cohort,
        n_subtypes: int | None,
        clustering: Clustering,
        seed: int,
        progress: Progress,
        earlier: Ints | None = None,
    ) -> Self:
        """`earlier` holds each patient's subtype in a model whose numbers are to be kept, or -1."""
        inputs, _, _, has_data = self.features.transform(cohort.inputs())
        dimensions = self.encoder.encode(inputs.take(np.arange(1))).embedding.shape[1]
        most = min(_MOST_CLUSTERED, _MOST_COVARIANCE_CELLS // dimensions**2)
        chosen = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(has_data))[:most])
        parts = []
        for batch in inputs.take(chosen).batches(BATCH):
            parts.append(self.encoder.encode(batch))
            progress(0)
        covariances = [part.covariance for part in parts if part.covariance is not None]
        encoding = Encoding(
            np.concatenate([part.embedding for part in parts]), np.concatenate(covariances) if covariances else None
        )
        if not np.isfinite(encoding.embedding).all():
            raise ModelError("The fit diverged: some patients' embeddings are not finite")
        kept = None if earlier is None else earlier[chosen]
        return replace(self, subtypes=Subtypes.fit(encoding, n_subtypes, clustering, seed, progress, kept))

    def assign(self, inputs: Cohort) -> Assignments:
        """Training members and new patients both come this way. `inputs` has the model's columns."""
        if self.subtypes is None:
            raise ModelError("This model predicts targets and has no subtypes; train one with `n_subtypes`")
        scaled = self.features.transform(inputs)
        encoding = self.encoder.encode(scaled.inputs)
        nearest = self.subtypes.assign(encoding)
        return Assignments(
            subtype=np.where(scaled.has_data, nearest.subtype, -1),
            confidence=nearest.confidence,
            distances=nearest.distances,
            embedding=encoding.embedding,
            ambiguous=nearest.ambiguous,
            out_of_distribution=nearest.out_of_distribution | scaled.extreme,
        )

    def save(self) -> Saved:
        parts = {"features": self.features.save(), "encoder": self.encoder.save()}
        saved = Saved.join(**parts, **({"subtypes": self.subtypes.save()} if self.subtypes else {}))
        return Saved(saved.config | {"method": self.method}, saved.arrays)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        method = saved.config["method"]
        subtypes = Subtypes.load(saved.part("subtypes")) if "subtypes" in saved.config else None
        encoder = encoder_class(method).load(saved.part("encoder"))
        return cls(method, Features.load(saved.part("features")), encoder, subtypes)


def check_number(n_subtypes: int | None, n_patients: int) -> None:
    """So that an impossible number fails before the training, not after it."""
    if n_subtypes is not None and n_subtypes > n_patients:
        raise ModelError(f"{n_subtypes} subtypes cannot be found among {n_patients} patients")
    if n_subtypes is not None and n_subtypes > MOST_SUBTYPES:
        raise ModelError(f"A model has at most {MOST_SUBTYPES} subtypes")
