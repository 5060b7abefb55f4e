"""A model together with the way that its patients are read, and the one file that holds both."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from app.errors import InputError
from app.ingest.options import ReadOptions
from app.ingest.schema.decoding import PatientDecoder
from app.ingest.schema.input_schema import InputSchema, PatientReader
from app.ingest.tables.keys import PERHAPS_TIME
from app.ingest.values.spelling import bare_name, name_key
from app.validation import parse_json
from models.model import Model
from models.saved import Saved

FORMAT_VERSION = 2

_ABOUT, _CONFIG, _CHECKSUM, _VERSION = "about", "config", "checksum", "format_version"


@dataclass(frozen=True, eq=False)
class Pipeline:
    model: Model
    schema: InputSchema
    verdict: str | None = None  # of its report, which comes later and lies beside it

    @cached_property
    def reader(self) -> PatientReader:
        return PatientReader(self.schema, self.model.frame)

    @cached_property
    def decoder(self) -> PatientDecoder:
        return PatientDecoder(self.reader)

    def options_for_new_files(self) -> ReadOptions:
        """The training files' options, with each column's type fixed: a few new patients would suggest others."""
        columns, options = self.schema.records + self.schema.visits, self.schema.options
        features = {bare_name(name) for name in (*self.schema.skipped, *(column.name for column in columns))}
        # A level is matched by its text, so an unknown one is flagged and does not refuse the file.
        types = {one.name: "categorical" if one.levels else one.type for one in columns if one.type != "code"}
        fixed = {
            "types": types | dict.fromkeys(self.schema.conventions.code_columns, "code"),
            "levels": {},
            "periods": {column.name: column.period for column in columns if column.period},
            "inputs": [column.name for column in columns],
            "ignore": options.ignore + options.outcomes + options.named_columns()["survival"],
            "model_typed": frozenset(map(name_key, types)),
            "model_units": {column.name: column.unit for column in columns if column.type != "code"},
            "model_names": frozenset(self.schema.skipped) | {name_key(column.name) for column in columns},
            "model_timed": frozenset(name_key(column.name) for column in self.schema.visits),
            "relational": bool(options.relational),
            "findings": self.schema.tables,
            "by_content": self.schema.tables is not None,
            "unit": self.schema.conventions.time_unit,
            "time_names": frozenset(PERHAPS_TIME if self.schema.visits else ()) - features,
            # A file that shows its own date order or decimal mark keeps it.
            "date_order": None,
            "usual_order": options.date_order,
            "decimal_mark": None,
            "usual_mark": options.decimal_mark,
        }
        return ReadOptions.model_validate(options.model_dump() | fixed)

    def to_bytes(self, about: str | None = None) -> bytes:
        """Safetensors, with the JSON as one more tensor. The same model always gives the same bytes."""
        saved = self.model.save()
        config = json.dumps({"model": saved.config, "reading": self.schema.model_dump(mode="json")}, sort_keys=True)
        tensors = {name: np.asarray(array, order="C") for name, array in saved.arrays.items()}
        tensors |= {_CONFIG: np.frombuffer(config.encode(), np.uint8), _VERSION: np.array([FORMAT_VERSION])}
        tensors |= {_ABOUT: np.frombuffer(about.encode(), np.uint8)} if about else {}
        checksum = hashlib.sha256(safetensors.numpy.save(tensors)).digest()
        return safetensors.numpy.save(tensors | {_CHECKSUM: np.frombuffer(checksum, np.uint8)})

    @staticmethod
    def from_bytes(content: bytes, name: str = "The model") -> "Pipeline":
        try:
            tensors = safetensors.numpy.load(content)
            checksum, version = tensors.pop(_CHECKSUM).tobytes(), tensors[_VERSION].item()
        except (SafetensorError, KeyError, ValueError):
            raise InputError(f"{name} is not a phenoserve model, or is cut short") from None
        if hashlib.sha256(safetensors.numpy.save(tensors)).digest() != checksum:
            raise InputError(f"{name} is corrupt: its checksum does not match")
        if version > FORMAT_VERSION:
            raise InputError(f"{name} has format {version}, which needs a newer phenoserve")
        try:
            config = json.loads(tensors.pop(_CONFIG).tobytes())
            return Pipeline(Model.load(Saved(config["model"], tensors)), InputSchema.model_validate(config["reading"]))
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{name} is not a phenoserve model") from None


def read_about(content: bytes) -> Any:
    """The JSON that was saved beside the model, of a file that `from_bytes` has accepted."""
    about = safetensors.numpy.load(content).get(_ABOUT)
    return None if about is None else parse_json(about.tobytes(), "The model's description")
