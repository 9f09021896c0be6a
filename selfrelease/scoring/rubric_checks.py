"""Has the critic judge one trial's `llm-rubric` and `factuality` assertions."""

from dataclasses import replace
from typing import Any

from selfrelease.blueprint.assertions import Assertion
from selfrelease.blueprint.cases import Case
from selfrelease.core.text import as_text
from selfrelease.core.trial import Sample, Trial
from selfrelease.scoring.critic import Critic, CriticInput

AGREES = "The answer states nothing that contradicts this, though it may say more or less: "


class RubricChecks:
    def __init__(self, critic: Critic, case: Case, trial: Trial, sample: Sample) -> None:
        self._critic, self._case, self._trial, self._sample = critic, case, trial, sample
        self.was_asked = self.is_stale = False

    def judge(
        self, kind: str, assertion: Assertion, output: Any, *, weighed: bool
    ) -> tuple[bool, float | None, str]:
        """Whether it passes, its score if a threshold needs one, and the critic's words."""
        is_about_facts, threshold = kind == "factuality", assertion.get("threshold")
        rubric = (AGREES if is_about_facts else "") + as_text(assertion["value"])
        seen = replace(
            CriticInput.of(self._case, self._trial, rubric),
            output=as_text(output),
            wants_a_score=not is_about_facts and (weighed or threshold is not None),
        )
        finding, is_stale = self._critic.finding(seen, self._case.id, self._sample)
        self.was_asked, self.is_stale = True, self.is_stale or is_stale
        score = getattr(finding, "score", None)
        if score is not None and score < (threshold or 0):
            return False, score, f"critic: {finding.description} Scored {score:g}, under {threshold:g}"
        return finding.passed, score, f"critic: {finding.description}"
