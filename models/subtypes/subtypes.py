"""From encoded patients to subtypes, and from a new patient to the nearest centroid."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel
from sklearn.metrics import silhouette_score

from models.arrays import Bools, Floats, Ints
from models.encoder import Encoding, Progress
from models.errors import ModelError
from models.params import Clustering
from models.saved import Saved
from models.subtypes import numbering, partitions


class Choice(BaseModel):
    n_subtypes: int
    scores: list[float]


class Assigned(NamedTuple):
    distances: Floats  # (patients, subtypes)
    subtype: Ints
    confidence: Floats
    ambiguous: Bools
    out_of_distribution: Bools


@dataclass(frozen=True)
class Subtypes:
    centroids: Floats  # (subtypes, dimensions)
    sizes: Ints
    spread: float
    continues: tuple[int | None, ...]
    choice: Choice | None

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
        rng, points, choice = np.random.default_rng(seed), encoding.embedding, None
        distinct = len(np.unique(points, axis=0))
        if distinct < (n_subtypes or 1):
            raise ModelError(f"{n_subtypes or 1} subtypes cannot be found among {distinct} distinct patients")
        if n_subtypes is None:
            some = rng.permutation(points)[:2000]
            tried = range(2, min(distinct, 9))
            scores = [float(silhouette_score(some, partitions.kmeans(some, k, rng))) for k in tried]
            n_subtypes = int(np.argmax([0.15, *scores])) + 1
            choice = Choice(n_subtypes=n_subtypes, scores=scores)
        labels = (partitions.ward if clustering == "ward" else partitions.kmeans)(points, n_subtypes, rng)
        centroids = np.array([points[labels == k].mean(0) for k in range(n_subtypes)])
        spread = float(np.mean((points - centroids[labels]) ** 2)) + 1e-12
        labels = cls(centroids, labels, spread, (), None).assign(encoding).subtype
        earlier = np.full(len(points), -1) if earlier is None else earlier
        order, continues = numbering.after_earlier(labels, n_subtypes, earlier)
        progress(1)
        return cls(centroids[order], np.bincount(labels, minlength=n_subtypes)[order], spread, continues, choice)

    def assign(self, encoding: Encoding) -> Assigned:
        squares = ((encoding.embedding[:, None] - self.centroids) ** 2).sum(2) / self.spread
        nearest = squares.min(1)
        confidence = 1 / np.exp((nearest[:, None] - squares) / 2).sum(1)
        far = nearest > 4 * self.centroids.shape[1]
        return Assigned(np.sqrt(squares), squares.argmin(1), confidence, confidence < 0.6, far)

    def save(self) -> Saved:
        config = {
            "spread": self.spread,
            "continues": self.continues,
            "choice": self.choice and self.choice.model_dump(),
        }
        return Saved(config, {"centroids": self.centroids, "sizes": self.sizes})

    @classmethod
    def load(cls, saved: Saved) -> Self:
        config = saved.config
        choice = config["choice"] and Choice(**config["choice"])
        return cls(
            saved.arrays["centroids"], saved.arrays["sizes"], config["spread"], tuple(config["continues"]), choice
        )
