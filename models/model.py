"""A fitted model: frozen features, an encoder and centroids."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features, Scaled
from models.data.study_frame import Frame, Framed, apply_frame
from models.encoder import Encoder, Encoding, Progress
from models.errors import ModelError
from models.methods import Method, encoder_class
from models.numerics.arrays import Bools, Ints
from models.params import Clustering
from models.saved import Saved
from models.subtypes.subtypes import Assigned, Subtypes

# Patients are encoded this many at a time, since each brings a covariance matrix.
BATCH = 5_000
MOST_SUBTYPES = 100
NO_DATA, NOT_ELIGIBLE = -1, -2

_MOST_CLUSTERED = 100_000
_MOST_COVARIANCE_CELLS = 50_000_000


class Prepared(NamedTuple):
    """The inputs within the frame: in their own units, and as an encoder takes them."""

    framed: Framed
    scaled: Scaled

    @staticmethod
    def of(framed: Framed, features: Features) -> "Prepared":
        return Prepared(framed, features.transform(framed.inputs, framed.origins))

    @property
    def usable(self) -> Bools:
        return self.framed.eligible & self.scaled.has_data


@dataclass(frozen=True)
class Model:
    method: Method
    frame: Frame
    features: Features
    encoder: Encoder
    subtypes: Subtypes | None = None

    def prepare(self, cohort: Cohort) -> Prepared:
        """`cohort` has the model's inputs and anchors."""
        return Prepared.of(apply_frame(cohort, self.frame), self.features)

    def cluster(
        self,
        prepared: Prepared,
        n_subtypes: int | None,
        clustering: Clustering,
        seed: int,
        progress: Progress,
        earlier: Ints | None = None,
    ) -> Self:
        """`earlier` holds each patient's subtype in a model whose numbers are to be kept, or -1."""
        inputs = prepared.scaled.inputs
        dimensions = self.encoder.encode(inputs.take(np.arange(1))).embedding.shape[1]
        most = min(_MOST_CLUSTERED, _MOST_COVARIANCE_CELLS // dimensions**2)
        chosen = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(prepared.usable))[:most])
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

    def assign(self, cohort: Cohort) -> Assigned:
        return self.assign_prepared(self.prepare(cohort))

    def assign_prepared(self, prepared: Prepared) -> Assigned:
        """Training members and new patients both come this way."""
        if self.subtypes is None:
            raise ModelError("This model predicts targets and has no subtypes; train one with `n_subtypes`")
        framed, scaled = prepared
        nearest = self.subtypes.assign(self.encoder.encode(scaled.inputs))
        return nearest._replace(
            subtype=np.where(framed.eligible, np.where(scaled.has_data, nearest.subtype, NO_DATA), NOT_ELIGIBLE),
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
