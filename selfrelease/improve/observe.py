"""Step 1: runs main on the development cases, and has the blind critic label the failures."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.splits import input_key, unseen_ids
from selfrelease.core.errors import InputError
from selfrelease.core.text import as_json, clip
from selfrelease.core.trial import Trial
from selfrelease.core.trial_log import TrialLog, TrialWriter
from selfrelease.runner.harness import Harness
from selfrelease.runner.live_data import LiveData, is_in_a_public_log
from selfrelease.runner.suite import Suite
from selfrelease.runner.symptoms import FailedCase, Labeller
from selfrelease.scoring.taxonomy import Taxonomy

FEWEST_LABELLED, MOST_LABELLED = 16, 256
NEW_LABELS_WHEN_SATURATED = 1 / 8
MOST_PASSING_RECORDS = 256
MAX_FIELD_CHARACTERS = 1000
MAX_STEPS = 6


@dataclass(frozen=True)
class TrialRecord:
    """One trial, as the diagnostic script and the synthesizer get it."""

    id: str
    passed: bool
    symptom: str
    description: str
    input: str
    expected: str
    output: str
    error: str
    steps: list[str]
    tags: list[str]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Observed:
    """Nothing here comes from an unseen case, except for the counts."""

    records: list[TrialRecord]
    """The labelled failures, then passing runs to hold them against."""
    visible: list[tuple[Case, Trial]]
    """Every case that the proposer may see, in a shuffled order, with its worst trial less the trace."""
    taxonomy: Taxonomy
    failing: int
    cases: int

    @property
    def failures(self) -> list[TrialRecord]:
        return [record for record in self.records if not record.passed]

    @property
    def records_jsonl(self) -> str:
        return "".join(as_json(each.as_json()) + "\n" for each in self.failures)


def observe(harness: Harness, taxonomy: Taxonomy, live: LiveData) -> Observed:
    """`live` gets each trial that a model is shown."""
    main = harness.evals
    runner = harness.runner(main)
    cases = Suite.of(main, [runner]).cases
    if not cases:
        raise InputError(
            f"{main.name} has no cases to learn from", f"Add some under {main.path('evals/cases')}/."
        )
    writer = TrialWriter(len(cases), harness.session.scrubber)
    trials = harness.run_suite(runner, cases, writer)
    harness.require_scored(list(map(_without_detail, trials)) if is_in_a_public_log(main) else trials)
    worst = {each.case: each for each in sorted(trials, key=lambda each: not each.passed)}
    unseen = unseen_ids(cases, main.settings.unseen_share)
    visible = [(case, worst[case.id]) for case in sorted(cases, key=input_key) if case.id not in unseen]

    labeller = Labeller(harness, taxonomy)
    failing = _whole_trials(writer.log, [case for case, trial in visible if not trial.passed][:MOST_LABELLED])
    passing = _whole_trials(
        writer.log, [case for case, trial in visible if trial.passed][:MOST_PASSING_RECORDS]
    )
    shown = [*_label_until_saturated(labeller, failing), *passing]
    for _, trial in shown:
        live.add_trial(trial)
    records = [_record(harness, labeller, *each) for each in shown]
    return Observed(records, visible, taxonomy, sum(not each.passed for each in worst.values()), len(worst))


def _without_detail(trial: Trial) -> Trial:
    return replace(trial, fault=replace(trial.fault, detail="")) if trial.fault else trial


def _whole_trials(log: TrialLog, cases: Sequence[Case]) -> list[tuple[Case, Trial]]:
    """Each case's worst trial, with its trace, and scrubbed."""
    found = {
        case: logged.trial("main", passed=False) for case, logged in log.cases(each.id for each in cases)
    }
    return [(case, trial) for case in cases if (trial := found[case.id])]


def _label_until_saturated(labeller: Labeller, failures: Sequence[FailedCase]) -> Sequence[FailedCase]:
    """In doubling batches, each offered the labels of those before, until few new ones appear."""
    done = 0
    while done < len(failures):
        batch = failures[done : max(2 * done, 1)]
        before = {finding.symptom for finding in labeller.findings.values()}
        labeller.label(batch)
        done += len(batch)
        new = {finding.symptom for finding in labeller.findings.values()} - before
        if done >= FEWEST_LABELLED and len(new) <= len(batch) * NEW_LABELS_WHEN_SATURATED:
            break
    if labeller.unreadable and not any(finding.description for finding in labeller.findings.values()):
        raise labeller.unreadable
    return failures[:done]


def _record(harness: Harness, labeller: Labeller, case: Case, trial: Trial) -> TrialRecord:
    def shown(text: str | None) -> str:
        return clip(text or "", MAX_FIELD_CHARACTERS)

    scrub = harness.session.scrubber.scrub
    seen, finding = labeller.critic_input(case, trial), labeller.findings.get(case.id)
    return TrialRecord(
        id=case.id,
        passed=bool(trial.passed),
        symptom=finding.symptom if finding else "none",
        description=shown(finding.description if finding else ""),
        input=shown(scrub(seen.input)),
        expected=shown(scrub(seen.reference if _has_reference(case) else harness.scorer.expectation(case))),
        output=shown(seen.output),
        # Unlike the critic, the proposer may see where in the code it happened.
        error=shown(trial.describe() if trial.failure else ""),
        steps=[shown(f"{kind}: {text}") for kind, text in seen.steps[-MAX_STEPS:]],
        tags=case.tags,
    )


def _has_reference(case: Case) -> bool:
    return "expected" in case.fields and not case.fields.get("assert")
