"""From encoded patients to subtypes, and from a new patient to the nearest centroid."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from models.encoder import Encoding, Progress
from models.errors import ModelError
from models.numerics.arrays import Bools, Floats, Ints
from models.numerics.threads import one_library_thread
from models.params import Clustering, Spread
from models.saved import Saved
from models.subtypes.calibration import fit_softening
from models.subtypes.deconvolution import clipped
from models.subtypes.em import MAX_SEARCHED, MultiStart, Sample, Tick, informative_axes, starts_for
from models.subtypes.kmeans import count_distinct, kmeans
from models.subtypes.mixture import Mixture
from models.subtypes.model_selection import Choice
from models.subtypes.scores import Scores, Thresholds
from models.subtypes.spheres import Spheres, group_means, ward
from models.subtypes.unequal import UnequalMixture, fit_unequal

Geometry = Mixture | UnequalMixture | Spheres

_MAX_FITTED = 20_000  # patients that a mixture is fitted to, or the number of subtypes chosen on
_MAX_CROSS_FITTED = 10_000
_FOLDS = 5
_RIVALS, _RIVAL_ITERATIONS, _MOST_RIVALLED = 4, 50, 1000
_LEAST_RIVALLED = 10  # patients for each subtype
_CHUNK = 2048  # patients scored at once
_LEAST_DICE = 0.5  # the overlap with an earlier subtype that it takes to continue it, and so to inherit its name
_KMEANS_STARTS = 10
_REFIT_ITERATIONS = 10


class Assigned(NamedTuple):
    subtype: Ints  # a model gives a negative one where it has no answer
    confidence: Floats
    distances: Floats  # (patients, subtypes): exp(-distance² / 2) is in proportion to the subtype's probability
    embedding: Floats
    ambiguous: Bools
    out_of_distribution: Bools


@dataclass(frozen=True)
class Subtypes:
    geometry: Geometry
    thresholds: Thresholds
    centroids: Floats  # (subtypes, dimensions): in a model, those of the encoder
    sizes: Ints  # among the patients that `fit` was given
    continues: tuple[int | None, ...]  # for each subtype, the earlier model's number for it
    choice: Choice | None  # unless the number was given
    softening: float = 1  # divides every squared distance

    @classmethod
    def fit(
        cls,
        encoding: Encoding,
        n_subtypes: int,
        clustering: Clustering,
        seed: int,
        progress: Progress,
        earlier: Ints | None = None,
        spread: Spread = "shared",
        found: Mixture | UnequalMixture | None = None,
        calibrated: bool = True,
    ) -> Self:
        """`earlier` holds each patient's subtype under an earlier model, or -1, and has its numbers kept.

        `found` is a mixture that a search has fitted already, to the first patients of `shuffled`.
        Unless they are `calibrated`, the subtypes only sort patients, and flag none.
        """
        check_encoding(encoding, n_subtypes)
        points = clipped(encoding.embedding)
        rng, tick = np.random.default_rng(seed).spawn(3)[2], partial(progress, 0)
        sample = encoding.take(shuffled(len(points), seed))
        starts = starts_for(len(sample.embedding))
        with one_library_thread():
            geometry: Geometry | None = None
            if clustering == "mixture":
                geometry = _finish(found or _search(sample, n_subtypes, spread, starts, rng, tick), sample, tick)
            geometry = geometry or _spheres(points, n_subtypes, clustering, rng, tick)
            softening, thresholds = 1.0, Thresholds(confidence=0, remoteness=np.inf)
            if calibrated:
                softening = _softening(geometry, sample, rng, tick)
                thresholds = Thresholds.fit(_cross_fit(geometry, sample, partial(progress, 0.5)).softened(softening))

        labels = _score(geometry, encoding).labels
        sizes = np.bincount(labels, minlength=n_subtypes)
        if not sizes.all():
            raise ModelError(f"with {n_subtypes} subtypes, one is left without patients; ask for fewer")
        centroids = group_means(points, labels, n_subtypes)
        centroids[:, slice(None) if isinstance(geometry, Spheres) else geometry.axes] = geometry.centroids
        order, continues = align_labels(labels, n_subtypes, np.full(len(labels), -1) if earlier is None else earlier)
        progress(1)
        return cls(geometry.reordered(order), thresholds, centroids[order], sizes[order], continues, None, softening)

    @property
    def spread(self) -> Spread:
        return _spread_of(self.geometry)

    def assign(self, encoding: Encoding) -> Assigned:
        scores = _score(self.geometry, encoding).softened(self.softening)
        confidence = scores.confidence
        ambiguous = confidence < self.thresholds.confidence
        remote = scores.remoteness > self.thresholds.remoteness
        return Assigned(scores.labels, confidence, scores.distances, encoding.embedding, ambiguous, remote)

    def save(self) -> Saved:
        config = {
            "limits": self.thresholds._asdict(),
            "softening": self.softening,
            "continues": list(self.continues),
            "choice": None if self.choice is None else self.choice.model_dump(),
        }
        return Saved.join(
            summary=Saved(config, {"centroids": self.centroids, "sizes": self.sizes}),
            geometry=Saved({"mixture": not isinstance(self.geometry, Spheres)}, self.geometry._asdict()),
        )

    @classmethod
    def load(cls, saved: Saved) -> Self:
        config, arrays = saved.part("summary")
        geometry = saved.part("geometry")
        # Copies, because an array that is read-only or strided would have the kernel compiled anew.
        parts = {name: np.array(array, order="C") for name, array in geometry.arrays.items()}
        mixture = UnequalMixture if "spreads" in parts else Mixture
        return cls(
            geometry=mixture(**parts) if geometry.config["mixture"] else Spheres(**parts),
            thresholds=Thresholds(**config["limits"]),
            centroids=arrays["centroids"],
            sizes=arrays["sizes"],
            continues=tuple(config["continues"]),
            choice=None if config["choice"] is None else Choice(**config["choice"]),
            softening=config.get("softening", 1),
        )


def shuffled(n_patients: int, seed: int) -> Ints:
    """The patients that a mixture is fitted to, in random order."""
    return np.random.default_rng(seed).spawn(1)[0].permutation(n_patients)[:_MAX_FITTED]


def check_encoding(encoding: Encoding, n_subtypes: int) -> None:
    if encoding.embedding.size == 0:
        raise ModelError("there are no patients with data to find subtypes among")
    if not all(np.isfinite(part).all() for part in encoding if part is not None):
        raise ModelError("the patients' embeddings are not finite")
    distinct = count_distinct(encoding.embedding, n_subtypes)
    if distinct < n_subtypes:
        raise ModelError(f"{n_subtypes} subtypes were asked for, but the model tells only {distinct} patients apart")


def _search(
    sample: Encoding, n_subtypes: int, spread: Spread, starts: int, rng: np.random.Generator, tick: Tick
) -> Mixture | UnequalMixture:
    search = MultiStart(sample, informative_axes(sample), tick)
    shared = search.fit(n_subtypes, starts, rng)
    return fit_unequal(search.sample, UnequalMixture.of(shared)).mixture if spread == "own" else shared


def _finish(mixture: Mixture | UnequalMixture, sample: Encoding, tick: Tick) -> Geometry | None:
    """None where records say so little that a small subtype is never the likeliest."""
    finished = _refit(mixture, sample, _REFIT_ITERATIONS if len(sample.embedding) > MAX_SEARCHED else 0, tick)
    return finished if len(np.unique(_score(finished, sample).labels)) == len(mixture.shares) else None


def _refit(geometry: Geometry, sample: Encoding, iterations: int, tick: Tick) -> Geometry:
    if isinstance(geometry, Spheres):
        return geometry.refit(sample)
    if isinstance(geometry, UnequalMixture):
        return fit_unequal(Sample(sample, geometry.axes, tick), geometry, iterations).mixture
    return Sample(sample, geometry.axes, tick).refit(geometry, iterations)


def _spheres(points: Floats, n_subtypes: int, clustering: Clustering, rng: np.random.Generator, tick: Tick) -> Spheres:
    if clustering == "ward":
        return Spheres.from_labels(points, ward(points, n_subtypes, tick), n_subtypes)
    runs = []
    for _ in range(_KMEANS_STARTS):
        tick()
        runs.append(Spheres.from_labels(points, kmeans(points, n_subtypes, rng), n_subtypes))
    return min(runs, key=lambda spheres: spheres.variance[0])


def _softening(geometry: Geometry, sample: Encoding, rng: np.random.Generator, tick: Tick) -> float:
    """Rivals are refitted to quarters of the patients: halves show the mixture's doubt, but not the encoder's.

    A search from scratch among so few would often miss subtypes that the model has found, and so make it timid.
    """
    n_subtypes, patients = len(geometry.centroids), len(sample.embedding)
    if isinstance(geometry, Spheres) or n_subtypes == 1 or patients < _LEAST_RIVALLED * n_subtypes:
        return 1
    order, pairs = rng.permutation(patients), []
    for part in np.array_split(order, _RIVALS):
        seen, unseen = sample.take(part[:_MOST_RIVALLED]), sample.take(order[~np.isin(order, part)][:_MOST_RIVALLED])
        rival = _refit(geometry, seen, _RIVAL_ITERATIONS, tick)
        pairs.append((geometry.score(unseen), rival.score(unseen)))
    return fit_softening(pairs)


def _spread_of(geometry: Geometry) -> Spread:
    return "own" if isinstance(geometry, UnequalMixture) else "shared"


def _cross_fit(geometry: Geometry, sample: Encoding, tick: Tick) -> Scores:
    """Each fold's scores under a refit to the other folds. Patients must come in random order."""
    patients = np.arange(min(len(sample.embedding), _MAX_CROSS_FITTED))
    scores = []
    for fold in np.array_split(patients, min(_FOLDS, len(patients))):
        training = sample.take(np.delete(patients, fold) if len(patients) > 1 else fold)
        scores.append(_refit(geometry, training, _REFIT_ITERATIONS, tick).score(sample.take(fold)))
    return Scores.concatenate(scores)


def _score(geometry: Geometry, encoding: Encoding) -> Scores:
    if len(encoding.embedding) <= _CHUNK:
        return geometry.score(encoding)
    firsts = range(0, len(encoding.embedding), _CHUNK)
    return Scores.concatenate([geometry.score(encoding.take(slice(first, first + _CHUNK))) for first in firsts])


def align_labels(labels: Ints, n_subtypes: int, earlier: Ints) -> tuple[Ints, tuple[int | None, ...]]:
    """The subtypes in the order that keeps the most patients' numbers, and the earlier number that each continues.

    Numbers have no gaps, so new subtypes, and those whose earlier number is too high, take the free ones by size.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and lookups do not need it

    known = earlier >= 0
    contingency = np.zeros((n_subtypes, earlier.max(initial=-1) + 1), np.int64)
    np.add.at(contingency, (labels[known], earlier[known]), 1)
    matches = zip(*linear_sum_assignment(contingency, maximize=True), strict=True)
    matched = {int(new): int(old) for new, old in matches if contingency[new, old] > 0}
    kept = {old: new for new, old in matched.items() if old < n_subtypes}
    dice = 2 * contingency / (contingency.sum(axis=1, keepdims=True) + contingency.sum(axis=0)).clip(1)
    continued = {new: old for new, old in matched.items() if dice[new, old] >= _LEAST_DICE}
    largest_first = np.argsort(-np.bincount(labels, minlength=n_subtypes), kind="stable").tolist()
    others = (new for new in largest_first if new not in kept.values())
    order = [kept[number] if number in kept else next(others) for number in range(n_subtypes)]
    return np.array(order), tuple(continued.get(new) for new in order)
