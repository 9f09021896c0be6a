"""`score`: a case and its trial give the same trial with its scores, or with the reason why it has none."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Case
from selfrelease.core.errors import InputError, OutageError
from selfrelease.core.text import as_json
from selfrelease.core.trial import Fault, Sample, Score, Trial
from selfrelease.sandbox.worker.wire import Message
from selfrelease.scoring import assertions
from selfrelease.scoring.critic import Critic, CriticInput, NoFindingError

CRITIC = "critic"

PythonScorers = Callable[[str, str, Message, Sample | None], Trial]
"""Runs the named function of evals/scorers.py in the sandbox, for a case, on a job."""


class _UnscoredError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Scorer:
    def __init__(self, evals: Blueprint, critic: Critic, python_scorers: PythonScorers) -> None:
        self._evals, self._critic, self._python_scorers = evals, critic, python_scorers

    def score(self, case: Case, trial: Trial, sample: Sample, *, spelt: bool = False) -> Trial:
        """`spelt` says that the agent can only answer in text, so that its "4" may stand for 4."""
        if trial.fault:
            return trial
        try:
            return trial.scored(self._score(case, trial, sample, spelt))
        except _UnscoredError as error:
            fault = error.fault
        except TimeoutError:
            fault = Fault(
                "scorer", f"a regular expression ran for {self._evals.settings.timeout:g} s (timeout)"
            )
        except NoFindingError as error:
            fault = Fault("scorer", "the critic gave no verdict", str(error))
        except OutageError as error:
            fault = Fault("infrastructure", "the critic's call was not answered", str(error))
        return replace(trial, fault=fault)

    def check(self, cases: Iterable[Case]) -> None:
        """Refuses a case that cannot be scored, before anything is spent on the others."""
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
                self._critic.engine.model("critic")
                if not (self.rubric_of(case) or case.fields.keys() & {"expected", "recorded_answer"}):
                    raise InputError(f"{case.origin}: the critic has nothing to judge by", "Add a `rubric`.")
            elif scorer not in usable:
                self._check_python_scorer(scorer, case)
                usable.add(scorer)

    def scorable(self, old_cases: Iterable[Case]) -> list[Case]:
        """Those cases of an earlier version that pass `check`. Their scorer may have been removed since."""
        cases = []
        for case in old_cases:
            with contextlib.suppress(InputError):
                self.check([case])
                cases.append(case)
        return cases

    def scorer_of(self, case: Case) -> str:
        name = (case.fields.get("scorer") or self._evals.settings.scorer).strip()
        return name.lower() if name.lower() in (*assertions.SCORERS, CRITIC) else name

    def rubric_of(self, case: Case) -> str | None:
        return case.fields.get("rubric") or self._evals.settings.rubric

    def expectation(self, case: Case) -> str:
        """What passes this case, for a report."""
        if case.test_file:
            return "the test passes"
        if raises := case.fields.get("raises"):
            return f"raises {raises}"
        scorer = self.scorer_of(case)
        rubric = scorer == CRITIC and self.rubric_of(case)
        right = " or ".join(as_json(each.expected) for each in assertions.alternatives(case))
        wanted = [right] if "expected" in case.fields else []
        if scorer == CRITIC and "recorded_answer" in case.fields:
            wanted.append(f"no worse than the recorded {as_json(case.fields['recorded_answer'])}")
        for each in case.fields.get("assert") or []:
            wanted.append(f"[{each['type']} {as_json(each['value'])}]" if "value" in each else each["type"])
        return " ".join(
            [*([] if scorer == "exact" else [f"{scorer}:"]), *([rubric] if rubric else []), *wanted]
        )

    def demand(self, case: Case) -> str | None:
        """What a built-in scorer asks of this case, in words for a model."""
        scorer = self.scorer_of(case)
        if case.test_file or case.fields.get("raises") or scorer == "assert":
            return f"Wanted: {self.expectation(case)}"
        return assertions.DEMANDS.get(scorer)

    def _score(self, case: Case, trial: Trial, sample: Sample, spelt: bool) -> Score:
        failure, scorer, timeout = trial.failure, self.scorer_of(case), self._evals.settings.timeout
        if raises := case.fields.get("raises"):
            raised = failure.types if failure and failure.kind == "exception" else ()
            return Score("raises", raises.rpartition(".")[2] in raised)
        if case.test_file:
            return Score("pytest", failure is None and trial.output == "passed")
        if failure:
            return Score(scorer, passed=False)
        if not assertions.meets_assertions(trial.output, case, timeout):
            return Score("assert", passed=False)
        if scorer in assertions.SCORERS:
            return Score(scorer, assertions.passes(scorer, trial.output, case, spelt=spelt, timeout=timeout))
        if scorer == CRITIC:
            return self._critic.score(CriticInput.of(case, trial, self.rubric_of(case)), case.id, sample)
        return self._by_python_scorer(scorer, case, trial, sample)

    def _by_python_scorer(self, scorer: str, case: Case, trial: Trial, sample: Sample) -> Score:
        ran = self._python_scorers(scorer, case.id, {"args": [trial.output, case.fields]}, sample)
        if ran.fault:
            raise _UnscoredError(
                replace(ran.fault, blame="scorer", message=f"in {scorer}, {ran.fault.message}")
            )
        if ran.refusals:
            raise _UnscoredError(
                Fault("scorer", f"a model call of {scorer} was refused", ran.refusals[0].message)
            )
        if ran.failure and (ran.failure.kind != "exception" or ran.abandoned):
            raise _UnscoredError(Fault("scorer", f"the scorer {scorer} gave no verdict", ran.failure.message))
        remark = f"the scorer failed: {ran.failure.message}" if ran.failure else ""
        return Score(scorer, ran.output is True, remark, ran.failure, ran.is_stale, ran.asked_a_model)

    def _check_python_scorer(self, scorer: str, case: Case) -> None:
        path = self._evals.path(layout.SCORERS)
        known = ", ".join([*assertions.SCORERS, CRITIC])
        fix = f"Use one of {known}, or define `{scorer}(output, case)` in {path}."
        if not self._evals.has(layout.SCORERS):
            raise InputError(f"{case.origin}: there is no scorer named {scorer!r}", fix)
        loaded = self._python_scorers(scorer, "nothing", {}, None)
        if loaded.fault:
            raise OutageError(str(loaded.fault))
        if loaded.failure:
            raise InputError(
                f"{case.origin}: the scorer {scorer!r} does not load: {loaded.failure.message}", fix
            )
