"""Has the blind critic label failed runs, within one taxonomy."""

from collections.abc import Sequence

from selfrelease.runner.runner import Runner
from selfrelease.scoring.critic import Finding, Observation, UnreadableFindingError, criticise, is_judged
from selfrelease.scoring.scorer import Result
from selfrelease.scoring.taxonomy import UNLABELLED, Taxonomy


class Labeller:
    def __init__(self, runner: Runner, taxonomy: Taxonomy) -> None:
        self._runner, self.taxonomy = runner, taxonomy
        self.findings: dict[str, Finding] = {}
        """By case."""
        self.unreadable: UnreadableFindingError | None = None
        """Set if a failure stayed unlabelled because the critic's replies could not be read."""

    def observation(self, result: Result) -> Observation:
        demand = self._runner.scoring.demand(result.case)
        return Observation.of(self._runner.environment, result.case, result.run, result.passed, demand)

    def is_free(self, failure: Result) -> bool:
        return is_judged(self._runner.environment, self.observation(failure))

    def label(self, failures: Sequence[Result]) -> None:
        session = self._runner.session
        waiting = [failure for failure in failures if failure.case.id not in self.findings]
        offered = self.taxonomy.offered
        found: dict[str, Finding] = {}

        def ask(failure: Result) -> None:
            try:
                found[failure.case.id] = criticise(
                    self._runner.environment, self.observation(failure), offered
                )
            except UnreadableFindingError as error:
                self.unreadable = error
                found[failure.case.id] = Finding(description="", passed=False, symptom=UNLABELLED)

        session.each("Labelling failures", waiting, ask, session.jobs(calls_models=True))
        for failure in waiting:  # in order, so that the same spelling wins on every run
            finding = found[failure.case.id]
            label = self.taxonomy.merge(finding.symptom)
            self.findings[failure.case.id] = finding.model_copy(update={"symptom": label})
