"""The forms that subtypes may take, each a view of the patients and a kind of spread, and the choice between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features
from models.data.table import Table
from models.encoder import Encoding, Progress, part_of
from models.errors import ModelError
from models.numerics.arrays import Floats, Ints, owners
from models.params import Spread, SummaryKind, ViewName
from models.subtypes.em import MAX_SEARCHED, MultiStart, bic_penalty, informative_axes, starts_for
from models.subtypes.kmeans import kmeans
from models.subtypes.mixture import Mixture, e_step
from models.subtypes.model_selection import OVERLAPPING_GAIN, Choice, choose
from models.subtypes.pattern import find_pattern
from models.subtypes.stages import stages_among
from models.subtypes.summaries import Series, levels
from models.subtypes.unequal import UnequalMixture, fit_unequal
from models.subtypes.views import Summariser, View

# In the order in which they are offered as alternatives: the level is the most like the encoder's view.
VIEWS: tuple[ViewName, ...] = ("encoder", "change", "codes", "swing", "level")
# The merit, in nats for each patient, that it takes to displace the encoder.
MARGIN = 0.05

_COMPONENTS = 6
_MOST_SUBTYPES = 12  # in any view but the encoder's
_LEAST_COVERAGE = 1 / 3
_LEAST_MEMBERS, _LEAST_SHARE = 10, 0.02
_MOST_VIEW_STARTS, _KMEANS_STARTS = 6, 3
_MOST_PATTERN_COLUMNS = 300


class Form(NamedTuple):
    view: ViewName
    spread: Spread


class Candidate(NamedTuple):
    form: Form
    view: View | None
    mixture: Mixture | UnequalMixture
    choice: Choice | None  # unless the number was given
    labels: Ints  # of the searched patients
    merit: float


@dataclass(frozen=True)
class FormSearch:
    """Patients come in random order. A view other than the encoder's is searched on the first of them."""

    inputs: Cohort  # of at most `MAX_SEARCHED` patients
    encoding: Encoding
    features: Features
    seed: int
    floor: int

    def candidates(
        self, n_subtypes: int | None, view: ViewName | None, spread: Spread | None, progress: Progress
    ) -> list[Candidate]:
        """The best comes first. None depends on which others are tried, so a job can ask for one alone."""
        names = [view] if view else VIEWS if (n_subtypes or 1) <= _MOST_SUBTYPES else VIEWS[:1]
        found: list[Candidate] = []
        for place, name in enumerate(names):
            own = None if name in ("encoder", "course") else self._view(name, n_subtypes, asked_for=bool(view))
            if own or name == "encoder":
                found += self._in_view(own, n_subtypes, spread, part_of(progress, place, len(names)))
        found = [one for one in found if one.form == ("encoder", "shared") or self._has_large_subtypes(one)]
        if not found:
            raise ModelError("this `view` and `spread` give no subtypes that are all large enough; leave them unset")
        return sorted(found, key=lambda one: -one.merit - MARGIN * (one.view is None))

    def has_structure(self, best: Candidate) -> bool:
        """Skew alone would make a mixture of levels likely, so that view needs a gap or columns that vary together."""
        has_gap = best.choice is not None and best.choice.has_gap
        return has_gap or (best.merit >= MARGIN and best.form.view != "level") or self.has_pattern

    @cached_property
    def has_pattern(self) -> bool:
        patients = np.arange(len(self.inputs)), owners(self.inputs.timeline.starts)
        tables = zip((self.inputs.records, self.inputs.visits), patients, strict=True)
        return find_pattern(np.hstack([_means(*one, len(self.inputs)) for one in tables]), self.seed) is not None

    def _view(self, kind: SummaryKind, n_subtypes: int | None, asked_for: bool) -> View | None:
        if kind in ("change", "swing") and not len(self.inputs.visits):
            return None
        summariser = Summariser.fit(kind, self.inputs, self.features, self.floor)
        if not summariser.coverage or (summariser.coverage < _LEAST_COVERAGE and not asked_for):
            return None
        size = min(max(_COMPONENTS, (n_subtypes or 0) + 1), _MOST_SUBTYPES + 1)
        return View.fit(summariser, self.inputs, size, self.floor)

    def _in_view(
        self, view: View | None, n_subtypes: int | None, spread: Spread | None, progress: Progress
    ) -> Iterator[Candidate]:
        _, choice_rng, cluster_rng = np.random.default_rng(self.seed).spawn(3)
        encoding = view.encode(self.inputs) if view else self.encoding
        choice = None
        if n_subtypes is None:
            choice = choose(encoding, choice_rng, progress, has_structure=True, has_stages=self._has_stages)
            n_subtypes = choice.n_subtypes
        tick = partial(progress, 1 if choice else 0)
        search = MultiStart(encoding, informative_axes(encoding), tick)
        starts = starts_for(len(encoding.embedding))
        shared = search.fit(n_subtypes, min(starts, _MOST_VIEW_STARTS) if view else starts, cluster_rng)
        sample, size = search.sample, len(shared.axes)
        slices = kmeans(sample.noise_scaled, n_subtypes, cluster_rng, _KMEANS_STARTS)
        most_explained = _explained(slices, sample.noise_scaled)

        def candidate(spread: Spread, mixture: Mixture | UnequalMixture, log_likelihood: float) -> Candidate:
            labels = mixture.score(encoding.take(slice(MAX_SEARCHED))).labels
            parameters = (n_subtypes - 1) * (size + 1 + (spread == "own") * size * (size + 1) / 2)
            penalty = bic_penalty(parameters, len(labels))
            gain = max(log_likelihood - search.one_component.log_likelihood - penalty, 0)
            # A sharp split counts for little if it leaves most of the record's variation within the subtypes.
            breadth = min(_explained(labels, sample.noise_scaled) / (most_explained or 1), 1)
            merit = gain * breadth**2 * (self._relevance(view, labels) if view else 1)
            form = Form(view.summariser.kind if view else "encoder", spread)
            overlap = choice and choice.structure == "grades" and spread == "own" and gain >= OVERLAPPING_GAIN
            own_choice = choice.model_copy(update={"structure": "overlapping"}) if choice and overlap else choice
            return Candidate(form, view, mixture, own_choice, labels, float(merit))

        posterior = e_step(sample.y, shared)
        if spread != "own":
            yield candidate("shared", shared, float(posterior.log_likelihoods.mean()))
        if spread == "own" or (view and spread is None):
            run = fit_unequal(sample, UnequalMixture.of(shared))
            yield candidate("own", run.mixture, run.log_likelihood)

    def _relevance(self, view: View, labels: Ints) -> float:
        """Less than 1 for a view that reads part of the record, and for groups that follow the care or single codes."""
        share = view.summariser.coverage
        if view.summariser.kind == "codes":  # a common code parts any cohort with a clear gap
            between = np.sort(view.summariser.summarise(self.inputs).between(labels))[::-1]
            share *= between[labels.max() :].sum() / (between.sum() or 1)
        return share**2 * (1 - _explained(labels, self._amounts_of_care))

    def _has_large_subtypes(self, candidate: Candidate) -> bool:
        """A few odd values must not take a subtype. Rare subtypes are left to the encoder, which sees ranks."""
        sizes = np.bincount(candidate.labels, minlength=len(candidate.mixture.shares))
        return bool(sizes.min() >= max(self.floor, _LEAST_MEMBERS, _LEAST_SHARE * sizes.sum()))

    @cached_property
    def _has_stages(self) -> Callable[[Ints], bool]:
        return stages_among(self.inputs, self.features, self.floor)

    @cached_property
    def _amounts_of_care(self) -> Floats:
        at_visits = np.diff(self.inputs.visits.cells.starts[self.inputs.timeline.starts])
        return np.asarray(np.log1p(at_visits + np.diff(self.inputs.records.cells.starts))[:, None])


def _explained(labels: Ints, points: Floats) -> float:
    """The share of the points' variance that lies between the groups."""
    centred = points - points.mean(axis=0)
    members = labels == np.unique(labels)[:, None]
    between = ((members @ centred) ** 2).sum(axis=1) @ (1 / members.sum(axis=1))
    return float(between / ((centred**2).sum() + 1e-12))


def _means(table: Table, patients: Ints, n_patients: int) -> Floats:
    """Each patient's mean of the columns stored most often. Codes are left out: the amount of care moves them all."""
    stored = np.bincount(table.cells.columns, minlength=len(table.columns)) * ~table.columns.are_codes
    common = np.argsort(-stored, kind="stable")[: min(np.count_nonzero(stored), _MOST_PATTERN_COLUMNS)]
    table = table.select(sorted(common.tolist())).with_explicit_noes()
    rows, shape = owners(table.cells.starts), (n_patients, len(table.columns))
    values, counts = levels(
        Series.of(patients[rows], table.cells.columns, np.zeros(len(rows)), table.cells.values, shape)
    )
    return np.where(counts > 0, values, np.nan)
