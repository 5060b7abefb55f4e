"""The generalized low rank model, as an encoder of patients."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from models.data.cohort import Cohort, Timeline
from models.data.features import Features
from models.data.targets import Target
from models.encoder import Encoder, Encoding, Filled, Progress, part_of
from models.errors import ModelError
from models.glrm.decoding import best_guess
from models.glrm.design_matrix import MatrixLayout, bin_of
from models.glrm.factors import Factors, read_factors
from models.glrm.growth import grow, is_worth_growing
from models.glrm.params import CrossValidationParams, GlrmParams
from models.glrm.solver import Factorization, start_of, x_penalty
from models.glrm.tuning import tune
from models.glrm.x_step import TO_CONVERGENCE, Loadings, YProducts, linear_predictor, solve_rows
from models.numerics.arrays import Floats, owners
from models.numerics.threads import in_blocks, one_library_thread
from models.saved import Saved

# The report compares these ranks, on a small budget.
_RANKS = (1, 2, 4, 8, 16)
_RANK_CELLS = 600_000
_RANK_SWEEPS = 30

_LAYOUT = TypeAdapter(MatrixLayout)


class Glrm(Encoder):
    label = "GLRM"
    summary = "A generalized low rank model. It suits tables of mixed types, and puts visits in time bins."
    description = "a generalized low rank model (after Schuler et al., 2016)"
    params_type = GlrmParams
    params: GlrmParams

    def __init__(self, params: GlrmParams, layout: MatrixLayout, loadings: Loadings, history: dict[str, Any]) -> None:
        self.params, self.layout, self.history = params, layout, history
        # Copies, because an array that is read-only or strided would have the kernels compiled anew.
        self.loadings = Loadings(*(np.array(part, float, order="C") for part in loadings))
        self._y_products = YProducts.of(self.loadings)
        self._marginal = params.marginal
        self._penalty = x_penalty(params, params.penalty or 0)

    @classmethod
    def fit(cls, inputs: Cohort, targets: Sequence[Target], params: GlrmParams, seed: int, progress: Progress) -> Self:
        if targets:
            raise ModelError("a low rank model does not predict targets; use the method `tlstm`")
        layout = MatrixLayout.fit(inputs, params)
        matrix = layout.matrix(layout.sample(inputs, params.max_cells, np.random.default_rng(seed)))
        problem = Factorization(matrix, layout, params, seed)
        with one_library_thread():
            rank, penalty, trials, winner = tune(problem, part_of(progress, 0, 2))
            if winner and is_worth_growing(winner, problem):
                fit = grow(winner, problem, penalty, part_of(progress, 1, 2))
            else:
                fit = problem.solve(rank, penalty, part_of(progress, 1, 2) if trials else progress)
        objective = "marginal" if params.marginal else "joint"
        used: dict[str, Any] = {"rank": rank, "penalty": penalty, "objective": objective}
        used |= {"start": start_of(params), "y_regularizer": params.on_y}
        if inputs.visits.columns:
            used |= {"time_bins": layout.bins.number, "bin_width": layout.bins.width}
        history = {
            "objective": fit.objectives,
            "trials": [trial._asdict() for trial in trials],
            "patients_fitted": len(fit.x),
            "codes_left_out": sum(source.column.type == "code" and not source.bins for source in layout.sources),
        }
        return cls(params.model_copy(update=used), layout, fit.loadings, history)

    @classmethod
    def untrained(cls, inputs: Cohort, targets: Sequence[Target]) -> Self:
        layout = MatrixLayout.fit(inputs, GlrmParams())
        loadings = Loadings(np.eye(2, layout.width), np.zeros(layout.width), np.ones(layout.width))
        return cls(GlrmParams(), layout, loadings, {})

    def encode(self, inputs: Cohort) -> Encoding:
        rank = len(self.loadings.y)
        x = np.zeros((len(inputs), rank))
        covariance = np.empty((len(inputs), rank, rank)) if self._marginal else None

        def work(rows: slice) -> None:
            matrix, runs = self.layout.matrix(inputs, rows), self.layout.runs
            solved = solve_rows(matrix, runs, self.loadings, self._y_products, self._penalty, x[rows], TO_CONVERGENCE)
            if covariance is not None:
                covariance[rows] = solved.covariance

        list(in_blocks(work, len(inputs), self.layout.width))
        return Encoding(x, covariance)

    def impute(self, inputs: Cohort, at: Timeline) -> Filled:
        layout = self.layout
        x = self.encode(inputs).embedding
        static = [j for j, source in enumerate(layout.sources) if source.column.type != "code" and not source.timed]
        timed = [j for j, source in enumerate(layout.sources) if source.column.type != "code" and source.timed]
        filled = Filled(np.zeros((len(inputs), len(static))), np.zeros((len(at.times), len(timed))))
        bins = np.array([bin_of(time, layout.bins.width, layout.bins.number) for time in at.times.tolist()], int)
        patients = owners(at.starts)

        def work(rows: slice) -> None:
            predicted = layout.predict(linear_predictor(x[rows], self.loadings))
            visits = slice(at.starts[rows.start], at.starts[rows.stop])
            for place, j in enumerate(static):
                filled.records[rows, place] = self._guess(j, predicted)[:, 0]
            for place, j in enumerate(timed):
                filled.visits[visits, place] = self._guess(j, predicted)[patients[visits] - rows.start, bins[visits]]

        list(in_blocks(work, len(inputs), layout.width))
        return filled

    def _guess(self, j: int, predicted: Floats) -> Floats:
        if not self.layout.sources[j].bins:
            return np.zeros((len(predicted), self.layout.bins.number))
        return best_guess(self.layout.sources[j], predicted[:, self.layout.spans[j]])

    def factors(self, centroids: Floats, features: Features) -> Factors:
        return read_factors(self.layout, self.loadings, centroids, features)

    def errors_by_rank(self, inputs: Cohort, seed: int, progress: Progress) -> dict[str, Floats]:
        from models.glrm.cross_validation import gather, run_fold  # it loads scikit-learn, which lookups do not need

        used = self.params
        grid = {
            "ranks": sorted({rank for rank in _RANKS if rank < self.layout.width} | {used.rank or 1}),
            "penalties": [used.penalty or 0] if used.penalised else None,
            "max_cells": _RANK_CELLS,
            "max_sweeps": min(used.max_sweeps, _RANK_SWEEPS),
        }
        params = CrossValidationParams.model_validate(used.model_dump(exclude={"rank", "penalty"}) | grid)
        try:
            scores = gather([run_fold(inputs, params, seed, 0, progress)]).scores
        except ModelError:  # too few values to hide some
            return {}
        return {
            name: np.array([(one.rank, one.test_error, one.train_error) for one in scores if one.method == method])
            for method, name in (("glrm", "Low rank model"), ("pca", "PCA"))
        }

    def save(self) -> Saved:
        config = {"params": self.params.model_dump(mode="json"), "history": self.history}
        layout = Saved(_LAYOUT.dump_python(self.layout, mode="json"), {})
        return Saved.join(model=Saved(config, self.loadings._asdict()), layout=layout)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        config, arrays = saved.part("model")
        params = GlrmParams.model_validate(config["params"])
        return cls(params, _LAYOUT.validate_python(saved.config["layout"]), Loadings(**arrays), config["history"])
