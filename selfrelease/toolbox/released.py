"""Main's tools, called in the sandbox with arguments that fit their descriptors."""

import contextlib
import json
import re
import threading
import weakref
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jsonschema
import referencing

from selfrelease.blueprint import layout
from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.functions import function_path
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError, OutageError
from selfrelease.core.text import as_json, clip
from selfrelease.llm.search import shortlist
from selfrelease.runner.harness import Harness
from selfrelease.runner.progress import Progress
from selfrelease.runner.runner import Runner
from selfrelease.runner.session import Options, Session
from selfrelease.toolbox.usage_log import LoggedCall, UsageLog

MAX_ARGUMENT_BYTES = 1 << 20

Descriptor = dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    """A call that ran. Where it has an `error`, it has no `result`."""

    tool: str
    arguments: dict[str, Any]
    result: Any = None
    error: str | None = None

    def __str__(self) -> str:
        given = ", ".join(f"{name}={as_json(value)}" for name, value in self.arguments.items())
        return f"{self.tool}({clip(given, 300)}) " + (self.error or f"= {as_json(self.result)}")


class Toolbox:
    """One blueprint at one commit of main. Its sandbox stays warm until the last user lets go of it."""

    def __init__(self, session: Session, blueprint: str | None) -> None:
        self._session = session
        self.commit, self.blueprint = session.project.blueprint_on_main(blueprint)
        self.descriptors: dict[str, Descriptor] = self.blueprint.tools
        self._log = UsageLog(session.project, session.progress)
        self._resources = contextlib.ExitStack()
        self.close = weakref.finalize(self, self._resources.close)
        self._lock = threading.Lock()
        self._runner: Runner | None = None

    def shortlist(self, request: str, limit: int) -> list[str]:
        texts = {
            name: " ".join([self.when_to_call(name), *self.schema_of(name).get("properties", [])])
            for name in self.descriptors
        }
        return shortlist(texts, request, limit)

    def when_to_call(self, name: str) -> str:
        """Its description, and whatever else prompts/routing.md says of it."""
        purpose = self.blueprint.purpose_of(name)
        advice = [line for line in self._routing.get(name, []) if not (purpose and line.endswith(purpose))]
        return " ".join([purpose, *advice])

    @cached_property
    def _routing(self) -> dict[str, list[str]]:
        lines = defaultdict(list)
        for line in self.blueprint.text(layout.ROUTING).splitlines():
            for name in re.findall(r"`(\w+)`", line):
                lines[name].append(line.strip("-* "))
        return lines

    def schema_of(self, name: str) -> dict[str, Any]:
        schema = self.descriptors[name]["function"].get("parameters")
        return (
            {"type": "object", **schema} if isinstance(schema, dict) else {"type": "object", "properties": {}}
        )

    def check(self, name: str, arguments: object) -> dict[str, Any]:
        """Gives the arguments as JSON values, or raises InputError."""
        if name not in self.descriptors:
            near = ", ".join(self.shortlist(name, 5))
            raise InputError(
                f"{self.blueprint.name} has released no tool named {name[:80]!r}",
                f"Did you mean one of: {near}?" if near else "Grow one with `selfrelease ask`.",
            )
        try:
            spelt = json.dumps(
                dict(arguments) if isinstance(arguments, Mapping) else arguments, allow_nan=False
            )
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"The arguments of {name} are not JSON: {error}", "Pass plain values.") from None
        if len(spelt) > MAX_ARGUMENT_BYTES:
            raise InputError(f"The arguments of {name} exceed {MAX_ARGUMENT_BYTES >> 20} MB", "Pass less.")
        plain: dict[str, Any] = json.loads(spelt)
        if misfit := self._misfit(name, plain):
            raise InputError(
                f"The arguments do not fit {name}: {clip(misfit, 300)}",
                f"Its parameters are {clip(as_json(self.schema_of(name).get('properties', {})), 500)}.",
            )
        return plain

    def call(self, name: str, arguments: object) -> ToolCall:
        call = self.try_out(name, self.check(name, arguments))
        logged = self._session.scrubber.scrub(call.arguments)
        self._log.add(
            LoggedCall(blueprint=self.blueprint.name, tool=name, arguments=logged, error=call.error)
        )
        return call

    def try_out(self, name: str, arguments: dict[str, Any]) -> ToolCall:
        """Neither checked nor logged."""
        with self._lock:
            if self._runner is None:
                harness = self._resources.enter_context(Harness(self._session, self.blueprint))
                self._runner = harness.runner(self.blueprint)
        case = Case.from_row({"function": name, "args": arguments}, function_path(name))
        [trial], scrub = self._runner.run([case], None), self._session.scrubber.scrub
        if trial.fault:
            raise self._session.engine.halt or OutageError(scrub(str(trial.fault)))
        return ToolCall(name, arguments, trial.output, scrub(trial.describe()) if trial.failure else None)

    def _misfit(self, name: str, arguments: object) -> str | None:
        schema = self.schema_of(name)
        try:
            jsonschema.Draft202012Validator.check_schema(schema)
            # With a registry of its own, a `$ref` to a URL is never fetched.
            validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())
            error = jsonschema.exceptions.best_match(validator.iter_errors(arguments))
        except (jsonschema.SchemaError, referencing.exceptions.Unresolvable) as problem:
            path = self.blueprint.path(f"{layout.TOOLS}/{name}.json")
            first_line = str(problem).partition("\n")[0]
            raise InputError(
                f"{path}: `parameters` is no usable JSON Schema: {first_line}", "Mend it."
            ) from None
        return error and ": ".join(filter(None, [".".join(map(str, error.absolute_path)), error.message]))


class LiveToolbox:
    """Follows main, so that a long-lived process sees each release."""

    def __init__(self, project: Project, blueprint: str | None, options: Options, progress: Progress) -> None:
        self._project, self._blueprint, self._options, self._progress = project, blueprint, options, progress
        self._lock = threading.Lock()
        self._current: tuple[Toolbox, Session] | None = None

    def session(self) -> Session:
        """With main's settings as they are now, and a budget of its own."""
        return Session(Project.open(self._project.repository), self._options, self._progress)

    def now(self) -> Toolbox:
        with self._lock:
            current = self._current
            if current is None or current[0].commit != self._project.main_tip() or current[1].engine.halt:
                session = self.session()
                current = self._current = Toolbox(session, self._blueprint), session
                weakref.finalize(current[0], session.cache.close)
            return current[0]

    def close(self) -> None:
        with self._lock:
            if self._current:
                self._current[0].close()
            self._current = None
