"""Step 1: runs main on the development cases, and has the blind critic label the failures."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from selfrelease.blueprint.cases import Case
from selfrelease.blueprint.splits import input_key, unseen_ids
from selfrelease.core.errors import InputError
from selfrelease.core.text import as_json, clip
from selfrelease.runner.runner import Runner
from selfrelease.runner.suite import Suite
from selfrelease.runner.symptoms import Labeller
from selfrelease.scoring.scorer import Result
from selfrelease.scoring.taxonomy import Taxonomy

FEWEST_LABELLED, MOST_LABELLED = 16, 256
NEW_LABELS_WHEN_SATURATED = 1 / 8
MOST_PASSING_RECORDS = 256
MAX_FIELD_CHARACTERS = 1000
MAX_STEPS = 6


@dataclass(frozen=True)
class Record:
    """One run, as the diagnostic script and the synthesizer get it."""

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

    records: list[Record]
    """The labelled failures, then passing runs to hold them against."""
    results: list[Result]
    """Of every case that the proposer may see, in a shuffled order."""
    taxonomy: Taxonomy
    failing: int
    cases: int

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if not record.passed]

    @property
    def records_jsonl(self) -> str:
        return "".join(as_json(each.as_json()) + "\n" for each in self.failures)


def observe(runner: Runner, taxonomy: Taxonomy) -> Observed:
    main = runner.judge
    build = runner.build(main)
    suite = Suite.of(main, [build])
    if not suite.cases:
        raise InputError(
            f"{main.name} has no cases to learn from", f"Add some under {main.path('evals/cases')}/."
        )
    trials = runner.results(build, suite, main.settings.trials)
    runner.require_scored(trials)
    worst = {each.case.id: each for each in sorted(trials, key=lambda each: not each.passed)}
    unseen = unseen_ids(suite.cases, main.settings.unseen_share)
    visible = [worst[case.id] for case in sorted(suite.cases, key=input_key) if case.id not in unseen]

    labeller = Labeller(runner, taxonomy)
    labelled = _label_until_saturated(labeller, [each for each in visible if not each.passed])
    passing = [each for each in visible if each.passed][:MOST_PASSING_RECORDS]
    records = [_record(runner, labeller, each) for each in [*labelled, *passing]]
    return Observed(records, visible, taxonomy, sum(not each.passed for each in worst.values()), len(worst))


def _label_until_saturated(labeller: Labeller, failures: Sequence[Result]) -> Sequence[Result]:
    """In doubling batches, each offered the labels of those before, until few new ones appear."""
    done = 0
    while done < min(len(failures), MOST_LABELLED):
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


def _record(runner: Runner, labeller: Labeller, result: Result) -> Record:
    def shown(text: str | None) -> str:
        return clip(runner.environment.redact(text or ""), MAX_FIELD_CHARACTERS)

    case, seen, finding = result.case, labeller.observation(result), labeller.findings.get(result.case.id)
    return Record(
        id=case.id,
        passed=result.passed,
        symptom=finding.symptom if finding else "none",
        description=finding.description if finding else "",
        input=shown(seen.input),
        expected=shown(seen.reference if _has_reference(case) else runner.scoring.expectation(case)),
        output=shown(seen.output),
        # Unlike the critic, the proposer may see where in the code it happened.
        error=shown(result.describe() if result.run.failure else ""),
        steps=[shown(f"{kind}: {text}") for step in seen.steps[-MAX_STEPS:] for kind, text in step.items()],
        tags=case.tags,
    )


def _has_reference(case: Case) -> bool:
    return "expected" in case.fields and not case.fields.get("assert")
