"""Every kind of lookup, tried on untrained models, so that no real one waits for a kernel to compile or load."""

import numpy as np
from pydantic_core import to_json

from app.analysis.assignment import assign_cohort
from app.analysis.imputation import impute
from app.analysis.pipeline import Pipeline
from app.analysis.prediction import predict
from app.analysis.study import prepare_study
from app.analysis.training import input_schema
from app.ingest.codes.rules import CodeRules
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.report.explanation import explain
from app.store.cohort_file import Header, from_parquet, to_parquet
from models.data.features import Features
from models.data.study_frame import Frame
from models.data.targets import find_target
from models.methods import METHODS, encoder_class
from models.model import Model, Prepared
from models.stages.course import Course
from models.stages.markers import Histories
from models.subtypes.mixture import Mixture
from models.subtypes.scores import Thresholds
from models.subtypes.subtypes import Subtypes
from models.subtypes.views import Summariser

# It uses each step of framing.
_FRAME = Frame(zero_codes=("a",), end=9, merge_within=1, required_codes=("a",))


def warm_up() -> None:
    visits = [{"time": day, "values": {"x": day + 0.5, "y": day / 7}, "codes": ["a"]} for day in (0, 1, 5)]
    sent = [{"id": number, "record": {"flag": number == 0}, "visits": visits} for number in range(3)]
    dataset = read_dataset([File("warmup", to_json(sent))], DatasetOptions(outcomes=["y"]))
    stored = from_parquet(to_parquet(dataset.cohort), Header.of(dataset.cohort))
    study = prepare_study(stored, CodeRules(None, _FRAME))
    features = Features.fit(study.framed.inputs, "normal_scores")
    _, scaled = prepared = Prepared.of(study.framed, features)
    schema = input_schema(dataset, study, prepared, None)
    targets = [find_target(stored, "y", scaled.origins)]
    patients = list(to_patients(stored))
    Summariser.fit("change", scaled.inputs, features, floor=1).summarise(scaled.inputs)
    _place_on_a_course()
    for method in METHODS:
        encoder = encoder_class(method).untrained(scaled.inputs, targets)
        centroids = np.eye(2, encoder.encode(scaled.inputs).embedding.shape[1])
        mixture = Mixture(np.arange(2), np.full(2, 0.5), np.eye(2), np.eye(2), np.ones(1))
        subtypes = Subtypes(mixture, Thresholds(0, 0), centroids, np.ones(2, int), (None, None), None)
        pipeline = Pipeline(Model(method, _FRAME, features, encoder, subtypes), schema)
        list(assign_cohort(pipeline, "", [stored]))
        explain(pipeline, "", patients[0])
        impute(pipeline, patients)
        if encoder.targets:
            predict(pipeline, patients)


def _place_on_a_course() -> None:
    grid, one = np.arange(2.0), np.ones(1)
    course = Course(grid, np.ones((1, 2)), np.ones((3, 1)), np.ones(1, bool), grid, grid, np.ones((2, 2)))
    course.posterior(Histories(np.arange(2), one, one, one, one))
