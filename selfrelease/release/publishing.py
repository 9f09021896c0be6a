"""`--push`: decides what leaves this clone, and sends it in one atomic push.

A decision takes its own record and its candidate's commits with it, and nothing else.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from selfrelease.audit.history import AuditRecord, History
from selfrelease.audit.lookup import by_commit
from selfrelease.audit.trail import AUDIT_REF, extended, tip_of
from selfrelease.blueprint.credential_check import Alarm, CredentialCheck, listed
from selfrelease.blueprint.layout import AUDIT_BRANCH
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError, OutageError
from selfrelease.core.text import counted, some_of
from selfrelease.decision.rules import Reason
from selfrelease.git.refs import RefsRefusedError, RefUpdate, in_turn, update_refs
from selfrelease.git.remotes import fetch, push
from selfrelease.git.repository import Repository
from selfrelease.release.candidate import Candidate

COMMITS_LISTED = 10


class WithheldError(Exception):
    """Nothing was pushed, for this reason."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


def open_remote(repository: Repository, remote: str) -> Project:
    repository.require_whole_history()
    fetch(repository, remote)
    if not repository.refs(f"refs/remotes/{remote}/"):
        raise InputError(
            f"{remote} has no branch yet", f"Push your main branch first: `git push {remote} main`."
        )
    return Project.open(repository, remote)


def reasons_not_to_publish(candidate: Candidate) -> Iterator[Reason]:
    """As of the last fetch. Without a remote there are none."""
    project, repository, remote = candidate.project, candidate.project.repository, candidate.project.remote
    if remote is None:
        return
    if reason := unpublished(project, candidate.commit):
        yield reason
    theirs = None if candidate.blueprint else project.published_tip(candidate.branch)
    if theirs and (missing := repository.messages(f"{candidate.commit}..{theirs}")):
        rebase = shlex.join(
            ["git", "rebase", "--autostash", f"{remote}/{candidate.branch}", candidate.branch]
        )
        replace = shlex.join(["git", "push", "--force-with-lease", remote, candidate.branch])
        yield Reason(
            "branch-moved",
            f"{remote}'s {candidate.branch} has {_listed(project, missing)} that this candidate lacks. "
            f"To take that in, run `{rebase}`. If yours replaces it, run `{replace}`.",
        )


def unpublished(project: Project, commit: str) -> Reason | None:
    """Holds where the commit would take along work on the local main that the remote does not have.

    So it does where the local main has releases of its own, as their tags would be used twice.
    """
    repository, main = project.repository, project.main_branch
    if not project.remote or (local := repository.branch_tip(main)) is None:
        return None
    ahead = repository.messages(f"{project.main_tip()}..{local}")
    if not any("\nSelfrelease-Verdict: " in message for message in ahead.values()):
        new = repository.text("rev-list", commit, "--not", f"--remotes={project.remote}").split()
        ahead = {each: ahead[each] for each in new if each in ahead}
    elif not repository.is_ancestor(project.main_tip(), local):
        return _parted(project, local)
    if not ahead:
        return None
    return Reason(
        "unpublished",
        f"{main} has {_listed(project, ahead)} that {project.remote} lacks. "
        "To publish that too, pass --publish-main.",
    )


def _parted(project: Project, local: str) -> Reason:
    """Releases that were made here alone cannot follow the remote's, so their changes must be gated again."""
    repository, main, theirs = (
        project.repository,
        project.main_branch,
        f"{project.remote}/{project.main_branch}",
    )
    fork = repository.text("merge-base", local, project.main_tip())
    releases = [each for each in History(project).unpublished if each.moved_main]
    tags = [
        tag
        for each in releases
        for tag in each.verdict.releases
        if (commit := repository.target_of(f"refs/tags/{tag}")) and not repository.is_ancestor(commit, theirs)
    ]
    if not tags:
        return Reason("main-moved", f"{main} and {theirs} have parted. Run `git merge {theirs}` on {main}.")
    steps = [
        ["git", "tag", "--delete", *tags],
        ["git", "switch", "--create", "redo", main],
        ["git", "reset", "--soft", fork[:12]],
        ["git", "commit", "--message", f"Redo {', '.join(tags)}"],
        ["git", "branch", "--force", main, theirs],
    ]
    return Reason(
        "unpublished",
        f"{some_of(tags)} was released only here, and {theirs} has moved on since. To turn that back into a "
        f"candidate, run `{' && '.join(map(shlex.join, steps))}`. Then gate the branch `redo`.",
    )


def publish_main(project: Project, not_secret: Sequence[str] = ()) -> list[Reason]:
    """Sends the local main, with its releases' records and tags and its holdout scores. Or says why not."""
    repository = project.repository
    local = repository.branch_tip(project.main_branch)
    if local is None:
        return []

    def attempt() -> None:
        base = project.main_tip()
        tip = base if repository.is_ancestor(local, base) else local
        if not repository.is_ancestor(base, tip):
            raise WithheldError(_parted(project, local))
        records = _records_of_main(project, base, tip)
        tags = {
            tag: commit
            for record in records
            for tag in (record.verdict.releases if record.is_release else ())
            if (commit := repository.target_of(f"refs/tags/{tag}"))
        }
        publish_history(project, tip, tags, [record.commit for record in records], not_secret)

    try:
        in_turn(attempt)
    except WithheldError as withheld:
        return [withheld.reason]
    return []


def publish_history(
    project: Project, tip: str, tags: dict[str, str], records: Sequence[str], not_secret: Sequence[str] = ()
) -> None:
    """Sends commits of main and records that were made earlier, unless they hold a credential."""
    repository, base = project.repository, project.main_tip()
    check = CredentialCheck(repository, project.secret_variables, not_secret)
    if alarms := [*check.in_commits(tip, base), *_alarms_in_records(project, check, records)]:
        raise WithheldError(
            Reason(
                "secret",
                f"There is a credential at {listed(alarms)}, so nothing was published. Take it out of "
                "that commit. If it is no secret, pass --not-secret FILE:LINE.",
            )
        )
    trail = project.published_tip(AUDIT_BRANCH)
    updates = [
        RefUpdate(f"refs/heads/{project.main_branch}", base, tip),
        RefUpdate(AUDIT_REF, trail, extended(repository, trail, records)),
        *(RefUpdate(f"refs/tags/{tag}", None, commit) for tag, commit in tags.items()),
    ]
    publish(project, [update for update in updates if update.old != update.new])


def publish(project: Project, updates: Sequence[RefUpdate]) -> None:
    """Raises RefsRefusedError, after a fetch, if someone else was first."""
    repository, remote = project.repository, str(project.remote)
    if not updates:
        return
    branches = {
        each.ref.removeprefix("refs/heads/"): each for each in updates if each.ref.startswith("refs/heads/")
    }
    if refusal := push(repository, remote, updates):
        fetch(repository, remote)
        now = list(map(project.published_tip, branches))
        if now == [each.new for each in branches.values()]:  # it arrived, and only the answer was lost
            return
        if now != [each.old for each in branches.values()]:
            raise RefsRefusedError(f"{remote} has moved to {now}")
        raise OutageError(
            f"{remote} refused the push, so nothing is released or recorded: {refusal}",
            "Check that this credential may write to it, then run the same command again.",
        )
    # git notes what it pushed only for the branches that the clone fetches by itself.
    known = [
        RefUpdate(f"refs/remotes/{remote}/{name}", old, each.new)
        for name, each in branches.items()
        if (old := project.published_tip(name)) != each.new
    ]
    if known:
        update_refs(repository, known, "selfrelease: push")


def follow_trail(project: Project) -> list[RefUpdate]:
    """The update, if any, that gives this clone's trail the published records. Its own stay."""
    ours, both = project.repository.branch_tip(AUDIT_BRANCH), tip_of(project)
    return [] if both == ours else [RefUpdate(AUDIT_REF, ours, both)]


def _records_of_main(project: Project, base: str, tip: str) -> list[AuditRecord]:
    """Those that the remote lacks, oldest first: of main's releases and merged checks, and holdout scores."""
    repository, history = project.repository, History(project)
    local = history.unpublished
    checks = [each for each in local if each.trailer("Verdict") == "promote" and each.mode == "check"]
    merged = {
        record.commit
        for commit in (repository.messages(f"{base}..{tip}") if checks else ())
        for record in by_commit(project, checks, commit)
    }
    headers, _ = history.headers([each for each in local if each.mode == "merged"])
    released = {
        (check.commit, check.base) for _, each in headers if each.merged for check in each.merged.checks
    }

    def belongs(record: AuditRecord) -> bool:
        if record.mode == "merged" and record.commit in history.superseded:
            return False
        if record.is_release or record.mode == "retest" or record.trailer("Holdout"):
            return repository.is_ancestor(str(record.trailer("Candidate") or record.trailer("Base")), tip)
        return record.commit in merged or (record in checks and record.key in released)

    return list(filter(belongs, reversed(local)))


def _alarms_in_records(project: Project, check: CredentialCheck, records: Iterable[str]) -> Iterator[Alarm]:
    """An earlier version may have written them, and have kept the candidate's commits unchecked."""
    for record in records:
        yield from check.in_commits(record, project.main_tip(), f"{record}^")


def _listed(project: Project, messages: dict[str, str]) -> str:
    lines = (project.scrubber.mask(text).partition("\n")[0] for text in messages.values())
    subjects = (f"{commit[:10]} {line[:72]}" for commit, line in zip(messages, lines, strict=True))
    return f"{counted(len(messages), 'commit')} ({some_of(subjects, COMMITS_LISTED)})"
