"""`release`: tests the untested releases, then tags what has reached main since. It never moves main."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from selfrelease.audit.header import Header
from selfrelease.audit.history import AuditRecord, History
from selfrelease.audit.releases import (
    Release,
    Releases,
    accepted_losses,
    last_passed,
    since_last_passed,
    twin_among,
)
from selfrelease.blueprint import layout
from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.project import Project, blueprint_names
from selfrelease.decision.policy import Intent
from selfrelease.decision.rules import Reason
from selfrelease.decision.verdict import Check, Merged, Verdict
from selfrelease.git.refs import await_turn
from selfrelease.git.snapshot import Snapshot
from selfrelease.release.candidate import Candidate
from selfrelease.release.credentials import diff_without_credentials
from selfrelease.release.engine_change import runs_on_other_settings
from selfrelease.release.evidence import from_checks
from selfrelease.release.grants import Grants
from selfrelease.release.lineage import Lineage, owned_by
from selfrelease.release.promotion import apply
from selfrelease.release.publishing import publish_main

Test = Callable[[Candidate, Grants, Callable[[Verdict], Verdict] | None], Verdict]
"""Compares a candidate with its base, and passes the verdict through the function, unless that is None."""


@dataclass(frozen=True)
class Request:
    commit: str
    """Of main: what is to be released."""
    grants: Grants
    dry_run: bool = False
    retests_a_failure: bool = False
    """If the newest release has failed, it is tested again, as with a waiver for what it lost."""


class _OvertakenError(Exception):
    """Another command has released the blueprint meanwhile."""


def release(project: Project, request: Request, test: Test) -> list[Verdict]:
    """The decisions in order. There are none if nothing is new."""
    repository = project.repository
    project.require_the_trail()
    if not request.dry_run:
        repository.require_identity()
    await_turn(repository)
    verdicts: list[Verdict] = []
    while True:
        releases = Releases(project)
        if reason := _reason_to_wait(releases):
            return [held_release(project, reason)]
        try:
            for name in blueprint_names(Snapshot.of(repository, request.commit)):
                for verdict in _Releaser(releases, name, request, test).verdicts():
                    verdicts.append(verdict)
        except _OvertakenError:
            verdicts = [each for each in verdicts if each.is_release or each.status in ("passed", "failed")]
        else:
            return verdicts


def publish_first(project: Project, not_secret: Sequence[str] = ()) -> list[Verdict]:
    """`--publish-main`. Gives a hold if that fails."""
    return [held_release(project, reason) for reason in publish_main(project, not_secret)]


def held_release(project: Project, reason: Reason) -> Verdict:
    intent = Intent(kind="refactor", summary="Release what is new")
    return Verdict(project.main_branch, intent, mode="merged").because(reason)


def _reason_to_wait(releases: Releases) -> Reason | None:
    """Either way, a tag made here could be one that stands for another commit elsewhere."""
    project, history = releases.project, releases.history
    if behind := project.behind():
        return Reason("main-moved", behind)
    own = [each for each in history.unpublished if each.is_release and each.mode == "merged"]
    if project.remote and any(each.commit not in history.superseded for each in own):
        problem = f"This clone has releases that {project.remote} lacks."
        return Reason("unpublished", f"{problem} To publish them, pass --publish-main.")
    return None


class _Releaser:
    """Works through one blueprint. `known` follows each decision, since a dry run records none."""

    def __init__(self, releases: Releases, name: str, request: Request, test: Test) -> None:
        self._releases, self._name, self._request, self._test = releases, name, request, test
        self._project, self._transitions = releases.project, releases.transitions(name)
        self._known, self._recorded = releases.of(name), self._count(releases.history)

    def verdicts(self) -> Iterator[Verdict]:
        places = self._releases.places
        if places[self._known[-1].commit] > places[self._request.commit]:
            return
        for place, each in enumerate(self._known):
            twin = twin_among(self._known[:place], each.state) if each.status == "untested" else None
            if twin and twin.status != "untested" and each.header and not each.header.skipped_its_test:
                self._known[place] = replace(each, status=twin.status)
            elif self._awaits_a_test(place):
                yield (verdict := self._retest(place))
                if verdict.outcome != "hold" and verdict.status:
                    self._known[place] = replace(each, status=verdict.status)
        for commit, rollback in self._stops():
            state = self._releases.state(self._name, commit)
            if new := self._tag(commit, state, rollback):
                if new.is_release:
                    latest = self._releases.following(self._known, self._name, commit, Header.of(new), state)
                    self._known.append(latest)
                    new = replace(new, known_status=latest.status)
                yield new

    def _awaits_a_test(self, place: int) -> bool:
        each = self._known[place]
        if each.status == "failed":
            return self._request.retests_a_failure and place == len(self._known) - 1
        if each.status == "passed" or not each.header:
            return False
        if each.header.override:
            return not self._lineage.is_rolled_back(str(each.tag))
        return not any(later.status == "passed" for later in self._known[place:])

    def _retest(self, place: int) -> Verdict:
        each, earlier = self._known[place], self._known[:place]
        assert each.header and each.tag
        tags, intent = [each.tag], Intent(kind="refactor", summary=each.header.intent.summary)
        candidate = Candidate.on_main(
            self._project, self._name, last_passed(earlier).commit, each.commit, each.tag
        )
        grants = self._grants(self._known[: place + 1], each.commit, self._state(each))

        def described(verdict: Verdict) -> Verdict:
            diff = diff_without_credentials(candidate, released_paths(candidate))
            return replace(verdict, intent=intent, touched=[self._name], releases=tags, diff=diff)

        return self._tested(candidate, replace(grants, override=None), described)

    def _stops(self) -> Iterator[tuple[str, AuditRecord | None]]:
        """The commits to release. A merged rollback is a release of its own, and comes with its check."""
        last, tip, name = self._known[-1].commit, self._request.commit, self._name
        merged = (each.header.merged for each in self._known if each.header and each.header.merged)
        released = {(check.commit, check.base) for each in merged for check in each.checks}
        rollbacks = {
            (each.state_of(name, "main"), each.state_of(name, "candidate")): each
            for each in self._transitions.checked_rollbacks
            if each.key not in released
        }
        span = ("rev-list", "--first-parent", "--reverse", f"{last}..{tip}")
        for commit in self._project.repository.text(*span).split() if rollbacks else ():
            if check := rollbacks.get((self._releases.state(name, last), self._releases.state(name, commit))):
                # What came before it unchecked may be the very thing that it undoes.
                if self._transitions.between(
                    self._state(last_passed(self._known)), self._releases.state(name, last)
                ):
                    yield last, None
                yield commit, check
            last = commit
        yield tip, None

    def _tag(self, commit: str, state: str, rollback: AuditRecord | None) -> Verdict | None:
        """None where the blueprint is as its last release has it."""
        last, passed = self._known[-1], last_passed(self._known)
        if not last.header and (chain := self._transitions.between("none", state)):  # a pull request added it
            parent = self._project.repository.commit_of(f"{last.commit}^") or last.commit
            return self._from_checks(parent, parent, commit, chain)
        if rollback:
            return self._from_checks(last.commit, last.commit, commit, [rollback], is_rollback=True)
        if state == self._state(last):
            return None
        if chain := self._transitions.between(self._state(passed), state):
            return self._from_checks(passed.commit, last.commit, commit, chain)

        # A release that has not passed may have lost cases, so it is a baseline only for its own undoing.
        base = last if state == self._state(passed) else passed
        candidate = Candidate.on_main(self._project, self._name, base.commit, commit)
        grants = self._grants(self._known, commit, state)
        since_last = self._headers(
            self._transitions.between(self._state(last), state, or_untested=True) or []
        )
        for each in since_last:
            if each.override and not grants.override:
                grants = replace(grants, override=each.override.reason, by=grants.by or each.granted_by)
        return self._tested(
            candidate, grants, lambda verdict: self._as_merged(verdict, candidate, last.commit, [])
        )

    def _from_checks(
        self, base: str, since: str, commit: str, chain: Sequence[AuditRecord], *, is_rollback: bool = False
    ) -> Verdict:
        candidate = Candidate.on_main(self._project, self._name, base, commit)
        verdict, checks = from_checks(candidate, chain)
        verdict = replace(verdict, rollback=chain[0].verdict.rollback if is_rollback else None)
        verdict = self._as_merged(verdict, candidate, since, checks)
        return verdict if self._request.dry_run else self._apply(candidate, verdict)

    def _tested(
        self, candidate: Candidate, grants: Grants, described: Callable[[Verdict], Verdict]
    ) -> Verdict:
        if self._request.dry_run:
            return described(self._test(candidate, grants, None))
        return self._test(candidate, grants, lambda verdict: self._apply(candidate, described(verdict)))

    def _as_merged(self, verdict: Verdict, candidate: Candidate, since: str, checks: list[Check]) -> Verdict:
        change = candidate if since == candidate.base else replace(candidate, base=since)
        paths = released_paths(change)
        is_unaffected = change is candidate and not verdict.override and verdict.unaffected == verdict.touched
        return replace(
            verdict,
            touched=[self._name],
            unaffected=[self._name] if is_unaffected else [],
            merged=Merged(since, paths, checks),
            diff=diff_without_credentials(change, paths),
        )

    def _grants(self, known: Sequence[Release], commit: str, state: str) -> Grants:
        """The user's, with what was granted on the way from the last release that passed."""
        own, passed = self._request.grants, last_passed(known)
        chain = self._transitions.between(self._state(passed), state, or_untested=True)
        headers = [*self._headers(chain or []), *since_last_passed(known)]
        waivers = [*accepted_losses(self._name, headers), *own.waivers]
        # An approval covers all of it only if every change on the way has been through the gate.
        is_approved = any(
            (each.approved or each.rollback)
            and (chain or (each.base, each.commit) == (passed.commit, commit))
            for each in headers
        )
        granters = [own.by, *(each.granted_by for each in headers)]
        return replace(
            own,
            approve=commit if is_approved else own.approve,
            waivers=list({each.case: each for each in waivers}.values()),
            by=", ".join(dict.fromkeys(filter(None, granters))) or None,
        )

    def _apply(self, candidate: Candidate, verdict: Verdict) -> Verdict:
        def confirm() -> None:
            if self._count(History(self._project)) != self._recorded:
                raise _OvertakenError

        applied = apply(candidate, verdict, confirm)
        self._recorded += applied.is_release
        return applied

    def _count(self, history: History) -> int:
        return sum(
            each.is_release and self._name in each.trailers.get("Blueprint", []) for each in history.shared
        )

    def _headers(self, records: Sequence[AuditRecord]) -> list[Header]:
        return [header for _, header in self._releases.history.headers(records)[0]]

    def _state(self, each: Release) -> str:
        return each.state or self._releases.state(self._name, each.commit)

    @cached_property
    def _lineage(self) -> Lineage:
        return Lineage(self._releases)


def released_paths(change: Candidate) -> list[str]:
    """The changed files that belong to its blueprint, or that it sees and no other blueprint owns."""
    name, sides = str(change.blueprint), (change.before, change.after)
    blueprint, is_own = Blueprint(name, change.after), owned_by([name], *sides)
    is_anothers = owned_by({other for side in sides for other in blueprint_names(side)} - {name}, *sides)
    sees_all = blueprint.has_readable_settings and blueprint.reaches_outside

    def is_released(path: str) -> bool:
        if path == layout.CONFIG:
            return runs_on_other_settings(change, blueprint)
        return is_own(path) or (sees_all and not layout.locate(path) and not is_anothers(path))

    return list(filter(is_released, change.changed))
