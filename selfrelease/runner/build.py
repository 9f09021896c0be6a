"""One side of a comparison: a version of a blueprint that can attempt any kind of case."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Case
from selfrelease.core.errors import InputError, OutageError
from selfrelease.core.trial import Failure
from selfrelease.git.snapshot import Snapshot
from selfrelease.llm.settings import no_model
from selfrelease.runner.deployment import Deployment, Run
from selfrelease.runner.environment import Environment
from selfrelease.sandbox.worker.wire import Message

SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")
WORTH_PRELOADING = ("openai",)


@dataclass(frozen=True, eq=False)
class Tests:
    """One version of evals/tests/. Each runs in a tree of its own."""

    files: Snapshot


class Build:
    def __init__(self, environment: Environment, version: Blueprint) -> None:
        self.environment, self.version = environment, version
        self.files = environment.judge.runtime_in(version.snapshot)
        sources = self.files.read_many(path for path in self.files.entries if path.endswith(SOURCE_SUFFIXES))
        self._mentions = [
            name for name in WORTH_PRELOADING if any(name.encode() in text for text in sources.values())
        ]
        self._deployments: dict[Tests | None, Deployment] = {}
        self._lock = threading.Lock()

    @cached_property
    def calls_models(self) -> bool:
        return bool(self._mentions) or self.version.has(layout.SYSTEM_PROMPT)

    def answers_in_text(self, case: Case) -> bool:
        """Whether it has no way to return a number or a list, other than to spell it."""
        if case.function or case.test_file:
            return False
        return isinstance(self._agent, dict) and self._agent["kind"] != "callable"

    def attempt(
        self, case: Case, trial: str | None, tests: Tests | None = None, watching: str | None = None
    ) -> Run:
        """A trial that has a name is run once, and remembered.

        With a file to watch, the output is what the sandbox's tracer saw in it.
        """
        return self.attempt_many([case], trial, tests, watching)[0]

    def attempt_many(
        self,
        cases: Sequence[Case],
        trial: str | None,
        tests: Tests | None = None,
        watching: str | None = None,
    ) -> list[Run]:
        """The cases must share their subject."""
        subject = self._subject(cases[0])
        if isinstance(subject, Failure):
            return [Run(failure=subject)] * len(cases)
        extra = {"watch": watching} if watching else {}
        jobs = [({**case.job, **extra}, trial and f"{trial} {case.id}") for case in cases]
        return self._deployment(tests).run_many(subject, jobs)

    def collect(self, file: str, tests: Tests) -> list[str] | None:
        """The ids of a file's tests, or None if pytest cannot collect it on this side."""
        run = self._deployment(tests).run(self._test_subject(file), {}, "collect")
        if run.fault:
            raise OutageError(f"{file} could not be collected: {run.fault}")
        return [str(node_id) for node_id in run.output] if isinstance(run.output, list) else None

    def close(self) -> None:
        for deployment in self._deployments.values():
            deployment.close()

    def _subject(self, case: Case) -> Message | Failure:
        if case.test_file:
            return self._test_subject(case.test_file)
        if not case.function:
            return self._agent
        if not any(
            self.version.has(f"{layout.FUNCTIONS}/{case.function}{end}") for end in (".py", "/__init__.py")
        ):
            return Failure(kind="load", message=f"there is no {layout.FUNCTIONS}/{case.function}.py")
        return {"kind": "callable", "module": f"{layout.FUNCTIONS}.{case.function}", "name": case.function}

    def _test_subject(self, file: str) -> Message:
        return {"kind": "tests", "folder": layout.TESTS, "file": file}

    @cached_property
    def _agent(self) -> Message | Failure:
        """A malformed version fails its cases, so that a candidate can mend a main that is broken."""
        version = self.version
        if not version.exists:
            return Failure(kind="load", message="the blueprint does not exist")
        try:
            spec = version.spec
            if spec.entry:
                module, _, name = spec.entry.partition(":")
                return {"kind": "callable", "module": module, "name": name}
            if spec.command:
                return {"kind": "command", "command": spec.command}
            agent = {"system": version.text(layout.SYSTEM_PROMPT), "examples": version.example_turns}
            tools = list(version.tools.values())
        except InputError as error:
            return Failure(kind="load", message=str(error))
        model = spec.model or self.environment.session.engine.default_model
        if model is None:
            raise no_model()
        return {"kind": "agent", **agent, "tools": tools, "model": model, "parameters": spec.parameters}

    def _deployment(self, tests: Tests | None) -> Deployment:
        with self._lock:
            if tests not in self._deployments:
                if tests and "pytest" not in self.environment.interpreter.packages:
                    raise InputError(
                        f"The tests need pytest, which {self.environment.interpreter.executable} lacks",
                        "Install it there.",
                    )
                self._deployments[tests] = Deployment(
                    self.environment,
                    self.files | tests.files if tests else self.files,
                    preload=[*self._mentions, *(["pytest"] if tests else [])],
                    program=self._program(),
                    lanes=self.environment.session.jobs(calls_models=self.calls_models),
                    may_travel=tests is None,
                )
            return self._deployments[tests]

    def _program(self) -> str | None:
        try:
            return (self.version.spec.command or [""])[0] or None
        except InputError:
            return None
