"""The gate's first step: a candidate that adds a credential is not read, run, recorded or published."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from selfrelease.blueprint.blueprint import Blueprint
from selfrelease.blueprint.credential_check import CredentialCheck, clearing_flags, listed
from selfrelease.blueprint.project import passed_variables
from selfrelease.decision.policy import Intent
from selfrelease.decision.rules import Reason
from selfrelease.decision.verdict import Verdict
from selfrelease.git.objects import write_tree
from selfrelease.release.candidate import Candidate
from selfrelease.report.text import one_line


def check_credentials(candidate: Candidate, not_secret: Sequence[str] = ()) -> Verdict:
    """A hold with `secret`, or else a verdict with no reason, whose `not_secret` the record should keep."""
    project = candidate.project
    variables = project.secret_variables | passed_variables(candidate.after)
    check = CredentialCheck(project.repository, variables, not_secret)
    if candidate.blueprint:  # main's history has it for good, so only what would be released counts
        shipped = Blueprint(candidate.blueprint, candidate.after).unsealed
        paths = filter(shipped.__contains__, candidate.changed if candidate.mode == "merged" else ())
        alarms = check.in_files(shipped.read_many(paths), candidate.before)
        advice = "Change it at its provider, and take it out of main"
    else:
        alarms = check.in_commits(candidate.commit, candidate.base)
        advice = "Take it out of that commit, as a later commit would leave it in the history"
    verdict = replace(unread(candidate), not_secret=sorted(check.cleared))
    if not alarms:
        return verdict
    flags = shlex.join(clearing_flags(alarms))
    return verdict.because(
        Reason(
            "secret", f"It adds a credential at {listed(alarms)}. {advice}. If it is no secret, pass {flags}."
        )
    )


def diff_without_credentials(candidate: Candidate, paths: Sequence[str] | None = None) -> str:
    """The diff of these files, or of all, less each that holds a credential. No scrubber knows half a key."""
    project, before, after = candidate.project, candidate.before, candidate.after
    check = CredentialCheck(project.repository, project.secret_variables | passed_variables(after))
    paths = candidate.changed if paths is None else paths
    withheld = {
        path
        for side in (before, after)
        for path, content in side.read_many(filter(side.__contains__, paths)).items()
        if check.holds_one(content)
    }
    notes = [
        f"{one_line(path)} changes too. It holds a credential, so it is not shown.\n"
        for path in sorted(withheld)
    ]
    if not (left_out := set(candidate.changed).difference(paths) | withheld):
        return candidate.diff
    shown = after.where(lambda path: path not in left_out) | before.where(left_out.__contains__)
    return "".join(notes) + replace(candidate, tree=write_tree(shown)).diff


def unread(candidate: Candidate) -> Verdict:
    """A verdict that names the candidate, and quotes nothing of it."""
    intent = Intent(kind="refactor", summary="not read")
    return Verdict(candidate.branch, intent, candidate.commit, candidate.base, mode=candidate.mode)
