"""The public Python API. Import its names from `selfrelease`."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError, ToolError
from selfrelease.git.repository import Repository
from selfrelease.proposers.agentdevel.propose import Task, propose_fix
from selfrelease.proposers.selfevolve.propose import propose_function
from selfrelease.proposers.selfevolve.requirement import Request
from selfrelease.release.gate import gate
from selfrelease.release.grants import Grants
from selfrelease.report.as_json import verdict_json
from selfrelease.runner.progress import Progress
from selfrelease.runner.session import Options
from selfrelease.toolbox.conversation import Answer, Conversation
from selfrelease.toolbox.growth import Growth
from selfrelease.toolbox.released import LiveToolbox


@dataclass(frozen=True)
class Decision:
    verdict: Literal["promote", "discard", "hold"]
    reasons: list[str]
    """Each as `code: message`."""
    releases: list[str]
    details: dict[str, Any]
    """What `selfrelease gate --json` prints."""


class KnowledgeBase:
    """A repository's released tools. Every method works on main as it is at that moment.

    `max_calls` and `budget_usd` bound each `ask`, `propose` and `gate`. It may be shared between threads.
    """

    def __init__(
        self,
        path: str | PathLike[str] = ".",
        blueprint: str | None = None,
        *,
        model: str | None = None,
        sandbox: Literal["auto", "bubblewrap", "landlock", "none"] = "auto",
        max_calls: int | None = None,
        budget_usd: float | None = None,
    ) -> None:
        options = Options(sandbox=sandbox, model=model, max_calls=max_calls, budget_usd=budget_usd)
        self._blueprint = blueprint
        self._live = LiveToolbox(Project.open(Repository(Path(path))), blueprint, options, Progress())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the sandbox that is kept warm for `call`."""
        self._live.close()

    def tools(self, query: str | None = None, limit: int = 20) -> list[dict[str, Any]]:
        """Descriptors for the OpenAI SDK's `tools`: all, or the `limit` that best match a query."""
        toolbox = self._live.now()
        names = toolbox.descriptors if query is None else toolbox.shortlist(query, limit)
        return [copy.deepcopy(toolbox.descriptors[name]) for name in names]

    def call(self, tool: str, arguments: Mapping[str, Any] | str | None = None, /, **keywords: Any) -> Any:
        """Runs a released tool in the sandbox. `arguments` may be the JSON text of a model's tool call."""
        try:
            given = json.loads(arguments or "{}") if isinstance(arguments, str) else arguments or {}
            given = {**given, **keywords}
        except (ValueError, TypeError):
            raise InputError(f"The arguments of {tool} are not a JSON object", "Pass them by name.") from None
        call = self._live.now().call(tool, given)
        if call.error:
            raise ToolError(str(call))
        return call.result

    def ask(self, request: str, *, grow: bool = True) -> Answer:
        """Answers with the released tools. With `grow`, a missing one is written, gated and released."""
        with self._live.session() as session:
            return Conversation(self._blueprint, Growth() if grow else None).ask(session, request)

    def propose(
        self, request: str | None = None, *, name: str | None = None, examples: Sequence[str] = ()
    ) -> str:
        """Writes a function, or with no request a fix for main's failures. Gives the candidate's branch."""
        if request is None and (name or examples):
            raise InputError("`name` and `examples` need a request", "Say what the function does.")
        with self._live.session() as session:
            if request is None:
                return propose_fix(session, Task(self._blueprint))[0]
            listed = [examples] if isinstance(examples, str) else examples
            return propose_function(session, Request.of(request, name, listed), self._blueprint).branch

    def gate(self, branch: str, *, dry_run: bool = False) -> Decision:
        with self._live.session() as session:
            verdict = gate(session, branch, Grants(), dry_run=dry_run)
        reasons = [f"{reason.code}: {reason.message}" for reason in verdict.reasons]
        return Decision(verdict.outcome, reasons, verdict.releases, verdict_json(verdict))
