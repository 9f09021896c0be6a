"""Puts into words what a change does to each case that it edits or removes."""

from collections.abc import Iterator

from selfrelease.blueprint.cases import Case
from selfrelease.core.text import as_json, clip
from selfrelease.decision.verdict import CaseEdit
from selfrelease.runner.harness import Harness
from selfrelease.runner.suite import Suite

MAX_CHARACTERS = 500


def edits_in(suite: Suite, harness: Harness) -> Iterator[CaseEdit]:
    def words(case: Case, other: Case) -> str:
        differing = {
            name: value
            for name, value in case.fields.items()
            if name != "expected" and (name not in other.fields or other.fields[name] != value)
        }
        text = harness.scorer.expectation(case) + (f", with {as_json(differing)}" if differing else "")
        return clip(harness.session.scrubber.scrub(text), MAX_CHARACTERS)

    for case in suite.cases:
        if (old := suite.before_edits.get(case.id)) and not case.test_file:  # only the diff shows a test's
            yield CaseEdit(case.id, words(old, case), words(case, old))
    yield from (CaseEdit(case.id, words(case, case), None) for case in suite.retired)
