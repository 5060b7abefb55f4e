"""From a model and a dataset to the patients, outcomes and covariates that outcome models take."""

from dataclasses import dataclass, field

import numpy as np

from app.analysis.outcomes_plan import MOST_OUTCOMES, OutcomesPlan
from app.errors import InputError
from app.ingest.values.spelling import name_key
from app.report.landmark import Landmarked, NotComparedError, competing_name, event_name, from_landmark, was_target
from app.report.outcomes.columns import KnownBy
from app.report.subjects import Subjects
from models.data.cohort import Cohort
from models.evidence.findings import Count
from models.evidence.suppression import suppress_count, suppress_total
from models.evidence.variables import OTHER, CohortVariables, ColumnLocation, Variable
from models.model import BATCH
from models.numerics.arrays import Bools, Floats, Ints
from models.outcomes.effects import Outcome
from models.outcomes.follow_up import FollowUp
from models.outcomes.sample import Enclosing, Sample
from models.outcomes.sampling import Sampling
from models.outcomes.three_step import bch_weights, classification_table, posterior


@dataclass
class Notes:
    left_out: dict[str, Bools] = field(default_factory=dict)
    not_modelled: dict[str, str] = field(default_factory=dict)

    def leave_out(self, reason: str, patients: Bools) -> None:
        if patients.any():
            self.left_out[reason] = patients


class OutcomeStudy:
    def __init__(self, everyone: Subjects, dataset: Cohort, plan: OutcomesPlan) -> None:
        self.plan, self.notes, self._everyone = plan, Notes(), everyone
        inputs, others = everyone.histories()
        self.time_unit = inputs.cohort.conventions.time_unit
        self.has_visits = bool(inputs.cohort.visits.columns)
        self._known, self._ever = KnownBy(dataset, inputs, self._deadline()), KnownBy(dataset, inputs, np.inf)
        self._described = np.isin(everyone.subtypes, everyone.described)
        if len(everyone.described) < 2:
            raise InputError(f"Outcome models need two subtypes of at least {everyone.floor} patients each")
        self.notes.leave_out("Not eligible, without data or in too small a subtype", ~self._described)
        self._analysed, sampling = self._sample()
        self._patients = np.flatnonzero(self._analysed)

        options = everyone.options
        self._competing_column = plan.competing or options.competing_column
        self.competing = plan.competing or competing_name(options)
        self.landmark: float | None = None
        self._reported: dict[str, Floats] = {}  # an outcome's values, where the report has them for more patients
        outcomes = [*self._survival(inputs, others), *self._other_outcomes(others)]
        self._reported = {outcome.name: outcome.values for outcome in outcomes} | self._reported
        self.outcomes = [outcome.take(self._patients) for outcome in outcomes]
        covariates = [self._variable("covariates", name) for name in plan.covariates or ()]
        self.predictors = covariates
        if plan.predictors is not None:
            self.predictors = [self._variable("predictors", name) for name in plan.predictors]

        reference = self._reference(covariates)
        subtypes = [reference, *(one for one in everyone.described if one != reference)]
        self.classification = self._classification(subtypes)
        arms = self._treatment()
        self.sample = Sample(
            subtypes=subtypes,
            labels=_places(everyone.subtypes[self._patients], subtypes),
            correction=bch_weights(self.classification),
            sampling=sampling,
            covariates=covariates,
            treatment=arms and arms._replace(values=arms.values[self._patients]),
            floor=everyone.floor,
            least_shown=1 if plan.exact else everyone.floor,
            enclosing=[_in_table_one(everyone.subtypes == subtype, arms) for subtype in subtypes],
        )

    def sample_for(self, outcome: Outcome) -> Sample:
        """With the counts that the model's report, and the model of the main event, show of the same patients."""
        values, enclosing = self._reported[outcome.name], []
        for subtype, whole in zip(self.sample.subtypes, self.sample.enclosing, strict=True):
            own = values[self._everyone.subtypes == subtype]
            n_known, n_events = int(np.sum(~np.isnan(own))), int(np.sum(own > 0))
            enclosing.append(whole._replace(patients=(*whole.patients, n_known), events=(n_events,)))
        is_competing = outcome.follow_up and outcome.name == self.competing
        return self.sample._replace(enclosing=enclosing, counted=self.outcomes[0].events if is_competing else None)

    def left_out(self) -> dict[str, Count]:
        """A total is as hidden as its parts in the subtypes, which other tables have."""
        least, subtypes = self.sample.least_shown, np.where(self._described, self._everyone.subtypes + 1, 0)
        counts = {}
        for reason, patients in self.notes.left_out.items():
            parts = [suppress_count(count, least) for count in np.bincount(subtypes[patients]).tolist()]
            counts[reason] = suppress_total(parts, int(patients.sum()), least)
        return counts

    def _deadline(self) -> float:
        """For covariates and the treatment: when follow-up starts."""
        end, survival = self._everyone.model.frame.end, self._everyone.options.survival
        if survival and survival.origin == "inputs_end":
            return np.inf if end is None else end
        return max(end or 0, 0) if self.has_visits else 0

    def _sample(self) -> tuple[Bools, Sampling]:
        """A survey's variance rests on all who were sampled, also those who have no subtype."""
        design = self._ever.design(self.plan)
        sampled = ~np.isnan(sum(design.values(), np.zeros(len(self._described))))
        self.notes.leave_out("No weight, stratum or cluster", self._described & ~sampled)
        analysed = sampled & self._described
        if analysed.sum() < 2 * self._everyone.floor:
            raise InputError(
                "Too few patients have a subtype and a value in each of `weights`, `strata` and `clusters`"
            )
        sampling = Sampling.of(int(sampled.sum()), **{name: values[sampled] for name, values in design.items()})
        sampling = sampling.take(np.flatnonzero(analysed[sampled]))
        if sampling.freedom < 1:
            raise InputError("clusters: there must be more of them than of strata")
        return analysed, sampling

    def _survival(self, inputs: CohortVariables, others: CohortVariables) -> list[Outcome]:
        if (survival := self._everyone.options.survival) is None:
            return []
        try:
            followed = from_landmark(self._everyone, inputs, others)
        except NotComparedError as error:
            self.notes.not_modelled[survival.event] = str(error)
            return []
        self.landmark = followed.landmark
        reason = "Follow-up is unknown" + (", or ended within the input window" if followed.landmark else "")
        self.notes.leave_out(reason, self._analysed & ~followed.kept)
        entries = self._entries(followed)
        entered = entries < followed.times
        self.notes.leave_out(
            "Entry is unknown, or not before follow-up ended", self._analysed & followed.kept & ~entered
        )
        competing = np.zeros(len(entries), bool)
        if self._competing_column:
            competing = self._ever.read("competing", self._competing_column)[1] > 0
            if (competing & followed.events).any():
                raise InputError(
                    f"competing: some patients have both '{self.competing}' and the event; both columns must say how "
                    "follow-up ended, and the time must be that of whichever came first"
                )
        follow_up = FollowUp(entries, followed.times, followed.events, competing)
        event = event_name(self._everyone.options) or survival.event
        causes = {event: follow_up} | ({self.competing: follow_up.of_competing()} if self.competing else {})
        self._reported = {name: np.where(followed.kept, own.events, np.nan) for name, own in causes.items()}
        return [
            Outcome(name, "hazard_ratio", np.where(followed.kept & entered, own.events, np.nan), own)
            for name, own in causes.items()
        ]

    def _entries(self, followed: Landmarked) -> Floats:
        if not self.plan.entry:
            return np.full(len(followed.times), -np.inf)
        column, values = self._ever.read("entry", self.plan.entry)
        if (column.type == "date") != (followed.clock.type == "date"):
            raise InputError(f"entry: '{column.name}' and '{followed.clock.name}' must both be dates, or both numbers")
        entries = values * followed.stretch - followed.origins
        return np.where(entries <= 0, -np.inf, entries)

    def _other_outcomes(self, others: CohortVariables) -> list[Outcome]:
        plan, options = self.plan, self._everyone.options
        locations = {name_key(one.column.name): one for one in others.locations if one.column.role == "outcome"}
        if plan.outcomes is None:
            taken = (*options.survival_columns, plan.entry, plan.competing, plan.weights, plan.strata, plan.clusters)
            wanted = locations.keys() - {name_key(name) for name in taken if name}
        else:
            wanted = set(map(name_key, plan.outcomes))
        outcomes: list[Outcome] = []
        for location in (one for key, one in locations.items() if key in wanted and one.column.type != "date"):
            found = self._outcome(others, location)
            if isinstance(found, Outcome) and len(outcomes) < MOST_OUTCOMES:
                outcomes.append(found)
            elif location.column.type != "code" or len(others.holders(location)) >= others.floor:
                too_many = f"A job models at most {MOST_OUTCOMES} outcomes; choose them with `outcomes`."
                self.notes.not_modelled[location.column.name] = found if isinstance(found, str) else too_many
        return outcomes

    def _outcome(self, others: CohortVariables, location: ColumnLocation) -> Outcome | str:
        """Or else why it is not modelled."""
        if was_target(self._everyone, location):
            return "The model was trained to predict it, so a difference would prove nothing."
        variable = others.whole(location)
        name = f"{variable.name} ({variable.summary})" if variable.summary else variable.name
        if variable.kind == "number":
            return Outcome(name, "difference", variable.values)
        if len(variable.levels) > 2:
            return "It has more than two levels; upload a yes or no column for the one that matters."
        if variable.levels and (len(variable.levels) < 2 or OTHER in variable.levels):
            return "Too few patients differ in it."
        if variable.kind == "code" and len(others.holders(location)) < others.floor:
            return "Too few patients have it."
        return Outcome(f"{name}: {variable.levels[1]}" if variable.levels else name, "odds_ratio", variable.values)

    def _variable(self, field: str, name: str) -> Variable:
        variable = self._known.variable(field, name)
        self.notes.leave_out(f"No value of {name}", self._analysed & np.isnan(variable.values))
        return variable._replace(values=variable.values[self._patients])

    def _treatment(self) -> Variable | None:
        if not self.plan.treatment:
            return None
        arms = self._known.arms(self.plan.treatment, self.plan.control)
        self.notes.leave_out(f"In no arm of {arms.name}, or a rare one", self._analysed & np.isnan(arms.values))
        return arms

    def _reference(self, covariates: list[Variable]) -> int:
        described, floor = self._everyone.described, self._everyone.floor
        if self.plan.reference is not None:
            if self.plan.reference not in described:
                raise InputError(f"reference: subtype {self.plan.reference} has fewer than {floor} patients here")
            return self.plan.reference
        for outcome in self.outcomes[:1]:
            known = ~np.isnan(outcome.values + sum(one.values for one in covariates))
            for subtype in described:
                if outcome.support(known & (self._everyone.subtypes[self._patients] == subtype)) >= floor:
                    return subtype
        return described[0]

    def _classification(self, subtypes: list[int]) -> Floats:
        """Among all who have a subtype, since how often it errs is the model's property and no outcome's."""
        assigned = self._everyone.large_subtypes()
        model, batches = assigned.model, assigned.cohort.batches(BATCH)
        distances = np.vstack([model.classify(model.prepare(batch)).distances for batch in batches])
        probabilities = posterior(distances[:, subtypes], model.subtypes.softening if model.subtypes else 1)
        return classification_table(probabilities, _places(assigned.subtypes, subtypes))


def _in_table_one(members: Bools, arms: Variable | None) -> Enclosing:
    sizes = [int(np.sum(arms.values[members] == arm)) for arm in range(len(arms.levels))] if arms else []
    return Enclosing(patients=(int(members.sum()),), arms=tuple(sizes))


def _places(numbers: Ints, subtypes: list[int]) -> Ints:
    return np.argsort(subtypes)[np.searchsorted(sorted(subtypes), numbers)]
