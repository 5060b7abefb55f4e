"""Job parameters of the time-aware LSTM and of its comparison."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from models.params import MethodParams, Params

Cell = Literal["tlstm", "mf1", "mf2", "lstm"]
Decay = Literal["log", "inverse"]


class TlstmParams(MethodParams):
    cell: Cell = Field(
        "tlstm",
        description="`tlstm` discounts short-term memory by the gap between visits, `mf1` scales the forget gate by "
        "it, `mf2` feeds the forget gate a cubic in it, and `lstm` ignores it.",
    )
    decay: Decay = Field(
        "log",
        description="The discount of `tlstm` and `mf1` at a gap of Δ median gaps: `log` is 1/log(e + Δ), and "
        "`inverse` is 1/Δ, at most 1.",
    )
    hidden_sizes: tuple[Annotated[int, Field(ge=1, le=2048)], ...] = Field(
        (32,), min_length=1, max_length=4, description="The hidden units of each recurrent layer, first to last."
    )
    autoencoder: Literal["variational", "paper"] = Field(
        "variational",
        description="`variational` pools evidence from every visit into a posterior. `paper` rebuilds the visits in "
        "reverse from the last hidden state, which is the embedding; its `clustering` defaults to `kmeans`.",
    )
    embedding_size: int | None = Field(
        None,
        ge=1,
        le=64,
        description="Dimensions of the variational embedding. Unset, those that the records fill, up to 16.",
    )
    target_use: Literal["predict", "guide"] = Field(
        "predict",
        description="With targets: `predict` trains for the best predictions, and `guide` has the decoder produce "
        "the targets in place of the inputs, so that subtypes follow them.",
    )
    networks: int | None = Field(
        None,
        ge=1,
        le=16,
        description="How many networks are trained, each holding out other patients. Predictions are their average, "
        "and the embedding is the first one's. Unset, 3 when predicting targets, but 1 in a comparison.",
    )
    epochs: int | None = Field(
        None, ge=1, le=10_000, description="The most passes over the patients. Unset, chosen from their number."
    )
    batch_size: int = Field(
        64, ge=1, le=4096, description="Patients in a training step. It has fewer where they average over 80 visits."
    )
    learning_rate: float = Field(
        0.01, gt=0, le=1, description="Adam's largest step size. It falls by up to half where histories are long."
    )
    validation_share: float = Field(
        0.1,
        ge=0,
        le=0.5,
        description="The share of patients held out to choose the weights that are kept: up to 1,000 of them, or fewer "
        "where histories are long and there are no targets. 0 trains on everyone and keeps the last weights.",
    )
    patience: int = Field(
        8, ge=1, le=1000, description="Stop after this many checks on the held-out patients bring no gain."
    )
    device: Literal["auto", "cpu"] = Field("auto", description="`auto` trains on a GPU when the worker has one.")

    @model_validator(mode="before")
    @classmethod
    def _paper_clusters_by_kmeans(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("autoencoder") == "paper":
            return {"clustering": "kmeans"} | given
        return given

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.autoencoder == "paper" and self.embedding_size not in (None, self.hidden_sizes[-1]):
            raise ValueError("the paper's embedding is the last hidden state: set its size with `hidden_sizes`")
        if self.decay != "log" and self.cell in ("mf2", "lstm"):
            raise ValueError("`decay` applies only to the cells `tlstm` and `mf1`")
        return self


class CompareParams(Params):
    cells: tuple[Cell, ...] = Field(
        ("tlstm", "mf1", "mf2", "lstm"), min_length=1, description="The cells to compare with the linear baseline."
    )
    repeats: int = Field(10, ge=1, le=100, description="How many random splits by patient.")
    test_share: float = Field(0.3, ge=0.05, le=0.9, description="The share of patients that each split tests on.")
    training: TlstmParams = Field(TlstmParams(), description="How every cell is trained. `cells` replaces its `cell`.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if len(set(self.cells)) < len(self.cells):
            raise ValueError("`cells` names a cell twice")
        if self.training.cell != "tlstm":
            raise ValueError("choose cells with `cells`, not with `training.cell`")
        return self
