"""The gate's first step: a candidate that adds a credential is not read, run, recorded or published."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from selfrelease.blueprint.credential_check import CredentialCheck, clearing_flags, listed
from selfrelease.blueprint.project import passed_variables
from selfrelease.decision.policy import Intent
from selfrelease.decision.rules import Reason
from selfrelease.decision.verdict import Verdict
from selfrelease.release.candidate import Candidate


def check_credentials(candidate: Candidate, not_secret: Sequence[str] = ()) -> Verdict:
    """A hold with `secret`, or else a verdict with no reason, whose `not_secret` the record should keep."""
    project = candidate.project
    variables = project.secret_variables | passed_variables(candidate.after)
    check = CredentialCheck(project.repository, variables, not_secret)
    alarms = check.in_commits(candidate.commit, candidate.base)
    verdict = replace(unread(candidate), not_secret=sorted(check.cleared))
    if not alarms:
        return verdict
    return verdict.because(
        Reason(
            "secret",
            f"It adds a credential at {listed(alarms)}. Take it out of that commit, as a later commit would "
            f"leave it in the history. If it is no secret, pass {shlex.join(clearing_flags(alarms))}.",
        )
    )


def unread(candidate: Candidate) -> Verdict:
    """A verdict that names the candidate, and quotes nothing of it."""
    intent = Intent(kind="refactor", summary="not read")
    return Verdict(candidate.branch, intent, candidate.commit, candidate.base, mode=candidate.mode)
