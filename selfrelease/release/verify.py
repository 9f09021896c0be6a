"""`verify`: is main what the audit trail says that it is?"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from selfrelease.audit.format_1 import is_format_1
from selfrelease.audit.history import AuditRecord
from selfrelease.audit.messages import key_in
from selfrelease.audit.releases import Releases, last_passed
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import Project, blueprint_names
from selfrelease.core.errors import InputError
from selfrelease.decision.decide import RULE
from selfrelease.decision.rollback import Rollback
from selfrelease.decision.verdict import Merged, Verdict
from selfrelease.git.reader import Reader
from selfrelease.git.repository import GitError
from selfrelease.release.bypasses import Unreleased
from selfrelease.release.candidate import Candidate
from selfrelease.release.lineage import Lineage
from selfrelease.release.merged import released_paths
from selfrelease.release.redecide import MisfitError, redecide, redecide_rollback, tested_candidate
from selfrelease.release.reverting import ConflictError
from selfrelease.release.rollback_plan import plan_rollback


@dataclass(frozen=True)
class Finding:
    code: str
    commit: str
    message: str


@dataclass
class Audit:
    start: str | None
    releases: int = 0
    rollbacks: int = 0
    untested: int = 0
    untested_releases: list[str] = field(default_factory=list)
    """Their tags. An overridden pull request that has no tag yet is named by its commit."""
    failed_releases: list[str] = field(default_factory=list)
    checked: int = 0
    """The changes that passed `gate --check`, and were merged, but have no tag yet."""
    older_rule: int = 0
    """The releases whose trials were not decided again, since another version of the rule decided them."""
    faults: list[Finding] = field(default_factory=list)


class _WrongTreeError(Exception):
    pass


def verify(project: Project, since: str | None = None) -> Audit:
    with Reader(project.repository) as repository:
        return _Verifier(Releases(replace(project, repository=repository))).audit(since)


def verify_release(releases: Releases, tag: str) -> list[Finding]:
    """The faults in the records of one release."""
    return _Verifier(releases).faults_of(tag)


class _Verifier:
    def __init__(self, releases: Releases) -> None:
        self._releases, self._project, self._tip = releases, releases.project, releases.tip
        self._repository, self._decisions = releases.project.repository, releases.history.decisions()
        promotions = [each for each in reversed(self._decisions) if each.trailer("Verdict") == "promote"]
        self._moved_main = {each.key: each for each in promotions if each.moved_main}
        self._checks = self._moved_main | {each.key: each for each in promotions if each.mode == "check"}
        self._audit = Audit(None)

    def audit(self, since: str | None) -> Audit:
        repository, audit = self._repository, self._audit
        first = self._decisions[-1].trailer("Base") if self._decisions else None
        audit.start = start = repository.commit_of(since) if since else first
        if since and start is None:
            raise InputError(f"--since {since} names no commit", "Give a tag or a commit of main.")
        if start and not repository.is_ancestor(start, self._tip):
            problem = f"{self._project.main_branch} no longer has this commit."
            return replace(audit, faults=[Finding("rewritten", start, problem)])
        span = f"{start}..{self._tip}" if since else self._tip
        commits = set(repository.text("rev-list", span).split())
        made = self._made_by_the_gate(span)
        bases = {commit: record.trailer("Base") if record else None for commit, record in made.items()}
        tagged = self._tagged_by_release(commits)
        if start:
            audit.faults += self._missing(
                {each.trailer("Candidate") for each in made.values() if each}, since
            )
            self._note_statuses(commits)
            self._note_unreleased(Unreleased(repository, self._decisions, bases, tagged), start)
            audit.faults += self._wrong_tags(start)
        audit.untested = len(audit.untested_releases)
        return audit

    def faults_of(self, tag: str) -> list[Finding]:
        for commit, record, header in self._releases.tagged:
            if tag in header.releases:
                retests = [each for each in self._releases.history.on_branch(tag) if each.mode == "retest"]
                for each in [record, *(each for each in retests[:1] if each.trailer("Verdict") == "promote")]:
                    self._verify(each, commit)
        return self._audit.faults

    def _made_by_the_gate(self, span: str) -> dict[str, AuditRecord | None]:
        """Verifies each commit that claims to be a release, and gives its record."""
        made = {}
        for commit, message in self._repository.messages("--grep=^Selfrelease-Verdict: ", span).items():
            made[commit] = record = self._moved_main.get(key_in(message))
            if record:
                self._verify(record, commit)
            else:
                problem = "It claims to be a release, but no audit record has it."
                self._audit.faults.append(Finding("no-record", commit, problem))
        return made

    def _tagged_by_release(self, commits: set[str]) -> dict[str, set[str]]:
        """Verifies the records of `release`. Gives the commits that they have tested, by blueprint."""
        tested, superseded = defaultdict[str, set[str]](set), self._releases.history.superseded
        for record in self._decisions:
            commit, base = map(str, record.key)
            is_promotion = record.mode in ("merged", "retest") and record.trailer("Verdict") == "promote"
            if (
                is_promotion
                and commit in commits
                and record.commit not in superseded
                and self._verify(record, commit)
            ):
                tested[str(record.trailer("Blueprint"))].update(
                    self._repository.messages(f"{base}..{commit}")
                )
        return tested

    def _verify(self, record: AuditRecord, commit: str) -> bool:
        try:
            saved = self._bear_out(record, commit)
        except _WrongTreeError as error:
            self._audit.faults.append(Finding("untested-tree", commit, str(error)))
            return False
        except (MisfitError, ConflictError, InputError, GitError, KeyError) as error:
            problem = f"Its record {record.commit[:10]} does not hold: {error}"
            self._audit.faults.append(Finding("wrong-decision", commit, problem))
            return False
        if saved.moves_main or (saved.merged and saved.releases):
            self._audit.releases += 1
            self._audit.rollbacks += saved.rollback is not None
            self._audit.older_rule += saved.rule != RULE and bool(saved.blueprints or not saved.rollback)
        return True

    def _bear_out(self, record: AuditRecord, commit: str) -> Verdict:
        repository, saved = self._repository, record.verdict
        if repository.tree_of(commit) != saved.tree or saved.base != record.trailer("Base"):
            raise _WrongTreeError("Its tree is not the one that was tested.")
        if not repository.is_ancestor(str(saved.base), commit):
            raise _WrongTreeError("It does not descend from the base that was tested.")
        if saved.outcome != "promote" or saved.mode != record.mode:
            raise MisfitError("its verdict is no promotion")
        if saved.merged:
            self._bear_out_merged(record, saved.merged)
        elif saved.rollback and not is_format_1(record.read):  # that version merged files in another way
            self._bear_out_rollback(record, saved.rollback)
        else:
            self._decide_again(record)
        return saved

    def _decide_again(self, record: AuditRecord) -> Candidate:
        """Only the current rule is in the code, so another rule's verdict is taken as recorded."""
        saved = record.verdict
        if saved.rule != RULE or saved.mode == "rollback":
            return tested_candidate(self._project, saved)
        return redecide(self._project, saved, self._then(record) if saved.rollback else None)[0]

    def _bear_out_merged(self, record: AuditRecord, merged: Merged) -> None:
        saved = record.verdict
        candidate = tested_candidate(self._project, saved) if merged.checks else self._decide_again(record)
        name, is_same_span = str(candidate.blueprint), merged.since == candidate.base
        if merged.paths != released_paths(
            candidate if is_same_span else replace(candidate, base=merged.since)
        ):
            raise MisfitError("it names other files than those that changed")
        state = Blueprint(name, candidate.before).state_key
        for check in merged.checks:
            if (passed := self._checks.get((check.commit, check.base))) is None:
                raise MisfitError(f"no record says that {check.branch} passed")
            change = self._decide_again(passed)
            if not saved.rollback and Blueprint(name, change.before).state_key != state:
                raise _WrongTreeError(f"{check.branch} was checked against other files than main had.")
            if (passed.verdict.override and not saved.override) or saved.rollback not in (
                None,
                passed.verdict.rollback,
            ):
                raise MisfitError(f"it says something else than the check of {check.branch}")
            state = Blueprint(name, change.after).state_key
        if merged.checks and state != Blueprint(name, candidate.after).state_key:
            raise _WrongTreeError("Its files are not those that were checked.")

    def _bear_out_rollback(self, record: AuditRecord, claimed: Rollback) -> None:
        lineage, saved = Lineage(self._then(record)), record.verdict
        release = lineage.target_of(claimed)
        if release is None or (claimed.to and claimed.release not in release.tags):
            raise MisfitError(f"{claimed.release} is no earlier release")
        plan = plan_rollback(lineage, release, claimed.release if claimed.to else None)
        if plan.tree != saved.tree:
            raise _WrongTreeError(
                f"It does more than {'return to' if claimed.to else 'undo'} {claimed.release}."
            )
        candidate = tested_candidate(self._project, saved)
        if claimed.evidence == "untested":  # it claims nothing for its result
            return
        if claimed.evidence != plan.rollback.evidence:
            raise MisfitError(f"it says {claimed.evidence}, but its result needs {plan.rollback.evidence}")
        if claimed != plan.rollback:
            raise MisfitError("the releases that it undoes give up or remove other cases than it says")
        if plan.never_run and saved.rule == RULE:
            untried = replace(saved, waived=[], approved=None, override=None)
            if reasons := redecide_rollback(candidate, untried, untried, plan).reasons:
                raise MisfitError(f"its results give a hold: {reasons[0].message}")

    def _then(self, record: AuditRecord) -> Releases:
        return self._releases.as_of(record, str(record.trailer("Base")))

    def _missing(self, candidates: set[str | None], since: str | None) -> Iterator[Finding]:
        """`candidates` are those of the release commits that main has."""
        for record in self._decisions:
            commit, base = record.key
            is_there = commit in (candidates if record.moved_main else self._releases.trees)
            is_missing = (
                record.is_release and not is_there and record.commit not in self._releases.history.superseded
            )
            if is_missing and (not since or self._repository.is_ancestor(since, str(base))):
                problem = f"{self._project.main_branch} lacks what this released. Pull it, if it lags."
                yield Finding("rewritten", record.commit, problem)

    def _note_statuses(self, commits: set[str]) -> None:
        names = {name for each in self._releases.tagged for name in each.header.touched}
        for releases in map(self._releases.of, sorted(names)):
            passed = releases.index(last_passed(releases))
            for place, each in enumerate(releases):
                if each.tag and each.commit in commits and each.status != "passed":
                    is_failed = each.status == "failed"
                    (self._audit.failed_releases if is_failed else self._audit.untested_releases).append(
                        each.tag
                    )
                    if is_failed and place > passed and not Lineage(self._releases).is_rolled_back(each.tag):
                        problem = (
                            f"{each.tag} failed its test, and is still in effect. Roll it back, or mend it."
                        )
                        self._audit.faults.append(Finding("failed", each.commit, problem))

    def _note_unreleased(self, unreleased: Unreleased, start: str) -> None:
        for name, commit, check in unreleased.between(start, self._tip):
            if check is None:
                subject = self._repository.messages("-1", commit)[commit].partition("\n")[0]
                self._audit.faults.append(
                    Finding("bypass", commit, f"It changes {name} without the gate: {subject}")
                )
            elif not check.trailer("Status"):
                self._audit.checked += 1
            elif commit not in self._audit.untested_releases:
                self._audit.untested_releases.append(commit)

    def _wrong_tags(self, start: str) -> Iterator[Finding]:
        """People deploy by tags, so one that is named like a release must be where its record says."""
        recorded = {tag: each.commit for each in self._releases.tagged for tag in each.header.releases}
        names, places = blueprint_names(self._project.main_files()), self._releases.places
        reported = {each.commit for each in self._audit.faults if each.code != "bypass"}
        for tag, target in self._repository.refs("refs/tags/").items():
            if (name := re.fullmatch(r"(.*)/v\d+", tag)) and name[1] in names and recorded.get(tag) != target:
                commit = self._repository.commit_of(target) or target
                is_new = places.get(commit, -1) > places[start]
                if is_new and commit not in (recorded.get(tag), *reported):
                    yield Finding("wrong-tag", commit, f"It has the tag {tag}, which no record gives it.")
