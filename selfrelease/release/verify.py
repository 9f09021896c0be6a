"""`verify`: is main what the audit trail says that it is?"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

from selfrelease.audit.format_1 import is_format_1
from selfrelease.audit.history import AuditRecord, History
from selfrelease.audit.lookup import release_record
from selfrelease.audit.messages import trailers_of
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import Project, blueprint_names
from selfrelease.core.errors import InputError
from selfrelease.decision.decide import RULE
from selfrelease.decision.rollback import Rollback
from selfrelease.decision.verdict import Verdict
from selfrelease.git.repository import GitError
from selfrelease.git.snapshot import Snapshot
from selfrelease.release.lineage import Lineage, Records, release_records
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
    """The rollbacks that skipped their test."""
    checked: int = 0
    """The changes that passed `gate --check`, and were then merged."""
    older_rule: int = 0
    """The releases whose trials were not decided again, since another version of the rule decided them."""
    faults: list[Finding] = field(default_factory=list)


def verify(project: Project, since: str | None = None) -> Audit:
    repository, tip = project.repository, project.main_tip()
    decisions = History(project).decisions()
    start = repository.commit_of(since) if since else decisions[-1].trailer("Base") if decisions else None
    if since and start is None:
        raise InputError(f"--since {since} names no commit", "Give a tag or a commit of main.")
    audit = Audit(start)
    if start and not repository.is_ancestor(start, tip):
        audit.faults.append(Finding("rewritten", start, f"{project.main_branch} no longer has this commit."))
        return audit
    releases = repository.messages("--grep=^Selfrelease-Verdict: ", f"{start}..{tip}" if since else tip)
    bases, records = {}, cache(lambda: release_records(project))
    for commit, message in releases.items():
        record = release_record(decisions, message)
        if fault := _fault_in_release(project, commit, record, records):
            audit.faults.append(fault)
        elif record:
            audit.releases += 1
            saved = record.verdict
            audit.rollbacks += saved.rollback is not None
            audit.untested += saved.rollback is not None and saved.rollback.evidence == "untested"
            audit.older_rule += saved.rule != RULE and bool(saved.blueprints or not saved.rollback)
        bases[commit] = record.trailer("Base") if record else None
    if start:
        audit.faults += _missing_releases(project, releases, since)
        audit.faults += _Bypasses(project, decisions, bases, audit).between(start, tip)
    return audit


def _fault_in_release(
    project: Project, commit: str, record: AuditRecord | None, records: Callable[[], Records]
) -> Finding | None:
    if record is None:
        return Finding("no-record", commit, "It claims to be a release, but no audit record has it.")
    repository = project.repository
    try:
        saved = record.verdict
        if repository.tree_of(commit) != saved.tree or saved.base != record.trailer("Base"):
            return Finding("untested-tree", commit, "Its tree is not the one that was tested.")
        if not repository.is_ancestor(str(saved.base), commit):
            return Finding("untested-tree", commit, "It does not descend from the base that was tested.")
        if saved.outcome != "promote":
            raise MisfitError("its verdict is no promotion")
        if saved.rollback and not is_format_1(record.read):  # that version merged files in another way
            return _fault_in_rollback(
                Lineage(project, str(saved.base), records()), commit, saved, saved.rollback
            )
        _decide_again(project, saved)
    except (MisfitError, ConflictError, InputError, GitError, KeyError) as error:
        return Finding("wrong-decision", commit, f"Its record {record.commit[:10]} does not hold: {error}")
    return None


def _fault_in_rollback(lineage: Lineage, commit: str, saved: Verdict, claimed: Rollback) -> Finding | None:
    """Raises MisfitError if the tree is right, and what the record says of it is not."""
    release = lineage.release_at(claimed.commit)
    if release is None or (claimed.to and claimed.release not in release.tags):
        raise MisfitError(f"{claimed.release} is no earlier release")
    plan = plan_rollback(lineage, release, claimed.release if claimed.to else None)
    if plan.tree != saved.tree:
        action = "return to" if claimed.to else "undo"
        return Finding("untested-tree", commit, f"It does more than {action} {claimed.release}.")
    candidate = tested_candidate(lineage.project, saved)
    if claimed.evidence == "untested":  # it claims nothing for its result
        return None
    if claimed.evidence != plan.rollback.evidence:
        raise MisfitError(f"it says {claimed.evidence}, but its result needs {plan.rollback.evidence}")
    if claimed != plan.rollback:
        raise MisfitError("the releases that it undoes give up or remove other cases than it says")
    if plan.never_run and saved.rule == RULE:
        redecide_rollback(candidate, saved, plan)
    return None


def _decide_again(project: Project, saved: Verdict) -> None:
    """Only the current rule is in the code, so another rule's verdict is taken as recorded."""
    if saved.rule == RULE:
        redecide(project, saved)
    else:
        tested_candidate(project, saved)


def _missing_releases(project: Project, releases: dict[str, str], since: str | None) -> Iterator[Finding]:
    history = History(project)
    on_main = {trailers_of(message).get("Candidate", [""])[0] for message in releases.values()}
    # A release that never left this clone gave way if the remote has another under its tag.
    published = [each for each in history.published if each.moved_main and history.unpublished]
    taken = {tag for _, header in history.headers(published)[0] for tag in header.releases}
    own, _ = history.headers([each for each in history.unpublished if each.moved_main] if taken else [])
    gave_way = {record.commit for record, header in own if taken.intersection(header.releases)}
    for record in (each for each in history.decisions() if each.commit not in gave_way):
        is_missing = record.moved_main and record.trailer("Candidate") not in on_main
        if is_missing and (not since or project.repository.is_ancestor(since, str(record.trailer("Base")))):
            yield Finding(
                "rewritten",
                record.commit,
                f"{project.main_branch} lacks what this released. Pull it, if it lags.",
            )


class _Bypasses:
    """Walks main from its tip, and steps over each release and each change that passed a check."""

    def __init__(
        self, project: Project, decisions: list[AuditRecord], bases: dict[str, str | None], audit: Audit
    ) -> None:
        self._repository, self._bases, self._audit = project.repository, bases, audit
        passed = (each for each in decisions if each.trailer("Verdict") == "promote")
        self._passed = {content for each in passed for content in each.trailers.get("Content", [])}
        self._keys: dict[str, dict[str, str]] = {}

    def between(self, start: str, tip: str) -> Iterator[Finding]:
        log = self._repository.text("rev-list", "--parents", f"{start}..{tip}").splitlines()
        parents = {commit: rest[0] for commit, *rest in map(str.split, log) if rest}
        stretch: list[str] = []
        commit: str | None = tip
        while commit:
            stretch.append(commit)
            if commit in self._bases or commit not in parents:
                yield from self._in(stretch)
                stretch = []
            commit = (self._bases.get(commit) or parents[commit]) if commit in parents else None

    def _in(self, stretch: list[str]) -> Iterator[Finding]:
        """Commits with no release among them but the last, newest first."""
        if len(stretch) < 2:
            return
        for name in sorted({name for commit in stretch for name in self._keys_at(commit)}):
            keys = [self._keys_at(commit).get(name, "none") for commit in stretch]
            place = 0
            while place < len(keys) - 1:
                earlier = range(place + 1, len(keys))
                checked = next(
                    (at for at in earlier if f"{name} {keys[at]} {keys[place]}" in self._passed), None
                )
                if keys[place] == keys[place + 1] or checked is None:
                    # `init` adds a blueprint without the gate, and there is nothing yet for it to break.
                    if keys[place + 1] not in (keys[place], "none"):
                        subject = self._repository.messages("-1", stretch[place])[stretch[place]].partition(
                            "\n"
                        )[0]
                        yield Finding(
                            "bypass", stretch[place], f"It changes {name} without the gate: {subject}"
                        )
                    place += 1
                else:
                    self._audit.checked += 1
                    place = checked

    def _keys_at(self, commit: str) -> dict[str, str]:
        if commit not in self._keys:
            snapshot = Snapshot.of(self._repository, commit)
            self._keys[commit] = {
                name: Blueprint(name, snapshot).content_key for name in blueprint_names(snapshot)
            }
        return self._keys[commit]
