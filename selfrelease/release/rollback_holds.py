"""A rollback's holds, each with the command that goes on from it."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from selfrelease.core.text import counted, some_of
from selfrelease.decision.rules import Reason
from selfrelease.decision.verdict import Verdict
from selfrelease.release.lineage import Lineage, Step, owned_by
from selfrelease.release.publishing import unpublished
from selfrelease.release.reverting import ConflictError
from selfrelease.report.text import one_line

COMMITS_NAMED, PATHS_SEARCHED = 5, 200


class Ending(NamedTuple):
    """How a rollback ended."""

    verdict: Verdict
    instead: Sequence[str] = ()
    """For a hold that another rollback gets past, the arguments of that one."""


def hold_for_ungated(lineage: Lineage, release: Step, verdict: Verdict) -> Ending | None:
    """A bare rollback is meant for the last change, so it holds where that is not the release."""
    then, now = map(lineage.snapshot, (release.commit, lineage.tip))
    direct = [step for step in lineage.after(release) if not step.header]
    for name in release.blueprints if direct else ():
        changed = set(filter(owned_by([name], then, now), now.changed_from(then)))
        if commits := _commits(lineage, direct, changed):
            tag = release.tag_of(name) or release.name
            back = ["--to", tag]
            problem = (
                f"Since {tag}, {name} was changed by {commits} outside any release. "
                f"To drop that, run {_command(back)}. To keep it and undo {tag}, run {_command([tag])}."
            )
            has_passed = release.header and lineage.releases.status_of(release.header) == "passed"
            return Ending(verdict.because(Reason("ungated", problem)), back if has_passed else [tag])
    return None


def hold_for_local_commits(lineage: Lineage, release: Step, verdict: Verdict) -> Ending | None:
    """The same with `--push`, for a change to the blueprint that only the local main has."""
    project = lineage.project
    local = project.repository.branch_tip(project.main_branch) if project.remote else None
    if local and (fork := project.repository.optional_text("merge-base", local, lineage.tip)):
        sides = lineage.snapshot(fork), lineage.snapshot(local)
        is_changed = any(map(owned_by(release.blueprints, *sides), sides[1].changed_from(sides[0])))
        if is_changed and (reason := unpublished(project, local)):
            return Ending(verdict.because(reason))
    return None


def hold_for_conflict(lineage: Lineage, release: Step, conflict: ConflictError, verdict: Verdict) -> Ending:
    later = [step for step in lineage.after(release) if lineage.standing(step) & conflict.paths.keys()]
    blocker = next(reversed([step for step in later if not step.is_rollback] or later), None)
    sides = list(map(lineage.snapshot, (release.commit, lineage.tip)))
    owners = [name for name in release.blueprints if any(map(owned_by([name], *sides), conflict.paths))]
    is_return = bool(verdict.rollback and verdict.rollback.to)
    instead: list[str] = []
    if blocker and blocker.header:
        instead = [blocker.name]
        advice = f"Undo {blocker.name} first, with {_command(instead)}."
    elif owners and not is_return:
        instead = ["--to", release.tag_of(owners[0]) or release.name]
        advice = f"Drop all that came after it first, with {_command(instead)}."
    else:
        advice = "Undo those changes first, with `git revert`."
    commits = _commits(lineage, [step for step in later if not step.header], conflict.paths.keys())
    problem = f"Later changes overlap {release.name} in {conflict}" + (f", by {commits}" if commits else "")
    message = lineage.project.scrubber.mask(f"{problem}. {advice}")
    return Ending(verdict.because(Reason("conflict", message)), instead)


def hold_for_test(lineage: Lineage, release: Step, verdict: Verdict) -> Ending:
    """Adds the ways on to the verdict of a test that did not pass."""
    first, *others = verdict.reasons
    is_return = bool(verdict.rollback and verdict.rollback.to)
    newest = (lineage.newest_in_effect(name) for name in verdict.blueprints)
    later = [step for step in newest if step in lineage.after(release) and not is_return]
    instead = [later[0].name] if first.code == "conflict" and later and later[0] else []
    advice = f" A later release may need it: undo that first, with {_command(instead)}." if instead else ""
    message = f"{first.message.rstrip('.')}.{advice} To roll back regardless, add --untested."
    return Ending(replace(verdict, reasons=[replace(first, message=message), *others]), instead)


def _command(arguments: Sequence[str]) -> str:
    return f"`{shlex.join(['selfrelease', 'rollback', *arguments])}`"


def _commits(lineage: Lineage, steps: Sequence[Step], paths: Collection[str]) -> str | None:
    """Names the commits of these steps whose changes to these files are still in effect."""
    project, named = lineage.project, []
    for step in reversed(steps):
        if own := sorted(lineage.standing(step).intersection(paths))[:PATHS_SEARCHED]:
            span = f"{step.base}..{step.commit}"
            commits = project.repository.text("rev-list", span, "--", *own).split() or [step.commit]
            messages = project.repository.messages(span)
            for commit in commits:
                subject = project.scrubber.mask(messages.get(commit, "")).partition("\n")[0]
                named.append(f"{commit[:10]} {one_line(subject, 72)}")
    return f"{counted(len(named), 'commit')} ({some_of(named, COMMITS_NAMED)})" if named else None
