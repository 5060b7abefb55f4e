"""The scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from pydantic_core import from_json
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from app.analysis.description import Description
from app.analysis.new_files import ReadFiles, read_files
from app.analysis.pipeline import Pipeline
from app.ingest.options import DatasetOptions
from app.local import LocalModel
from app.progress import progress_bar
from app.settings import Settings
from app.validation import validate
from models.numerics.arrays import Floats
from phenoserve.data import Data, array_as_table, as_json, columns_table, is_array, is_table, like, to_files
from phenoserve.display import model_html
from phenoserve.errors import DataError, as_data_errors, warn
from phenoserve.report import Report
from phenoserve.verbs import ModelVerbs, labels_of


class Subtyper(ModelVerbs, ClusterMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Finds patient subtypes with the code that a server runs, and so finds the same ones.

    Parameters
    ----------
    n_subtypes : chosen from the data if None.
    method : "tlstm" or "glrm". By default "tlstm" where there are visits.
    options : how the data is read, as at upload: `outcomes`, `survival`, `covariates`, `ignore` and so on.
    frame : time zero, the window, and who is eligible.
    adjust_for : columns that the subtypes are to be net of.
    stages : whether to learn each subtype's course, so that `assign` gives each patient a `stage` on it.
    params : those of the method.
    code_map : a table or files that take codes to groups.
    job : any other fields of a training job, such as `roll_up` or an alternative's `job`. They win over the above.
    random_state : the job's seed.
    count_floor : the fewest patients that anything in the model rests on. By default as on a server.
    verbose : whether to show progress in a notebook or a terminal.

    Attributes
    ----------
    labels_ : each training patient's subtype, or -1, in the order in which they first appear in the data.
    patient_ids_ : their ids, as text.
    columns_ : a data frame of how each column was read.
    description_ : the method, the parameters as used, the frame and the verdict.
    n_subtypes_ : as given or chosen.
    """

    def __init__(
        self,
        n_subtypes: int | None = None,
        *,
        method: str | None = None,
        options: Mapping[str, Any] | None = None,
        frame: Mapping[str, Any] | None = None,
        adjust_for: Sequence[str] | None = None,
        stages: bool = False,
        params: Mapping[str, Any] | None = None,
        code_map: Data | None = None,
        job: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        count_floor: int | None = None,
        verbose: bool = True,
    ) -> None:
        self.n_subtypes = n_subtypes
        self.method = method
        self.options = options
        self.frame = frame
        self.adjust_for = adjust_for
        self.stages = stages
        self.params = params
        self.code_map = code_map
        self.job = job
        self.random_state = random_state
        self.count_floor = count_floor
        self.verbose = verbose

    def fit(self, X: Data, y: object = None) -> Self:
        """`X` is a pandas or polars data frame, a path, a list or dict of those, or an array. `y` is not used."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        data = self._checked(X, reset=True)
        floor = Settings().count_floor if self.count_floor is None else self.count_floor
        if floor < 1:
            raise DataError("count_floor: must be at least 1")
        with as_data_errors(), progress_bar("Fitting", self.verbose) as announce:
            announce("reading", 0)
            read = _read(data, self.options or {})
            map_files = [] if self.code_map is None else to_files(self.code_map)
            model = LocalModel.fit(read, self._job(), map_files, floor, announce)
        self.model_ = model
        self.columns_ = like(X, columns_table(read.dataset.summary.columns))
        if model.training and (members := model.training.members) is not None:
            self.labels_, self.patient_ids_ = labels_of(members), members["patient_id"].to_numpy()
        return self

    def transform(self, X: Data) -> Floats:
        """Each patient's embedding. NaN for a patient without a subtype."""
        embedding = super().transform(X)  # named here too, since `set_output` wraps only a class's own methods
        return embedding if embedding.size else np.full((len(embedding), len(self.get_feature_names_out())), np.nan)

    def report(self, sensitivity: bool = False) -> Report:
        """Whether to believe the subtypes, and what they are. It needs the model as fitted, not one that was saved.

        `sensitivity` adds refits under other seeds, in other windows and from complete cases: up to seven more fits.
        """
        check_is_fitted(self)
        with as_data_errors(), progress_bar("Reporting", self.verbose) as announce:
            return Report(self.model_.report(announce, sensitivity))

    @property
    def description_(self) -> Description:
        check_is_fitted(self)
        return self.model_.about.description

    @property
    def n_subtypes_(self) -> int | None:
        return self.description_.n_subtypes

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        subtypes = self.model_.pipeline.model.subtypes
        return np.array([f"embedding_{j}" for j in range(subtypes.centroids.shape[1] if subtypes else 0)], object)

    def to_bytes(self) -> bytes:
        check_is_fitted(self)
        return self.model_.to_bytes()

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "The model") -> Self:
        with as_data_errors():
            model = LocalModel.from_bytes(content, name)
        used, options = model.about.description, model.pipeline.schema.options
        estimator = cls(
            used.n_subtypes,
            method=used.method,
            options=options.model_dump(mode="json", exclude_defaults=True) or None,
            frame=used.frame.model_dump(mode="json", exclude_defaults=True) or None,
            adjust_for=used.adjusted_for,
            stages=used.stages,
            params=used.params,
            random_state=used.seed,
        )
        estimator.model_ = model
        return estimator

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A file from `save`, from `phenoserve fit` or from a server's export."""
        return cls.from_bytes(Path(path).expanduser().read_bytes(), str(path))

    def _assignments(self, data: Data, options: Mapping[str, Any]) -> pl.DataFrame:
        check_is_fitted(self)
        data = self._checked(data, reset=False)
        with as_data_errors(), progress_bar("Assigning", self.verbose) as announce:
            return self.model_.assign(_read(data, options, self.model_.pipeline), announce)

    def _checked(self, data: Any, reset: bool) -> Data:
        """An array's columns go by their place. A table's go by name, and new patients may lack some."""
        if is_array(data):
            array = validate_data(self, data, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=1 + reset)
            return array_as_table(array, getattr(self, "feature_names_in_", None))
        if reset and is_table(data):
            self.n_features_in_ = len(data.columns)
            self.feature_names_in_ = np.array([str(name) for name in data.columns], object)
        return data

    def _job(self) -> dict[str, Any]:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        names = "n_subtypes", "method", "frame", "adjust_for", "stages", "params"
        own = {name: getattr(self, name) for name in names}
        job = {name: value for name, value in own.items() if value is not None} | {"seed": seed, **(self.job or {})}
        job.pop("dataset_id", None)  # which a server's alternative names
        return dict(from_json(as_json(job)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _html_repr(self) -> str:
        """scikit-learn shows this in a notebook."""
        if not self.__sklearn_is_fitted__():
            return str(super()._html_repr())
        return model_html(self.model_.about.description, self.model_.about.subtypes)


def _read(data: Data, options: Mapping[str, Any], pipeline: Pipeline | None = None) -> ReadFiles:
    read = read_files(to_files(data), validate(DatasetOptions, from_json(as_json(options)), "options"), pipeline)
    warn(read.warnings)
    return read
