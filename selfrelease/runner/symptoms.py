"""Has the blind critic label failed trials, within one taxonomy."""

from collections.abc import Sequence

from selfrelease.blueprint.cases import Case
from selfrelease.core.trial import Trial
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import LiveData
from selfrelease.scoring.critic import CriticInput, Finding, NoFindingError
from selfrelease.scoring.taxonomy import UNLABELLED, Taxonomy

FailedCase = tuple[Case, Trial]


class Labeller:
    def __init__(self, harness: Harness, taxonomy: Taxonomy) -> None:
        self._harness, self.taxonomy = harness, taxonomy
        self._live = LiveData(harness.evals)
        self.findings: dict[str, Finding] = {}
        """By case."""
        self.unreadable: NoFindingError | None = None
        """Set if a failure stayed unlabelled because the critic gave no usable reply."""

    def critic_input(self, case: Case, trial: Trial) -> CriticInput:
        scorer = self._harness.scorer
        return CriticInput.of(case, trial, scorer.rubric_of(case) or scorer.demand(case))

    def is_free(self, failure: FailedCase) -> bool:
        return self._harness.critic.has_labelled(self.critic_input(*failure))

    def label(self, failures: Sequence[FailedCase]) -> None:
        session, offered = self._harness.session, self.taxonomy.offered
        waiting = {
            case.id: self.critic_input(case, trial)
            for case, trial in failures
            if case.id not in self.findings
        }
        found: dict[CriticInput, Finding] = {}

        def ask(seen: CriticInput) -> None:
            try:
                found[seen] = self._harness.critic.label(seen, offered)
            except NoFindingError as error:
                self.unreadable = error
                found[seen] = Finding(description="", passed=False, symptom=UNLABELLED)

        distinct = list(dict.fromkeys(waiting.values()))
        session.each("Labelling failures", distinct, ask, session.jobs(calls_models=True))
        trials = {case.id: trial for case, trial in failures}
        for case, seen in waiting.items():  # in order, so that the same spelling wins on every run
            label = found[seen].symptom
            if label not in self.taxonomy:  # a new label is committed
                label = self._live.label_without(label, trials[case])
            label = self.taxonomy.merge(label)
            self.findings[case] = found[seen].model_copy(update={"symptom": label})
