"""The cases that a run or a comparison consists of, pytest's included."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.cases import Case, require_unique_ids
from selfrelease.core.errors import InputError
from selfrelease.decision.trials import CaseTrials
from selfrelease.runner.build import Build, Tests


@dataclass
class Suite:
    cases: list[Case] = field(default_factory=list)
    tests: dict[str, Tests] = field(default_factory=dict)
    """For each pytest case, the version of the test files that it runs with."""
    added: set[str] = field(default_factory=set)
    retired: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, blueprint: Blueprint, builds: Sequence[Build]) -> "Suite":
        suite = cls(list(blueprint.cases))
        suite._collect(blueprint, blueprint.test_files, builds)
        require_unique_ids(suite.cases)
        return suite

    @classmethod
    def extended(cls, main: Blueprint, candidate: Blueprint, builds: Sequence[Build]) -> "Suite":
        """Main's cases as main has them, and those that the candidate adds."""
        suite = cls.of(main, builds)
        known = {case.id for case in suite.cases}
        suite.cases += [case for case in candidate.cases if case.id not in known]
        changed = candidate.files(layout.TESTS).changed_from(main.files(layout.TESTS))
        files = [file for file in candidate.test_files if candidate.path(f"{layout.TESTS}/{file}") in changed]
        suite._collect(candidate, files, builds)
        suite.added = {case.id for case in suite.cases} - known
        require_unique_ids(suite.cases)
        return suite

    @classmethod
    def replaced(cls, main: Blueprint, candidate: Blueprint, builds: Sequence[Build]) -> "Suite":
        """The candidate's cases, which a person has approved."""
        suite = cls.of(candidate, builds)
        try:
            before = [case.id for case in cls.of(main, builds).cases]
        except InputError:  # mending them may be what the change is for
            before = []
        now = {case.id for case in suite.cases}
        suite.added, suite.retired = now.difference(before), [each for each in before if each not in now]
        return suite

    @classmethod
    def recorded(
        cls, main: Blueprint, candidate: Blueprint, trials: Mapping[str, CaseTrials], *, approved: bool
    ) -> "Suite":
        """What saved trials must cover. Only pytest can list a file's tests, so those are taken as given."""
        judge = candidate if approved else main
        cases = {case.id: case for case in [*candidate.cases, *judge.cases]}
        tests = [each for each in trials if each not in cases]
        for file in dict.fromkeys([*judge.test_files, *candidate.test_files]):
            cases |= {each: Case.of_test(each, file) for each in tests if each.partition("::")[0] == file}
        known = set() if approved else {case.id for case in main.cases}
        trusted = {each for each, case in cases.items() if approved or case.test_file in main.test_files}
        added = {
            each
            for each in cases
            if (trials[each].added if each in trusted and each in trials else each not in known)
        }
        return cls(list(cases.values()), added=added)

    def _collect(self, blueprint: Blueprint, files: Sequence[str], builds: Sequence[Build]) -> None:
        tests = Tests(blueprint.files(layout.TESTS))
        found: dict[str, list[str]] = {}

        def collect(file: str) -> None:
            listings = [listing for build in builds if (listing := build.collect(file, tests)) is not None]
            # A file that no side can collect must not vanish: it is one case, which fails.
            found[file] = [node_id for listing in listings for node_id in listing] if listings else [file]

        session = builds[0].environment.session
        session.each("Collecting tests", files, collect, session.jobs(calls_models=False))
        for file in files:
            for node_id in found[file]:
                if node_id not in self.tests:
                    self.tests[node_id] = tests
                    self.cases.append(Case.of_test(node_id, file))
