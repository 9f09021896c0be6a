"""Decides whether a run passes its case, by the judge's rules."""

from collections.abc import Iterable
from dataclasses import dataclass

from selfrelease.blueprint import layout
from selfrelease.blueprint.cases import Case
from selfrelease.core.errors import InputError, OutageError
from selfrelease.core.text import as_json
from selfrelease.runner.deployment import Deployment, Run
from selfrelease.runner.environment import Environment
from selfrelease.scoring import assertions
from selfrelease.scoring.critic import Observation, criticise

CRITIC = "critic"


@dataclass(frozen=True)
class Result:
    case: Case
    run: Run
    passed: bool = False
    fault: str | None = None
    """Set where the run could not be scored. It then neither passed nor failed."""
    remark: str = ""
    """What the critic or a scorer that raised had to say."""

    def describe(self) -> str:
        failure = self.run.failure
        if failure is None:
            answer = "passed" if self.case.test_file else as_json(self.run.output)
        elif failure.kind == "exception":
            answer = f"raised {failure.message}" + (f" at {failure.frames[-1]}" if failure.frames else "")
        else:
            answer = f"failed: {failure.message}"
        return f"{answer} ({self.remark})" if self.remark else answer


class Scoring:
    def __init__(self, environment: Environment) -> None:
        self._environment, self._judge = environment, environment.judge
        # With the judge's own code, so that a candidate cannot change a helper that a scorer imports.
        lanes = environment.session.jobs(calls_models=False)
        self._custom = Deployment(environment, self._judge.unsealed, lanes=lanes, runs_cases=False)

    def close(self) -> None:
        self._custom.close()

    def scorer_of(self, case: Case) -> str:
        name = (case.fields.get("scorer") or self._judge.settings.scorer).strip()
        return name.lower() if name.lower() in (*assertions.SCORERS, CRITIC) else name

    def check(self, cases: Iterable[Case]) -> None:
        """Refuse a case that cannot be scored before anything is spent on the others."""
        usable = set()
        for case in cases:
            scorer = self.scorer_of(case)
            if case.test_file or case.fields.get("raises"):
                continue
            if scorer in assertions.SCORERS:
                problems = (assertions.problem_with(scorer, each) for each in assertions.alternatives(case))
                if problem := next(filter(None, problems), None):
                    raise InputError(
                        f"{case.origin}: {problem}",
                        f"Mend it, or give the case a `scorer` other than {scorer}.",
                    )
            elif scorer == CRITIC:
                self._environment.session.engine.model("critic")
                if not (
                    case.fields.get("rubric") or self._judge.settings.rubric or "expected" in case.fields
                ):
                    raise InputError(f"{case.origin}: the critic has nothing to judge by", "Add a `rubric`.")
            elif scorer not in usable:
                self._check_custom(scorer, case)
                usable.add(scorer)

    def expectation(self, case: Case) -> str:
        if case.test_file:
            return "the test passes"
        if raises := case.fields.get("raises"):
            return f"raises {raises}"
        scorer = self.scorer_of(case)
        rubric = scorer == CRITIC and (case.fields.get("rubric") or self._judge.settings.rubric)
        right = " or ".join(as_json(each.expected) for each in assertions.alternatives(case))
        wanted = [right] if "expected" in case.fields else []
        for each in case.fields.get("assert") or []:
            wanted.append(f"[{each['type']} {as_json(each['value'])}]" if "value" in each else each["type"])
        return " ".join(
            [*([] if scorer == "exact" else [f"{scorer}:"]), *([rubric] if rubric else []), *wanted]
        )

    def demand(self, case: Case) -> str | None:
        """What a hard scorer asks of this case, in words for a model."""
        scorer = self.scorer_of(case)
        if case.test_file or case.fields.get("raises") or scorer == "assert":
            return f"Wanted: {self.expectation(case)}"
        return assertions.DEMANDS.get(scorer)

    def score(self, case: Case, run: Run, *, spelt: bool = False) -> Result:
        if run.fault:
            return Result(case, run, fault=run.fault)
        if raises := case.fields.get("raises"):
            raised = run.failure.types if run.failure and run.failure.kind == "exception" else ()
            return Result(case, run, raises.rpartition(".")[2] in raised)
        if run.failure or case.test_file:
            return Result(case, run, run.failure is None and run.output == "passed")
        scorer = self.scorer_of(case)
        timeout = self._judge.settings.timeout
        if scorer in assertions.SCORERS:
            passed = assertions.passes(scorer, run.output, case, spelt=spelt, timeout=timeout)
            return Result(case, run, passed)
        if not assertions.meets_assertions(run.output, case, timeout):
            return Result(case, run)
        return self._by_critic(case, run) if scorer == CRITIC else self._by_custom(scorer, case, run)

    def _by_critic(self, case: Case, run: Run) -> Result:
        try:
            finding = criticise(self._environment, Observation.of(self._environment, case, run))
        except OutageError as error:
            return Result(case, run, fault=str(error))
        return Result(case, run, finding.passed, remark=f"critic: {finding.description}")

    def _by_custom(self, scorer: str, case: Case, run: Run) -> Result:
        scored = self._custom.run(
            {"kind": "scorer", "name": scorer}, {"args": [run.output, case.fields]}, "score"
        )
        remark = f"the scorer failed: {scored.failure.message}" if scored.failure else ""
        return Result(case, run, scored.output is True and not scored.failure, scored.fault, remark)

    def _check_custom(self, scorer: str, case: Case) -> None:
        path = self._judge.path(layout.SCORERS)
        known = ", ".join([*assertions.SCORERS, CRITIC])
        fix = f"Use one of {known}, or define `{scorer}(output, case)` in {path}."
        if not self._judge.has(layout.SCORERS):
            raise InputError(f"{case.origin}: there is no scorer named {scorer!r}", fix)
        loaded = self._custom.run({"kind": "scorer", "name": scorer}, {}, "load")
        if loaded.fault:
            raise OutageError(loaded.fault)
        if loaded.failure:
            raise InputError(
                f"{case.origin}: the scorer {scorer!r} does not load: {loaded.failure.message}", fix
            )
