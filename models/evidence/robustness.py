"""The shapes of the usual evidence and of transitions. Like `findings`, this module imports nothing heavy."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from models.evidence.findings import Count

LEAST_KAPPA = 0.6  # where Landis and Koch's "substantial" begins
TOLD = 0.8  # the sensitivity and the predictive value from which a subtype can be told

Comparison = Literal["latent_classes", "kmeans", "refit", "seed", "window", "complete_cases"]


class Certainty(BaseModel):
    """How surely patients are classified with one number of subtypes."""

    n_subtypes: int
    n_patients: int
    entropy: float = Field(description="Relative: 1 if every patient's subtype is certain, and 0 if none is known.")
    mean_probability: float = Field(description="Of the subtype that a patient is given.")
    smallest: Count = Field(description="The patients of the smallest subtype.")
    sizes: list[int] | None = Field(description="Null if one is under the floor.")
    table: list[list[float] | None] = Field(
        description="For the patients given each subtype, their mean probability of each. Null under the floor."
    )


class Block(BaseModel):
    subtype: int
    n_patients: int


class Consensus(BaseModel):
    """How often two patients share a subtype, over the models that were fitted to resamples."""

    n_resamples: int
    blocks: list[Block] = Field(description="Each subtype's patients in groups, from the steadiest to the least so.")
    matrix: list[list[float]] = Field(description="The mean consensus between the patients of two blocks.")
    within: dict[int, float] = Field(description="The mean consensus inside each subtype.")
    ambiguous_pairs: float = Field(description="PAC: the share of pairs with a consensus between 0.1 and 0.9.")


class Agreement(BaseModel):
    """The model's subtypes against another grouping of the same patients, matched by the Hungarian method."""

    comparison: Comparison
    seed: int | None = None
    end: float | None = Field(default=None, description="Of the other window.")
    n_variables: int | None = Field(default=None, description="Those that another method was given.")
    not_compared: str | None = Field(default=None, description="Why there are no figures.")
    n_patients: int = 0
    differing: Count | None = Field(default=None, description="The patients whose two groups do not match.")
    adjusted_rand_index: float | None = Field(default=None, description="Null where it would give `differing` away.")
    kappa: float | None = Field(default=None, description="Cohen's. Likewise.")
    lost: list[int] = Field(default=[], description=f"The subtypes whose own kappa is under {LEAST_KAPPA}.")

    def without_figures(self, why: str) -> Self:
        return self.model_copy(update={"not_compared": why})


class Transition(BaseModel):
    source: int | Literal["unknown"] = Field(description="A subtype, or `unknown` while there is none to give.")
    target: int | Literal["unknown", "ended"] = Field(description="`ended`: no record after the step's start.")
    patients: Count


class Recognition(BaseModel):
    """One subtype at one time, among the patients who have a later record."""

    subtype: int
    told: Count = Field(description="Given it by then, and in the end.")
    missed: Count = Field(description="Given it in the end, but not by then.")
    mistaken: Count = Field(description="Given it by then, but not in the end.")


class TransitionStep(BaseModel):
    """From the records up to `time` to those up to the next step's, or else to the whole window."""

    time: float = Field(description="From time zero.")
    flows: list[Transition]
    settled: Count = Field(description="Of the patients who have a later record, those with their final subtype.")
    unsettled: Count = Field(description="The rest of those.")
    subtypes: list[Recognition]


class Transitions(BaseModel):
    """What the model answers as histories grow. If one count is under the floor, all are ranges."""

    not_followed: str | None = Field(default=None, description="Why there are no steps.")
    n_patients: int = 0
    steps: list[TransitionStep] = []
    told_by: list[float | None] = Field(
        default=[],
        description=f"For each of `described`: the time from which its sensitivity and its predictive value stay at "
        f"{TOLD} or more. Null if it takes the whole window, or if too few of its patients are followed to say.",
    )
