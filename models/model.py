"""A fitted model: frozen features, an encoder and centroids."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features, Scaled
from models.data.study_frame import Frame, Framed, apply_frame
from models.encoder import Encoder, Encoding, Progress, part_of
from models.errors import ModelError
from models.methods import Method, encoder_class
from models.numerics.arrays import Bools, Ints
from models.numerics.threads import one_library_thread
from models.params import MethodParams, ViewName
from models.saved import Saved
from models.stages.form import CourseForm, find_course_form
from models.stages.staging import Stages, Staging
from models.stages.view import CourseView
from models.subtypes.alternatives import Alternative, find_alternatives
from models.subtypes.em import MAX_SEARCHED
from models.subtypes.forms import Candidate, FormSearch
from models.subtypes.spheres import group_means
from models.subtypes.subtypes import Assigned, Subtypes, check_encoding, shuffled
from models.subtypes.views import View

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

    def take(self, patients: Ints) -> "Prepared":
        inputs, origins, extreme, has_data = self.scaled
        scaled = Scaled(inputs.take(patients), origins[patients], extreme[patients], has_data[patients])
        return Prepared(self.framed.take(patients), scaled)

    @property
    def usable(self) -> Bools:
        return self.framed.eligible & self.scaled.has_data


class Located(NamedTuple):
    """Where some of a cohort's patients lie among the subtypes. It spares encoding them again."""

    patients: Ints  # ascending
    encoding: Encoding

    def between(self, first: int, end: int) -> "Located":
        """As the patients of that part of the cohort."""
        span = slice(*np.searchsorted(self.patients, [first, end]))
        return Located(self.patients[span] - first, self.encoding.take(span))


@dataclass(frozen=True)
class Model:
    method: Method
    frame: Frame
    features: Features
    encoder: Encoder
    subtypes: Subtypes | None = None
    view: View | CourseView | None = None  # what the subtypes lie in, unless that is the encoder's embedding
    alternatives: tuple[Alternative, ...] = ()
    staging: Staging | None = None  # if the job asked for stages

    @property
    def view_name(self) -> ViewName:
        if isinstance(self.view, CourseView):
            return "course"
        return self.view.summariser.kind if self.view else "encoder"

    def locate(self, inputs: Cohort, known: Located | None = None) -> Encoding:
        """Where patients lie among the subtypes. `inputs` are scaled."""
        if known is None:
            return (self.view or self.encoder).encode(inputs)
        others = np.delete(np.arange(len(inputs)), known.patients)
        if not len(others):
            return known.encoding
        joined = Encoding.concatenate([known.encoding, self.locate(inputs.take(others))])
        return joined.take(np.argsort(np.append(known.patients, others)))

    def prepare(self, cohort: Cohort) -> Prepared:
        """`cohort` has the model's inputs and anchors."""
        return Prepared.of(apply_frame(cohort, self.frame), self.features)

    def cluster(
        self,
        prepared: Prepared,
        n_subtypes: int | None,
        params: MethodParams,
        seed: int,
        progress: Progress,
        earlier: Ints | None = None,
        floor: int = 1,
        stages: bool = False,
    ) -> tuple[Self, Located]:
        """`earlier` holds each patient's subtype in a model whose numbers are to be kept, or -1."""
        inputs = prepared.scaled.inputs
        dimensions = self.encoder.encode(inputs.take(np.arange(1))).embedding.shape[1]
        most = min(_MOST_CLUSTERED, _MOST_COVARIANCE_CELLS // dimensions**2)
        chosen = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(prepared.usable))[:most])
        inputs = inputs.take(chosen)
        embedded = _in_batches(self.encoder, inputs, progress)
        check_encoding(embedded, n_subtypes or 1)
        best, alternatives = self._choose_form(
            inputs, embedded, n_subtypes, params, seed, floor, part_of(progress, 0, 2)
        )
        by_course = self._course_form(inputs, best, n_subtypes, params, seed, floor, stages, part_of(progress, 1, 2))
        if by_course:
            best, alternatives = None, []
        form = by_course or best
        view, choice = (form.view, form.choice) if form else (None, None)
        n_subtypes = choice.n_subtypes if choice else n_subtypes or 1
        encoding = _in_batches(view, inputs, part_of(progress, 1, 2)) if view else embedded
        kept = None if earlier is None else earlier[chosen]
        found = best.mixture if best and n_subtypes > 1 else None
        fitting = part_of(progress, 1, 2)
        subtypes = Subtypes.fit(encoding, n_subtypes, params.clustering, seed, fitting, kept, found=found)
        if view:
            centroids = group_means(embedded.embedding, subtypes.assign(encoding).subtype, n_subtypes)
            subtypes = replace(subtypes, centroids=centroids)
        model = replace(self, subtypes=replace(subtypes, choice=choice), view=view, alternatives=tuple(alternatives))
        return model, Located(chosen, encoding)

    def _choose_form(
        self,
        inputs: Cohort,
        embedded: Encoding,
        n_subtypes: int | None,
        params: MethodParams,
        seed: int,
        floor: int,
        progress: Progress,
    ) -> tuple[Candidate | None, list[Alternative]]:
        """None where the job leaves nothing to choose."""
        is_mixture = params.clustering == "mixture"
        view = params.view or (None if is_mixture and not self.encoder.targets else "encoder")
        if n_subtypes == 1 or view == "course" or (n_subtypes and view == "encoder" and not is_mixture):
            return None, []
        order = shuffled(len(inputs), seed)
        search = FormSearch(inputs.take(order[:MAX_SEARCHED]), embedded.take(order), self.features, seed, floor)
        with one_library_thread():
            candidates = search.candidates(n_subtypes, view, params.spread if is_mixture else "shared", progress)
            best = candidates[0]
            if best.choice and not search.has_structure(best):
                return best._replace(view=None, choice=best.choice.without_subtypes()), []
            return best, find_alternatives(search, candidates)

    def _course_form(
        self,
        inputs: Cohort,
        best: Candidate | None,
        n_subtypes: int | None,
        params: MethodParams,
        seed: int,
        floor: int,
        stages: bool,
        progress: Progress,
    ) -> CourseForm | None:
        """Where the job names that view, or has stages and leaves the form open."""
        is_open = params.clustering == "mixture" and not (params.view or params.spread or self.encoder.targets)
        if n_subtypes == 1 or not (params.view == "course" or (stages and is_open)):
            return None
        searched = inputs.take(shuffled(len(inputs), seed)[:MAX_SEARCHED])
        rival = best.labels * (not best.choice or best.choice.n_subtypes > 1) if best else None
        with one_library_thread():
            return find_course_form(searched, self.features, n_subtypes, rival, floor, seed, progress)

    def assign(self, cohort: Cohort) -> Assigned:
        return self.assign_prepared(self.prepare(cohort))

    def assign_prepared(self, prepared: Prepared) -> Assigned:
        """Training members and new patients both come this way."""
        assigned = self.classify(prepared)
        if self.view is None:
            return assigned
        return assigned._replace(embedding=self.encoder.encode(prepared.scaled.inputs).embedding)

    def classify(self, prepared: Prepared, known: Located | None = None) -> Assigned:
        """Its `embedding` is where the subtypes lie, so a model with a view need not run the encoder."""
        if self.subtypes is None:
            raise ModelError("This model predicts targets and has no subtypes; train one with `n_subtypes`")
        framed, scaled = prepared
        nearest = self.subtypes.assign(self.locate(scaled.inputs, known))
        return nearest._replace(
            subtype=np.where(framed.eligible, np.where(scaled.has_data, nearest.subtype, NO_DATA), NOT_ELIGIBLE),
            out_of_distribution=nearest.out_of_distribution | scaled.extreme,
        )

    def stages(self, prepared: Prepared, subtypes: Ints) -> Stages | None:
        return self.staging.place(prepared.scaled.inputs, subtypes) if self.staging else None

    def save(self) -> Saved:
        parts = {"features": self.features.save(), "encoder": self.encoder.save()}
        optional = ("subtypes", self.subtypes), ("view", self.view), ("staging", self.staging)
        parts |= {name: part.save() for name, part in optional if part}
        config, arrays = Saved.join(**parts)
        config |= {"method": self.method, "frame": self.frame.model_dump(mode="json")}
        return Saved(config | {"alternatives": [one.model_dump() for one in self.alternatives]}, arrays)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        method = saved.config["method"]
        subtypes = Subtypes.load(saved.part("subtypes")) if "subtypes" in saved.config else None
        encoder = encoder_class(method).load(saved.part("encoder"))
        features = Features.load(saved.part("features"))
        view_type = CourseView if "markers" in saved.config.get("view", ()) else View
        view = view_type.load(saved.part("view"), features) if "view" in saved.config else None
        alternatives = tuple(Alternative(**one) for one in saved.config.get("alternatives", ()))
        staging = Staging.load(saved.part("staging"), features) if "staging" in saved.config else None
        return cls(method, Frame(**saved.config["frame"]), features, encoder, subtypes, view, alternatives, staging)


def _in_batches(encoder: Encoder | View | CourseView, inputs: Cohort, progress: Progress) -> Encoding:
    parts = []
    for batch in inputs.batches(BATCH):
        parts.append(encoder.encode(batch))
        progress(0)
    return Encoding.concatenate(parts)


def check_number(n_subtypes: int | None, n_patients: int) -> None:
    """So that an impossible number fails before the training, not after it."""
    if n_subtypes is not None and n_subtypes > n_patients:
        raise ModelError(f"{n_subtypes} subtypes cannot be found among {n_patients} patients")
    if n_subtypes is not None and n_subtypes > MOST_SUBTYPES:
        raise ModelError(f"A model has at most {MOST_SUBTYPES} subtypes")
