"""Releases for tests of what comes after one."""

from selfrelease.blueprint.project import Project
from selfrelease.decision.verdict import Verdict
from selfrelease.git.repository import Repository
from selfrelease.release.candidate import Candidate
from selfrelease.release.promotion import apply


def release_unrun(kb, files):
    """Promotes a change to `demo` as the gate would, without the time that its cases take. Gives the tag."""
    branch = kb.candidate(files, "refactor", f"change-{len(kb.git('tag').split())}")
    candidate = Candidate.pin(Project.open(Repository(kb.folder)), branch)
    verdict = Verdict(
        branch, candidate.intent, candidate.commit, candidate.base, candidate.tree, touched=["demo"]
    )
    [tag] = apply(candidate, verdict).releases
    return tag
