"""selfrelease.yaml, blueprint.yaml and evals/gate.yaml."""

import posixpath
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from selfrelease.core.cache import DEFAULT_LIMIT_MB
from selfrelease.core.strict import Names, Strict
from selfrelease.decision.policy import Policy
from selfrelease.llm.budget import Price
from selfrelease.llm.settings import EngineSettings


def _inside_repository(paths: list[str]) -> list[str]:
    clean = [posixpath.normpath(path.replace("\\", "/")) for path in paths]
    if any(path.startswith("/") or path.partition("/")[0] == ".." for path in clean):
        raise ValueError("write paths from the repository's root, such as src/support")
    return clean


def _entry(entry: str) -> str:
    module, _, name = entry.strip().partition(":")
    module = module.removesuffix(".py").replace("/", ".")
    if not all(part.isidentifier() for part in [*module.split("."), *name.strip().split(".")]):
        raise ValueError("write it as module:function, such as agent:answer")
    return f"{module}:{name.strip()}"


def _words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


RepositoryPaths = Annotated[Names, AfterValidator(_inside_repository)]


class Config(Strict):
    main: str | None = None
    engine: EngineSettings = EngineSettings()
    prices: dict[str, Price] = {}
    cache_mb: float = Field(DEFAULT_LIMIT_MB, gt=0)
    usage_log: bool = True


class BlueprintSpec(Strict):
    entry: Annotated[str, AfterValidator(_entry)] | None = None
    command: Annotated[list[str], BeforeValidator(_words), Field(min_length=1)] | None = None
    model: str | None = None
    parameters: dict[str, Any] = {}

    @model_validator(mode="after")
    def _one_way_to_run(self) -> Self:
        if self.entry and self.command:
            raise ValueError("both `entry` and `command` are set. Keep one")
        return self


class GateSettings(Policy):
    scorer: str = "exact"
    rubric: str | None = None
    columns: dict[str, str] = {}
    include: RepositoryPaths = []
    copied_from: RepositoryPaths | None = None
    """The files that the cases were copied from. More are found by their content, unless this is empty."""
    pythonpath: RepositoryPaths = []
    python: str | None = None
    timeout: float = Field(30, gt=0)
    memory_mb: int = Field(2048, gt=0)
    isolation: Literal["case", "worker"] = "case"
    network: bool = False
    publish_live_data: bool = False
    env: Names = []
    max_calls_per_case: int = Field(50, ge=0)
    unseen_share: float = Field(0.25, ge=0, lt=1)

    @property
    def is_private(self) -> bool:
        """Whether trials may hold live data that must stay on this machine."""
        return self.network and not self.publish_live_data

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.model_fields})
