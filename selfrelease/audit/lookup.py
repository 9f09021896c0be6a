"""Finds the decision that a tag, a branch's name or a commit stands for."""

from selfrelease.audit.history import AuditRecord, History
from selfrelease.audit.messages import content_changes, key_in
from selfrelease.blueprint.layout import CANDIDATE_PREFIX
from selfrelease.blueprint.project import Project, blueprint_names
from selfrelease.core.errors import InputError
from selfrelease.git.snapshot import Snapshot


def decision_for(project: Project, ref: str) -> AuditRecord:
    history = History(project)
    found = on_branch(history, ref) or _merged_release(history, ref)
    commit = project.tip_of(ref) or project.repository.commit_of(ref)
    if not found and commit:
        found = by_commit(project, history.decisions(), commit)
    if not found:
        raise InputError(f"No decision is recorded for {ref!r}", "`selfrelease log` lists them.")
    return found[0]


def on_branch(history: History, branch: str) -> list[AuditRecord]:
    return history.on_branch(branch) or history.on_branch(CANDIDATE_PREFIX + branch)


def _merged_release(history: History, tag: str) -> list[AuditRecord]:
    """By its name, since several blueprints' tags may be on one commit."""
    merged = [each for each in history.decisions(tag.rpartition("/")[0]) if each.mode == "merged"]
    return [record for record, header in history.headers(merged)[0] if tag in header.releases]


def release_record(decisions: list[AuditRecord], message: str) -> AuditRecord | None:
    """The record of the release commit that has this message."""
    key = key_in(message)
    return next((each for each in decisions if each.key == key and each.moved_main), None)


def by_commit(project: Project, decisions: list[AuditRecord], commit: str) -> list[AuditRecord]:
    """Those about a record, a candidate, a release, or a commit that squashes a candidate."""
    repository = project.repository
    if direct := [each for each in decisions if commit in (each.commit, each.trailer("Candidate"))]:
        return direct
    if release := release_record(decisions, repository.messages("-1", commit)[commit]):
        return [release]
    parent = repository.commit_of(f"{commit}^")
    if parent is None:
        return []
    before, after = (Snapshot.of(repository, each) for each in (parent, commit))
    changes = set(content_changes(blueprint_names(after), before, after))
    return [each for each in decisions if changes.intersection(each.trailers.get("Content", []))]
