"""From encoded patients to subtypes, and from a new patient to the nearest centroid."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from models.encoder import Encoding, Progress
from models.errors import ModelError
from models.numerics.arrays import Bools, Floats, Ints
from models.numerics.threads import one_library_thread
from models.params import Clustering
from models.saved import Saved
from models.subtypes.deconvolution import bounded, some_of
from models.subtypes.em import Sample, Tick, find_mixture
from models.subtypes.measured import Measured
from models.subtypes.mixture import Mixture
from models.subtypes.model_selection import Choice, choose
from models.subtypes.numbering import after_earlier
from models.subtypes.spheres import Spheres, count_distinct, group_means, kmeans, ward
from models.subtypes.thresholds import Limits, find_limits

Geometry = Mixture | Spheres

_MOST_PATIENTS = 20_000  # that a mixture is fitted to, or the number of subtypes chosen on
_CHUNK = 2048  # patients measured at once
_KMEANS_STARTS = 10
_REFIT_STEPS = 10


class Assigned(NamedTuple):
    distances: Floats  # (patients, subtypes): exp(-distance² / 2) is in proportion to the subtype's probability
    subtype: Ints
    confidence: Floats
    ambiguous: Bools
    out_of_distribution: Bools


@dataclass(frozen=True)
class Subtypes:
    geometry: Geometry
    limits: Limits
    centroids: Floats  # (subtypes, dimensions)
    sizes: Ints  # among the patients that `fit` was given
    continues: tuple[int | None, ...]  # for each subtype, the earlier model's number for it
    choice: Choice | None  # unless the number was given

    @classmethod
    def fit(
        cls,
        encoding: Encoding,
        n_subtypes: int | None,
        clustering: Clustering,
        seed: int,
        progress: Progress,
        earlier: Ints | None = None,
    ) -> Self:
        """`earlier` holds each patient's subtype under an earlier model, or -1, and has its numbers kept."""
        _check(encoding, n_subtypes or 1)
        points = bounded(encoding.embedding)
        shuffling, choosing, grouping = np.random.default_rng(seed).spawn(3)
        sample = some_of(encoding, shuffling.permutation(len(points))[:_MOST_PATIENTS])
        choice, share = None, 0.8 if n_subtypes is None else 0
        import sklearn.cluster  # noqa: F401 (it must be loaded to be limited)

        with one_library_thread():
            if n_subtypes is None:
                choice = choose(sample, choosing, lambda done: progress(share * done))
                n_subtypes = choice.n_subtypes
            geometry = _group(points, sample, n_subtypes, clustering, grouping, lambda: progress(share))
            limits = find_limits(sample, partial(_held_out, geometry, partial(progress, 0.9)))

        labels = _measure(geometry, encoding).nearest
        sizes = np.bincount(labels, minlength=n_subtypes)
        if not sizes.all():
            raise ModelError(f"with {n_subtypes} subtypes, one is left without patients; ask for fewer")
        centroids = group_means(points, labels, n_subtypes)
        centroids[:, geometry.axes if isinstance(geometry, Mixture) else slice(None)] = geometry.centroids
        order, continues = after_earlier(labels, n_subtypes, np.full(len(labels), -1) if earlier is None else earlier)
        progress(1)
        return cls(geometry.reordered(order), limits, centroids[order], sizes[order], continues, choice)

    def assign(self, encoding: Encoding) -> Assigned:
        measured = _measure(self.geometry, encoding)
        confidence, remote = measured.confidence, measured.remoteness > self.limits.remoteness
        return Assigned(measured.distances, measured.nearest, confidence, confidence < self.limits.confidence, remote)

    def save(self) -> Saved:
        config = {
            "limits": self.limits._asdict(),
            "continues": list(self.continues),
            "choice": None if self.choice is None else self.choice.model_dump(),
        }
        return Saved.join(
            summary=Saved(config, {"centroids": self.centroids, "sizes": self.sizes}),
            geometry=Saved({"mixture": isinstance(self.geometry, Mixture)}, self.geometry._asdict()),
        )

    @classmethod
    def load(cls, saved: Saved) -> Self:
        (config, arrays), geometry = saved.part("summary"), saved.part("geometry")
        # Copies, because an array that is read-only or strided would have the kernel compiled anew.
        parts = {name: np.array(array, order="C") for name, array in geometry.arrays.items()}
        return cls(
            geometry=Mixture(**parts) if geometry.config["mixture"] else Spheres(**parts),
            limits=Limits(**config["limits"]),
            centroids=arrays["centroids"],
            sizes=arrays["sizes"],
            continues=tuple(config["continues"]),
            choice=None if config["choice"] is None else Choice(**config["choice"]),
        )


def _check(encoding: Encoding, n_subtypes: int) -> None:
    if encoding.embedding.size == 0:
        raise ModelError("there are no patients with data to find subtypes among")
    if not all(np.isfinite(part).all() for part in encoding if part is not None):
        raise ModelError("the patients' embeddings are not finite")
    distinct = count_distinct(encoding.embedding, n_subtypes)
    if distinct < n_subtypes:
        raise ModelError(f"{n_subtypes} subtypes were asked for, but the model tells only {distinct} patients apart")


def _group(
    points: Floats,
    sample: Encoding,
    n_subtypes: int,
    clustering: Clustering,
    rng: np.random.Generator,
    tick: Tick,
) -> Geometry:
    if clustering == "ward":
        return Spheres.around(points, ward(points, n_subtypes, tick), n_subtypes)
    if clustering == "mixture":
        mixture = find_mixture(sample, n_subtypes, rng, tick)
        # Records may say so little that a small subtype is never the likeliest. Plain distances still divide them.
        if len(np.unique(_measure(mixture, sample).nearest)) == n_subtypes:
            return mixture
    tried = []
    for _ in range(_KMEANS_STARTS):
        tick()
        tried.append(Spheres.around(points, kmeans(points, n_subtypes, rng), n_subtypes))
    return min(tried, key=lambda spheres: spheres.variance[0])


def _held_out(geometry: Geometry, tick: Tick, fitted: Encoding, measured: Encoding) -> Measured:
    if isinstance(geometry, Spheres):
        return geometry.refitted(fitted).measure(measured)
    return Sample(fitted, geometry.axes, tick).finish(geometry, _REFIT_STEPS).measure(measured)


def _measure(geometry: Geometry, encoding: Encoding) -> Measured:
    patients = len(encoding.embedding)
    if patients <= _CHUNK:
        return geometry.measure(encoding)
    chunks = np.array_split(np.arange(patients), -(-patients // _CHUNK))
    return Measured.join([geometry.measure(some_of(encoding, chunk)) for chunk in chunks])
