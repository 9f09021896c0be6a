"""What a change says it does, and what main demands of it."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from selfrelease.core.strict import Names, Strict

Kind = Literal["fix", "feature", "refactor"]


class Policy(Strict):
    trials: int = Field(1, ge=1, le=100)
    alpha: float = Field(0.05, gt=0, lt=1)
    miss_rate: float = Field(0.05, ge=0.001, le=0.2)
    max_regression_rate: float = Field(0, ge=0, le=1)
    min_fixes_per_regression: float = Field(2, ge=0)
    min_intent_hit_rate: float = Field(0, ge=0, le=1)


class Targets(Strict):
    cases: Names = []
    tags: Names = []
    symptoms: Names = []

    @property
    def declared(self) -> bool:
        return bool(self.cases or self.tags or self.symptoms)


class Intent(Strict):
    kind: Annotated[Kind, BeforeValidator(lambda kind: str(kind).strip().lower())]
    summary: str = Field(pattern=r"\S")
    targets: Targets = Targets()
    scope: Names = []
    attempts: int = Field(1, ge=1, le=1000)
    """How many candidates share the alpha for gains. It only makes gains harder, so anyone may set it."""
    round: int | None = Field(None, ge=1)
    """Its place in a run of `evolve`."""
    unseen_share: float = Field(0, ge=0, lt=1)
    """The share of the cases that was kept from the proposer. Their gain is reported apart."""
    undoes: str | None = None
    returns_to: str | None = None
    """With `undoes`, the release that `rollback --branch` made it for. The gate checks that it is so."""
