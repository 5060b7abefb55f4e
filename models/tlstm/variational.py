"""The default autoencoder, in the symbols of docs/tlstm.md. A patient is a few curves, linear in the embedding z.

Shapes: P patients, S steps, K knots, C channels, D dimensions of z. A loading [A m] is (C, D + 1), with m last.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from models.data.cohort import Timeline
from models.numerics.arrays import Floats
from models.tlstm.backends.ops import Array
from models.tlstm.design import TIMED_TABLES, Steps
from models.tlstm.feature_encoding import Slots
from models.tlstm.network import EncoderOutput, Network

# Repeats of one measurement are far from independent, so those of one patient count as at most this many.
MOST_REPEATS = 64
_LARGEST_EMBEDDING = 16
_LEAST_VARIANCE = 0.05  # between patients on an axis, as a share of the prior's
_LEAST_EFFECT = 0.005  # of one feature's variance
_SMOOTHNESS = 200  # the prior precision of a loading's change from one knot to the next
_GATE = 4  # the logit of a weight that starts nearly on, or nearly off


class VariationalAutoencoder(Network):
    def encode(self, steps: Steps) -> EncoderOutput:
        ops, channels = self.ops, self.design.channels
        hidden, _ = self._run_encoder(steps)  # (S, units)

        # Each step gives every channel a value y and a weight w.
        direct = ops.product(steps.inputs, self.weights["evidence.input"])
        y, logits = ops.halves(direct + self._affine("evidence.state", hidden))  # each (S, C)
        w = ops.sigmoid(logits)
        evidence = ops.xp.concatenate([w * y, w], axis=1)  # (S, 2C): w y, then w

        # Sum over each patient's visits: Σ_t φ_k(t) [w y, w], and Σ_t φ_k(t) φ_{k+1}(t) w.
        phi, phi_pairs = steps.pooling(self.design.time_scale)  # (P K, S)
        shape = len(steps.starts) - 1, len(self.design.time_scale.knots)
        pooled = ops.product(phi, evidence).reshape(*shape, 2 * channels)  # (P, K, 2C)
        overlap = ops.product(phi_pairs, w).reshape(*shape, channels)  # (P, K, C)
        record = evidence[ops.array(steps.starts[:-1])][:, None]  # (P, 1, 2C)
        mean, covariance = self._posterior(record, pooled, overlap[:, :-1])

        summary: tuple[Array, ...] = ()
        if self.design.slots["outcomes"].size:
            summary = *self._summarise(pooled), record, hidden[ops.array(steps.starts[1:] - 1)]
        return EncoderOutput(mean, covariance, summary, (hidden, evidence))

    def _posterior(self, record: Array, pooled: Array, overlap: Array) -> tuple[Array, Array]:
        """Λ = I + Σ_t Aᵀ diag(λ w) A, and mean = Λ⁻¹ Σ_t Aᵀ diag(λ w) (y - m), from sums at the knots alone.

        Between two knots a loading is (1 - f) a + f b, whose square is (1 - f) a² + f b² - f (1 - f) (a - b)².
        """
        ops, xp = self.ops, self.ops.xp
        (record_wy, record_w), (pooled_wy, pooled_w) = ops.halves(record), ops.halves(pooled)
        precision = xp.exp(self.log_precision("evidence"))  # (2, C): λ of the record, and of the visits
        of_record = precision[0] * float(self.design.slots["records"].size > 0)  # an empty record is no evidence
        repeats = pooled_w.sum(1)[:, None]  # (P, 1, C)
        of_visits = precision[1] / (repeats / MOST_REPEATS).clip(min=1)
        wy = [of_record * record_wy, of_visits * pooled_wy]
        w = [of_record * record_w, of_visits * pooled_w, -of_visits * overlap]

        loadings, outer_products, zeros, identity = self._regressors
        patients, size = len(record), loadings.shape[1]
        wy = xp.concatenate(wy, axis=1).reshape(patients, len(loadings))  # (P, (1 + K) C)
        w = xp.concatenate(w, axis=1).reshape(patients, len(outer_products))  # (P, 2K C)
        gram = ops.double(ops.affine(w, outer_products, zeros)).reshape(patients, size, size)  # Σ [A m]ᵀ λw [A m]
        information = (ops.double(ops.affine(wy, loadings, zeros[:size])) - gram[..., -1])[:, :-1]  # (P, D)
        gained = gram[:, :-1, :-1]
        # The prior, and a little more, so that rounding cannot make a large precision indefinite.
        covariance = ops.inverse(gained * (1 + 1e-5 * identity) + identity)  # (P, D, D)
        return (covariance * information[:, None]).sum(2), covariance

    @cached_property
    def _regressors(self) -> tuple[Array, ...]:
        """A row of loadings for each sum of w y, an outer product for each sum of w, as many zeros, and I."""
        at_knots = self._loadings("visits")
        loadings = self.ops.xp.concatenate([self._loadings("records"), at_knots, self.ops.xp.diff(at_knots, axis=0)])
        size = loadings.shape[-1]
        rows = loadings.reshape(-1, size)  # (2K C, D + 1)
        outer_products = (rows[:, :, None] * rows[:, None]).reshape(-1, size**2)
        zeros = self.ops.array(np.zeros(size**2, np.float32))
        return (
            rows[: (1 + len(at_knots)) * self.design.channels],
            outer_products,
            zeros,
            self.ops.array(np.eye(size - 1)),
        )

    def _loadings(self, table: str) -> Array:
        """[A_k m_k] at each knot: (K, C, D + 1). A table without times has one knot."""
        return self.weights[f"{table}.level"] + self.weights[f"{table}.shape"]

    def decoder_state(self, table: str, z: Array, at: Timeline | None) -> Array:
        """s(t) = Σ_k φ_k(t) (A_k z + m_k)."""
        loadings = self._loadings(table)
        rows = loadings.reshape(-1, loadings.shape[-1])  # (K C, D + 1)
        at_knots = self.ops.affine(z, rows[:, :-1].T, rows[:, -1]).reshape(-1, self.design.channels)  # (P K, C)
        return at_knots if at is None else self.ops.product(self.design.time_scale.basis(at), at_knots)

    def roughness(self) -> Array:
        shapes = (values for name, values in self.weights.items() if name.endswith(".shape") and len(values) > 1)
        return _SMOOTHNESS / 2 * sum((self.ops.xp.diff(shape, axis=0) ** 2).sum() for shape in shapes)

    def _summarise(self, pooled: Array) -> tuple[Array, ...]:
        """For each channel: its mean and its amount of evidence at each knot; its overall, early and late means; how
        far each of those is from normal, either way; and its total evidence."""
        channels = self.design.channels
        lateness = np.linspace(0, 1, pooled.shape[1], dtype=np.float32)
        windows = self.ops.array(np.exp(-6 * np.stack([0 * lateness, lateness, 1 - lateness]))) @ pooled  # (P, 3, 2C)
        means = windows[..., :channels] / (windows[..., channels:] + 0.1)
        wy, w = pooled[..., :channels], pooled[..., channels:]
        amount = self.ops.xp.log(1 + windows[:, 0, channels:])
        return wy / (w + 0.25), w / (w + 2), 2 * means, 2 * abs(means) - 1, amount - 1

    def initialise(self, rng: np.random.Generator) -> None:
        design, weights, channels = self.design, self.weights, self.design.channels
        knots = len(design.time_scale.knots)
        units = design.params.hidden_sizes[-1]
        size = (design.params.embedding_size or _LARGEST_EMBEDDING) + 1
        self._add_encoder(rng, summary_size=(2 * knots + 9) * channels + units, state_size=units + 2 * channels)
        self._add_affine("evidence.state", rng, units, 2 * channels, gain=0.1)
        weights["evidence.precision"] = np.zeros((2, channels))
        projections = {table: _initial_projection(slots, channels, rng) for table, slots in design.slots.items()}
        bias = np.repeat([0, -_GATE], channels)
        weights["evidence.input"] = np.vstack([projections["visits"], projections["records"], bias])
        for table in dict.fromkeys(["records", "visits", *self._decoded_tables()]):
            weights[f"{table}.level"] = rng.normal(0, 0.05, (1, channels, size))
            weights[f"{table}.shape"] = rng.normal(0, 0.02, (knots if table in TIMED_TABLES else 1, channels, size))
        for table in self._decoded_tables():
            self._add_output(table, projections[table][: design.slots[table].size, :channels])

    def on_principal_axes(self, means: Floats, covariances: Array) -> tuple[dict[str, Floats], int]:
        """The same model, with z standard normal over these patients and its axes in order of their effect on the
        decoded values. Unless the size was given, it drops axes that patients do not differ on or that move nothing.
        """
        between = np.atleast_2d(np.cov(means.T, bias=True))
        variances, eigenvectors = eigh(between, between + covariances.mean(axis=0))
        axes = np.linalg.inv(eigenvectors).T
        if self.design.params.embedding_size is None:
            axes = axes[:, variances >= min(_LEAST_VARIANCE, variances[-1])]
        tables = ("outcomes", "courses") if self.design.guided else ("records", "visits")
        effects, rotation = np.linalg.eigh(sum(self._effects(table, axes) for table in tables))
        size = self.design.params.embedding_size or max(int(np.count_nonzero(effects > _LEAST_EFFECT)), 1)

        transform = np.zeros((means.shape[1] + 1, size + 1), np.float32)  # [old z, 1] = transform [new z, 1]
        transform[:-1, :-1] = axes @ rotation[:, ::-1][:, :size]
        transform[:, -1] = np.append(means.mean(axis=0), 1)
        loadings = [name for name in self.weights if name.endswith((".level", ".shape"))]
        return self.weights | {name: self.weights[name] @ transform for name in loadings}, size

    def _effects(self, table: str, axes: Floats) -> Floats:
        """The Gram matrix of how these axes move the table's slots, averaged over time."""
        output = self.weights.get(f"{table}.output")
        if output is None:
            return np.zeros((axes.shape[1], axes.shape[1]))
        loadings = self._loadings(table)[..., :-1] @ axes
        return np.asarray((loadings.mT @ (output.T @ output) @ loadings).mean(axis=0))


def _initial_projection(slots: Slots, channels: int, rng: np.random.Generator) -> Floats:
    """(slots and marks, 2 channels). A slot's own channel starts with its value, and has weight where its column is
    observed. The remaining channels start as random mixtures of the remaining slots."""
    own = slots.with_own_channel()
    projection = np.zeros((slots.width, 2 * channels))
    deviation = max(slots.shares.sum(), channels) ** -0.5
    projection[: slots.size, len(own) : channels] = rng.normal(0, deviation, (slots.size, channels - len(own)))
    projection[own] = np.eye(len(own), 2 * channels)
    columns = slots.columns[own]
    projection[slots.size + columns, channels + np.arange(len(own))] = np.where(slots.sparse[columns], 0, 2 * _GATE)
    return projection
