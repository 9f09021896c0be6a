"""The cases that a run or a comparison consists of, pytest's included."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.case_merge import meanings_of
from selfrelease.blueprint.cases import Case, require_unique_ids
from selfrelease.core.errors import InputError, OutageError
from selfrelease.decision.trials import CaseTrials
from selfrelease.git.snapshot import Snapshot
from selfrelease.runner.runner import Runner
from selfrelease.runner.subjects import tests_subject


@dataclass
class Suite:
    cases: list[Case] = field(default_factory=list)
    added: set[str] = field(default_factory=set)
    retired: list[Case] = field(default_factory=list)
    before_edits: dict[str, Case] = field(default_factory=dict)
    """The edited cases as main has them, by id."""

    @classmethod
    def of(cls, blueprint: Blueprint, runners: Sequence[Runner]) -> "Suite":
        suite = cls(list(blueprint.cases))
        suite._collect(blueprint, blueprint.test_files, runners)
        require_unique_ids(suite.cases)
        return suite

    @classmethod
    def extended(cls, main: Blueprint, candidate: Blueprint, runners: Sequence[Runner]) -> "Suite":
        """Main's cases as main has them, and those that the candidate adds."""
        suite = cls.of(main, runners)
        known = {case.id for case in suite.cases}
        suite.cases += [case for case in candidate.cases if case.id not in known]
        changed = candidate.files(layout.TESTS).changed_from(main.files(layout.TESTS))
        files = [file for file in candidate.test_files if candidate.path(f"{layout.TESTS}/{file}") in changed]
        suite._collect(candidate, files, runners)
        suite.added = {case.id for case in suite.cases} - known
        require_unique_ids(suite.cases)
        return suite

    @classmethod
    def replaced(cls, main: Blueprint, candidate: Blueprint, runners: Sequence[Runner]) -> "Suite":
        """The candidate's cases, which a person has approved."""
        suite = cls.of(candidate, runners)
        try:
            before = {case.id: case for case in cls.of(main, runners).cases}
        except InputError:  # mending them may be what the change is for
            before = {}
        old, new = meanings_of(before.values()), meanings_of(suite.cases)
        suite.added = new.keys() - old
        suite.retired = [case for case in before.values() if case.id not in new]
        tests_differ = main.files(layout.TESTS).entries != candidate.files(layout.TESTS).entries
        suite.before_edits = {
            name: case
            for name, case in before.items()
            if name in new and (tests_differ if case.test_file else old[name] != new[name])
        }
        return suite

    @classmethod
    def recorded(
        cls, main: Blueprint, candidate: Blueprint, trials: Mapping[str, CaseTrials], *, approved: bool
    ) -> "Suite":
        """What saved trials must cover. Only pytest can list a file's tests, so those are taken as given."""
        evals = candidate if approved else main
        cases = {case.id: case for case in [*candidate.cases, *evals.cases]}
        tests = [each for each in trials if each not in cases]
        for file in dict.fromkeys([*evals.test_files, *candidate.test_files]):
            cases |= {each: Case.of_test(each, file) for each in tests if each.partition("::")[0] == file}
        known = set() if approved else {case.id for case in main.cases}
        trusted = {each for each, case in cases.items() if approved or case.test_file in main.test_files}
        added = {
            each
            for each in cases
            if (trials[each].added if each in trusted and each in trials else each not in known)
        }
        return cls(list(cases.values()), added=added)

    def _collect(self, blueprint: Blueprint, files: Sequence[str], runners: Sequence[Runner]) -> None:
        tests, found = blueprint.files(layout.TESTS), dict[str, list[str]]()

        def collect(file: str) -> None:
            listings = [each for runner in runners if (each := _tests_in(file, tests, runner)) is not None]
            # A file that no side can collect must not vanish: it is one case, which fails.
            found[file] = [node_id for listing in listings for node_id in listing] if listings else [file]

        session = runners[0].session
        session.each("Collecting tests", files, collect, session.jobs(calls_models=False))
        known = {case.id for case in self.cases if case.test_file}
        for file in files:
            new = (node_id for node_id in dict.fromkeys(found[file]) if node_id not in known)
            self.cases += [Case.of_test(node_id, file, tests) for node_id in new]


def _tests_in(file: str, tests: Snapshot, runner: Runner) -> list[str] | None:
    """The ids of a file's tests, or None if pytest cannot collect it on this side."""
    trial = runner.call(tests_subject(file), (file, {}), files=tests)
    if trial.fault:
        raise OutageError(f"{file} could not be collected: {trial.fault.message}")
    return [str(node_id) for node_id in trial.output] if isinstance(trial.output, list) else None
