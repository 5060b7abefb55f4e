"""The default autoencoder. A patient is a few curves over time, which are linear in the embedding z.

At each step the T-LSTM says where it thinks the curves are, and how much weight that deserves. Pooled under the clock's
basis functions, these are Gaussian evidence about z, so the posterior has a closed form and narrows only with data.
"""

import numpy as np
from scipy.linalg import eigh

from models.data.cohort import Timeline
from models.numerics.arrays import Floats
from models.tlstm.backends.ops import Array
from models.tlstm.design import TIMED_TABLES, Steps
from models.tlstm.feature_encoding import Slots
from models.tlstm.network import EncoderOutput, Network

LARGEST_EMBEDDING = 16
# Repeats of one measurement are far from independent, so those of one patient count as at most this many.
MOST_REPEATS = 64
# Logarithms of precisions are stored divided by this, as they must travel further than other weights.
LOG_PACE = 3
LOG_PRECISION_LIMIT = 6
_LEAST_SPREAD = 0.05  # of the prior's variance
_LEAST_EFFECT = 0.005  # of one feature's variance
_STIFFNESS = 200  # the prior precision of a loading's change from one knot to the next
_GATE = 4  # the logit of a weight that starts nearly on, or nearly off


class VariationalAutoencoder(Network):
    """Loadings are (channels, dimensions + 1) at each knot. Their last column is the cohort's mean."""

    def initialise(self, rng: np.random.Generator) -> None:
        design, weights = self.design, self.weights
        channels, knots, units = design.channels, len(design.clock.knots), design.params.hidden_sizes[-1]
        size = (design.params.embedding_size or LARGEST_EMBEDDING) + 1
        self._add_encoder(rng, (2 * knots + 9) * channels + units, units + 2 * channels)
        self._add_affine("evidence.state", rng, units, 2 * channels, gain=0.1)
        weights["evidence.precision"] = np.zeros((2, channels))
        wirings = {table: _wiring(slots, channels, rng) for table, slots in design.slots.items()}
        constant = np.repeat([0, -_GATE], channels)
        weights["evidence.input"] = np.vstack([wirings["visits"], wirings["records"], constant])
        for table in dict.fromkeys(["records", "visits", *self._decoded_tables()]):
            rows = knots if table in TIMED_TABLES else 1
            weights[f"{table}.level"] = rng.normal(0, 0.05, (1, channels, size))
            weights[f"{table}.shape"] = rng.normal(0, 0.02, (rows, channels, size))
        for table in self._decoded_tables():
            self._add_output(table, wirings[table][: design.slots[table].size, :channels])

    def encode(self, steps: Steps) -> EncoderOutput:
        ops, xp, channels = self.ops, self.ops.xp, self.design.channels
        hidden, _ = self._run_encoder(steps)
        said = ops.product(steps.inputs, self.weights["evidence.input"]) + self._affine("evidence.state", hidden)
        weight = 0.5 + 0.5 * xp.tanh(0.5 * said[:, channels:])
        evidence = xp.concatenate([weight * said[:, :channels], weight], axis=1)  # (steps, 2 channels)

        blend, overlap = (
            matrix._replace(rows=steps.visit_steps[matrix.rows], shape=(len(steps.gaps), matrix.shape[1])).transposed()
            for matrix in self.design.clock.basis(steps.timeline)
        )
        shape = len(steps.starts) - 1, len(self.design.clock.knots)
        pooled = ops.product(blend, evidence).reshape(*shape, 2 * channels)
        shared = ops.product(overlap, weight).reshape(*shape, channels)
        record = evidence[ops.array(steps.starts[:-1])][:, None]
        mean, covariance = self._posterior(record, pooled, shared[:, :-1])

        last = hidden[ops.array(steps.starts[1:] - 1)]
        summary = (*self._summarise(pooled), record, last) if self.design.slots["outcomes"].size else ()
        return EncoderOutput(mean, covariance, summary, (hidden, evidence))

    def unfold(self, table: str, code: Array, at: Timeline | None) -> Array:
        loadings = self._loadings(table)
        flat = loadings.reshape(-1, loadings.shape[-1])
        curves = self.ops.affine(code, flat[:, :-1].T, flat[:, -1]).reshape(-1, self.design.channels)
        return curves if at is None else self.ops.product(self.design.clock.basis(at).blend, curves)

    def roughness(self) -> Array:
        shapes = (values for name, values in self.weights.items() if name.endswith(".shape"))
        return _STIFFNESS / 2 * sum(((shape[1:] - shape[:-1]) ** 2).sum() for shape in shapes)

    def on_principal_axes(self, means: Floats, covariances: Floats) -> tuple[dict[str, Floats], int]:
        """The same model, with z standard normal over these patients and its axes in order of their effect on the
        decoded values. Unless the size was given, it drops axes that patients do not differ on or that move nothing.
        """
        centre, between = means.mean(axis=0), np.atleast_2d(np.cov(means.T, bias=True))
        spreads, axes = eigh(between, between + covariances.mean(axis=0))
        axes, size = np.linalg.inv(axes).T, self.design.params.embedding_size
        if size is None:
            axes = axes[:, spreads >= min(_LEAST_SPREAD, spreads[-1])]
        tables = ("outcomes", "courses") if self.design.guided else ("records", "visits")
        effects, rotation = np.linalg.eigh(sum(self._effects(table, axes) for table in tables))
        size = size or max(int((effects > _LEAST_EFFECT).sum()), 1)

        turn = np.zeros((len(centre) + 1, size + 1), np.float32)
        turn[:-1, :-1], turn[:, -1] = axes @ rotation[:, ::-1][:, :size], np.append(centre, 1)
        turned = {name: values @ turn for name, values in self.weights.items() if name.endswith((".level", ".shape"))}
        return self.weights | turned, size

    def _effects(self, table: str, axes: Floats) -> Floats:
        """The Gram matrix of how these axes move the table's slots, averaged over time."""
        output = self.weights.get(f"{table}.output")
        if output is None:
            return np.zeros((axes.shape[1], axes.shape[1]))
        loadings = self._loadings(table)[..., :-1] @ axes
        return np.asarray((loadings.mT @ (output.T @ output) @ loadings).mean(axis=0))

    def _summarise(self, pooled: Array) -> tuple[Array, ...]:
        """For each channel: its mean and its amount of evidence at each knot; its overall, early and late means; how
        far each of those is from normal, either way; and its total evidence."""
        channels, lateness = self.design.channels, np.linspace(0, 1, pooled.shape[1], dtype=np.float32)
        windows = self.ops.array(np.exp(-6 * np.stack([0 * lateness, lateness, 1 - lateness]))) @ pooled
        means = windows[..., :channels] / (windows[..., channels:] + 0.1)
        totals, seen = pooled[..., :channels], pooled[..., channels:]
        amount = self.ops.xp.log(1 + windows[:, 0, channels:])
        return totals / (seen + 0.25), seen / (seen + 2), 2 * means, 2 * abs(means) - 1, amount - 1

    def _loadings(self, table: str) -> Array:
        return self.weights[f"{table}.level"] + self.weights[f"{table}.shape"]

    def _posterior(self, record: Array, pooled: Array, shared: Array) -> tuple[Array, Array]:
        """Between two knots the loading is (1 - f) a + f b, whose square is (1 - f) a² + f b² - f (1 - f) (a - b)².
        So a sum over visits needs only the weights pooled at the knots, and those shared by neighbours."""
        xp, channels, patients = self.ops.xp, self.design.channels, len(record)
        precision = xp.exp((LOG_PACE * self.weights["evidence.precision"]).clip(max=LOG_PRECISION_LIMIT))
        of_record = precision[0] * float(self.design.slots["records"].size > 0)
        of_visits = precision[1] / (pooled[..., channels:].sum(1)[:, None] / MOST_REPEATS).clip(min=1)
        totals = [of_record * record[..., :channels], of_visits * pooled[..., :channels]]
        counts = [of_record * record[..., channels:], of_visits * pooled[..., channels:], -of_visits * shared]
        totals, counts = (xp.concatenate(parts, axis=1) for parts in (totals, counts))
        totals, counts = (part.reshape(patients, part.shape[1] * channels) for part in (totals, counts))

        loadings, squares, zeros, identity = self.ops.once(self._regressors)
        size = loadings.shape[1]
        gram = self.ops.double(self.ops.affine(counts, squares, zeros)).reshape(patients, size, size)
        pull = self.ops.double(self.ops.affine(totals, loadings, zeros[:size]))[:, :-1] - gram[:, :-1, -1]
        # The prior, and a little more, so that rounding cannot make a large precision indefinite.
        ridge = identity * (1 + 1e-5 * gram[:, :-1, :-1])
        covariance = xp.linalg.inv(gram[:, :-1, :-1] + ridge)
        return (covariance @ pull[..., None])[..., 0], (covariance + covariance.mT) / 2

    def _regressors(self) -> tuple[Array, ...]:
        """A row of loadings for each total, an outer product for each count, as many zeros, and z's identity matrix."""
        at_knots = self._loadings("visits")
        loadings = self.ops.xp.concatenate([self._loadings("records"), at_knots, at_knots[1:] - at_knots[:-1]])
        size, of_totals = loadings.shape[-1], (1 + len(at_knots)) * self.design.channels
        loadings = loadings.reshape(-1, size)
        squares = (loadings[:, :, None] * loadings[:, None]).reshape(-1, size**2)
        return loadings[:of_totals], squares, *map(self.ops.array, (np.zeros(size**2, np.float32), np.eye(size - 1)))


def _wiring(slots: Slots, channels: int, rng: np.random.Generator) -> Floats:
    """(slots and marks, 2 channels). A slot's own channel starts with its value, and has weight where its column is
    observed. The remaining channels start as random mixtures of the remaining slots."""
    wiring, own = np.zeros((slots.width, 2 * channels)), slots.with_own_channel()
    spread = max(slots.shares.sum(), channels) ** -0.5
    wiring[: slots.size, len(own) : channels] = rng.normal(0, spread, (slots.size, channels - len(own)))
    wiring[own] = np.eye(len(own), 2 * channels)
    columns = slots.columns[own]
    wiring[slots.size + columns, channels + np.arange(len(own))] = np.where(slots.sparse[columns], 0, 2 * _GATE)
    return wiring
