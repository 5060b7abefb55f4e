"""A fitted model: frozen features, an encoder and centroids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features, Scaled
from models.data.study_frame import Frame, Framed, apply_frame, only_eligible
from models.data.targets import find_target
from models.encoder import Encoder, Encoding, Progress
from models.errors import ModelError
from models.methods import Method, encoder_class
from models.numerics.arrays import Bools, Floats, Ints
from models.params import Clustering, MethodParams
from models.saved import Saved
from models.subtypes.subtypes import Subtypes

# Patients are encoded this many at a time, since each brings a covariance matrix.
BATCH = 5_000
MOST_SUBTYPES = 100
NO_DATA, NOT_ELIGIBLE = -1, -2

_MOST_CLUSTERED = 100_000
_MOST_COVARIANCE_CELLS = 50_000_000


class AssignmentArrays(NamedTuple):
    subtype: Ints  # or NO_DATA, or NOT_ELIGIBLE
    confidence: Floats
    distances: Floats
    embedding: Floats
    ambiguous: Bools
    out_of_distribution: Bools


@dataclass(frozen=True)
class Model:
    method: Method
    frame: Frame
    features: Features
    encoder: Encoder
    subtypes: Subtypes | None = None

    @classmethod
    def fit(
        cls,
        cohort: Cohort,
        frame: Frame,
        method: Method,
        params: MethodParams,
        targets: Sequence[str],
        seed: int,
        progress: Progress,
    ) -> Self:
        """Fit the features and the encoder to the eligible patients. `cluster` then adds the subtypes."""
        cohort = only_eligible(cohort, frame)
        framed = apply_frame(cohort, frame)
        features = Features.fit(framed.inputs, params.scaling)
        inputs, origins, _, has_data = features.transform(framed.inputs, framed.origins)
        outcomes = [find_target(cohort, name, origins) for name in targets]
        if has_data.sum() < 2:
            raise ModelError("A model needs at least two eligible patients with data")
        if not has_data.all():
            kept = np.flatnonzero(has_data)
            inputs, outcomes = inputs.take(kept), [outcome.take(kept) for outcome in outcomes]
        return cls(method, frame, features, encoder_class(method).fit(inputs, outcomes, params, seed, progress))

    def prepare(self, cohort: Cohort) -> tuple[Framed, Scaled]:
        """The inputs within the frame: in their own units, and as the encoder takes them."""
        framed = apply_frame(cohort, self.frame)
        return framed, self.features.transform(framed.inputs, framed.origins)

    def cluster(
        self,
        prepared: tuple[Framed, Scaled],
        n_subtypes: int | None,
        clustering: Clustering,
        seed: int,
        progress: Progress,
        earlier: Ints | None = None,
    ) -> Self:
        """`earlier` holds each patient's subtype in a model whose numbers are to be kept, or -1."""
        framed, (inputs, _, _, has_data) = prepared
        dimensions = self.encoder.encode(inputs.take(np.arange(1))).embedding.shape[1]
        most = min(_MOST_CLUSTERED, _MOST_COVARIANCE_CELLS // dimensions**2)
        chosen = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(has_data & framed.eligible))[:most])
        parts = []
        for batch in inputs.take(chosen).batches(BATCH):
            parts.append(self.encoder.encode(batch))
            progress(0)
        covariances = [part.covariance for part in parts if part.covariance is not None]
        encoding = Encoding(
            np.concatenate([part.embedding for part in parts]), np.concatenate(covariances) if covariances else None
        )
        kept = None if earlier is None else earlier[chosen]
        return replace(self, subtypes=Subtypes.fit(encoding, n_subtypes, clustering, seed, progress, kept))

    def assign(self, cohort: Cohort) -> AssignmentArrays:
        """Training members and new patients both come this way. `cohort` has the model's inputs and anchors."""
        if self.subtypes is None:
            raise ModelError("This model predicts targets and has no subtypes; train one with `n_subtypes`")
        framed, scaled = self.prepare(cohort)
        encoding = self.encoder.encode(scaled.inputs)
        nearest = self.subtypes.assign(encoding)
        return AssignmentArrays(
            subtype=np.where(framed.eligible, np.where(scaled.has_data, nearest.subtype, NO_DATA), NOT_ELIGIBLE),
            confidence=nearest.confidence,
            distances=nearest.distances,
            embedding=encoding.embedding,
            ambiguous=nearest.ambiguous,
            out_of_distribution=nearest.out_of_distribution | scaled.extreme,
        )

    def save(self) -> Saved:
        parts = {"features": self.features.save(), "encoder": self.encoder.save()}
        saved = Saved.join(**parts, **({"subtypes": self.subtypes.save()} if self.subtypes else {}))
        return Saved(saved.config | {"method": self.method, "frame": self.frame.model_dump(mode="json")}, saved.arrays)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        method = saved.config["method"]
        subtypes = Subtypes.load(saved.part("subtypes")) if "subtypes" in saved.config else None
        encoder = encoder_class(method).load(saved.part("encoder"))
        return cls(method, Frame(**saved.config["frame"]), Features.load(saved.part("features")), encoder, subtypes)


def check_number(n_subtypes: int | None, n_patients: int) -> None:
    """So that an impossible number fails before the training, not after it."""
    if n_subtypes is not None and n_subtypes > n_patients:
        raise ModelError(f"{n_subtypes} subtypes cannot be found among {n_patients} patients")
    if n_subtypes is not None and n_subtypes > MOST_SUBTYPES:
        raise ModelError(f"A model has at most {MOST_SUBTYPES} subtypes")
