"""Runs the code in one trial's assertions, and reads what it returns as promptfoo does."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from selfrelease.blueprint.assertions import Assertion
from selfrelease.blueprint.cases import Case
from selfrelease.core.text import as_json, as_text, clip
from selfrelease.core.trial import Failure, Trial
from selfrelease.sandbox.worker.wire import Message


class CodeRaisedError(Exception):
    """The code could not judge this answer, which fails the assertion and its negation."""


class CodeChecks:
    def __init__(self, case: Case, run: Callable[[Message], Trial]) -> None:
        """`run` takes a job for the sandbox. Its trial has no failure other than an exception."""
        self._case, self._run = case, run
        self.runs: list[Trial] = []

    def transformed(self, assertion: Assertion, output: Any) -> Any:
        if (result := self._result_of("javascript", assertion["transform"], assertion, output)) is None:
            raise self._unusable("the transform returned nothing")
        return result

    def judge(self, language: str, assertion: Assertion, output: Any) -> tuple[bool, float | None, str]:
        """Whether it passes, the score if the code gave one, and its reason."""
        result, threshold = (
            self._result_of(language, assertion["value"], assertion, output),
            assertion.get("threshold"),
        )
        match result:
            case bool():
                return result, None, ""
            case int() | float():
                return (
                    result > 0 if threshold is None else result >= threshold,
                    result,
                    f"scored {result:.3g}",
                )
            case {"pass": bool(passed)} | {"pass_": bool(passed)}:
                score = result.get("score", passed)
                if isinstance(score, int | float):
                    is_low = language == "python" and threshold is not None and score < threshold
                    return passed and not is_low, score, clip(as_text(result.get("reason") or ""), 300)
        raise self._unusable(
            f"it returned {clip(as_json(result), 100)}, not a truth value, a number or {{pass, score}}"
        )

    def _result_of(self, language: str, source: str, assertion: Assertion, output: Any) -> Any:
        fields = self._case.fields
        given = fields.get("input")
        context = {
            "vars": fields.get("vars") or (given if isinstance(given, dict) else {"input": given}),
            "prompt": as_text(given),
            "test": fields,
            "config": assertion.get("config", {}),
        }
        ran = self._run({"language": language, "source": source, "output": output, "context": context})
        self.runs.append(ran)
        if ran.failure:
            raise CodeRaisedError(ran.failure.message)
        return ran.output

    def _unusable(self, message: str) -> CodeRaisedError:
        self.runs[-1] = replace(self.runs[-1], failure=Failure("exception", message, ("TypeError",)))
        return CodeRaisedError(message)
