"""The tester, the coder and the adjudicators: each a prompt file, and a fresh run of the tool loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from pydantic import Field

from selfrelease.blueprint import layout
from selfrelease.blueprint.functions import function_path, import_cycle
from selfrelease.llm.parsing import Shape
from selfrelease.llm.prompts import render
from selfrelease.llm.settings import Role
from selfrelease.proposers.actions import READING, Actions
from selfrelease.proposers.loop import run_loop
from selfrelease.proposers.selfevolve.bench import Bench
from selfrelease.proposers.selfevolve.checks import Check
from selfrelease.proposers.selfevolve.pytest_modules import Test, tests_from, texts_of
from selfrelease.proposers.selfevolve.requirement import Requirement, material_for
from selfrelease.proposers.selfevolve.source import function_module
from selfrelease.proposers.turns import Finish

T = TypeVar("T")


@dataclass(frozen=True)
class Feedback:
    source: str
    message: str


class Review(Shape):
    verdict: Literal["accept", "reject"]
    feedback: str


class FirstReview(Review):
    untested: list[str] = Field([], json_schema_extra={"maxItems": 3})


class Roles:
    def __init__(self, bench: Bench, requirement: Requirement, examples: Sequence[Check]) -> None:
        self._bench, workspace = bench, bench.workspace
        self._workspace, self._requirement, self._examples = workspace, requirement, examples
        self._name, main = requirement.name, workspace.main
        workspace.session.readable.require(main, [main.path(function_path(self._name))])
        self._current = main.text(function_path(self._name))
        # No role finds the function among the files, so the tester cannot read or run even main's version.
        self._actions = Actions(workspace, [function_path(self._name), f"{layout.TOOLS}/{self._name}.json"])
        self._files = material_for(self._actions, f"{requirement.request} {requirement.signature}")

    def write_tests(self, standing: Sequence[Test] = (), untested: Sequence[str] = ()) -> list[Test]:
        def accept(reply: str) -> list[Test]:
            if (tests := self._tests_in(reply)) or standing:
                return tests
            raise ValueError(f"It has no test of `{self._name}`.")

        shown = texts_of(self._name, standing)
        return self._ask("tester", Finish(accept), tests=shown, untested=untested, again=[])

    def work_out_again(self, tests: Sequence[Test]) -> dict[str, Test]:
        """The tester's new answers, by call. It is shown no value of the code's, nor of its own calls."""
        calls = [f"assert {test.call} == ..." for test in tests if isinstance(test, Check)]
        again = [*calls, *texts_of(self._name, [test for test in tests if not isinstance(test, Check)])]
        found = self._ask("tester", Finish(self._tests_in), again=again)
        return {test.call: test for test in found}

    def write_code(self, tests: Sequence[Test], feedback: Feedback | None) -> str:
        def accept(reply: str) -> str:
            source = function_module(reply, self._name)
            if cycle := import_cycle(self._workspace.main, self._name, source):
                raise ValueError(f"It makes an import cycle: {' -> '.join(cycle)}.")
            self._workspace.screen.check(source, self._current)
            return source

        shown = texts_of(self._name, tests)
        return self._ask("coder", Finish(accept), tests=shown, feedback=feedback, current=self._current)

    def review(self, shape: type[Review], tests: Sequence[Test], **values: object) -> Review:
        finish = Finish.of(shape, lambda review: review)
        written = texts_of(self._name, [test for test in tests if not isinstance(test, Check)])
        return self._ask("adjudicator", finish, is_final=shape is Review, written=written, **values)

    def _tests_in(self, reply: str) -> list[Test]:
        tests = tests_from(reply, self._name)
        for test in tests:
            if isinstance(test, Check) and not (test.raises or self._requirement.accepts(test)):
                raise ValueError(f"The signature cannot be called as {test.call}.")
        self._workspace.screen.check("\n".join(texts_of(self._name, tests)))
        self._bench.require_runnable([test for test in tests if not isinstance(test, Check)])
        return tests

    def _ask(self, role: Role, finish: Finish[T], **values: object) -> T:
        """With no file to look into, a role needs a tool only to settle a value that is in doubt."""
        names = [*READING, "run"] if self._files else ["run"] if values.get("again") else []
        task = {"requirement": self._requirement, "examples": self._examples, "files": self._files}
        opening = render(__package__, role, **task, **values)
        return run_loop(self._workspace.session.engine, role, opening, self._actions.tools(*names), finish)
