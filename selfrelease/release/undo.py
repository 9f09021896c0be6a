"""`rollback` and `restore`. Neither rewrites history, and neither runs anything."""

from dataclasses import replace

from selfrelease.audit.header import FlipSummary
from selfrelease.audit.history import AuditRecord, History
from selfrelease.audit.lookup import decision_for, on_branch, release_record
from selfrelease.audit.messages import trailers_of
from selfrelease.blueprint import layout
from selfrelease.blueprint.project import Project
from selfrelease.core.errors import InputError
from selfrelease.decision.policy import Intent
from selfrelease.decision.rollback import Rollback
from selfrelease.decision.rules import Reason
from selfrelease.decision.verdict import Verdict
from selfrelease.git.objects import MergeConflictError, merged_tree, store_files, write_commit, write_tree
from selfrelease.git.refs import RefsRefusedError, RefUpdate, update_refs
from selfrelease.git.snapshot import Snapshot
from selfrelease.release.candidate import Candidate
from selfrelease.release.promotion import apply
from selfrelease.report.text import one_line


def rollback(project: Project, tag: str | None, blueprint: str | None) -> Verdict:
    repository = project.repository
    repository.require_identity()
    base = project.main_tip()
    release, record = _release(project, base, tag, blueprint)
    undone = record.verdict
    name = ", ".join(undone.releases) or release[:10]
    intent = Intent(kind="refactor", summary=f"Roll back {name} ({one_line(undone.intent.summary, 100)})")
    verdict = Verdict(f"rollback/{(undone.releases or [name])[0]}", intent, base=base, mode="rollback")
    try:
        tree = tree_without(project, base, release)
    except MergeConflictError as conflict:
        problem = (
            f"Later changes to {conflict} build on {name}. Roll those back first, or propose the revert."
        )
        return verdict.because(Reason("conflict", problem))
    if tree == repository.tree_of(base):
        raise InputError(f"{name} is undone already", "`selfrelease log` shows by what.")
    commit = write_commit(repository, tree, [base], intent.summary + "\n")
    candidate = Candidate(project, verdict.branch, commit, base, tree)
    untested = replace(verdict, commit=commit, tree=tree, touched=undone.touched, diff=candidate.diff)
    return apply(candidate, replace(untested, rollback=_consequences(name, release, undone)))


def restore(project: Project, branch: str) -> tuple[str, str]:
    """Gives the branch and its commit."""
    discards = [each for each in on_branch(History(project), branch) if each.trailer("Verdict") == "discard"]
    record = discards[0] if discards else decision_for(project, branch)
    if record.trailer("Verdict") != "discard":
        raise InputError(f"{branch} was not discarded", "`selfrelease log` lists those that were.")
    branch, commit = record.verdict.branch, str(record.trailer("Candidate"))
    if project.repository.branch_tip(branch) != commit:
        try:
            update_refs(
                project.repository, [RefUpdate(f"refs/heads/{branch}", None, commit)], "selfrelease: restore"
            )
        except RefsRefusedError:
            raise InputError(
                f"Another branch has the name {branch}", f"Run `git branch NAME {commit[:12]}`."
            ) from None
    return branch, commit


def _release(project: Project, main: str, tag: str | None, blueprint: str | None) -> tuple[str, AuditRecord]:
    repository, decisions = project.repository, History(project).decisions(blueprint)
    wanted = tag and (repository.commit_of(f"refs/tags/{tag}") or repository.commit_of(tag))
    for commit, message in repository.messages("--topo-order", "--grep=^Selfrelease-Verdict: ", main).items():
        if (tag is None or commit == wanted) and (record := release_record(decisions, message)):
            return commit, record
    raise InputError(
        f"{tag} is no release on {project.main_branch}" if tag else "There is no release to roll back",
        "`selfrelease log` lists the tags. For a merged pull request, use `git revert`.",
    )


def tree_without(project: Project, main: str, release: str) -> str:
    """Main's tree, less what the release changed. Its intent stays, as part of the story."""
    repository = project.repository
    [base] = trailers_of(repository.messages("-1", release)[release])["Base"]
    before, after, now = (Snapshot.of(repository, each) for each in (base, release, main))
    changed = {path for path in after.changed_from(before) if not layout.is_in_intents(path)}
    lists = {
        path
        for path in changed
        if _is_a_list(path) and now.entries.get(path) not in (None, after.entries.get(path))
    }
    whole_files = changed - lists
    reverted = after.where(lambda path: path not in whole_files) | before.where(whole_files.__contains__)
    revert = write_commit(repository, write_tree(reverted), [release], "Revert\n")
    merged = Snapshot.of(repository, merged_tree(repository, main, revert))
    return write_tree(
        merged | store_files(repository, {path: _unlisted(path, before, after, now) for path in lists})
    )


def _is_a_list(path: str) -> bool:
    """Every release appends to these, so git would see a conflict where there is none."""
    return path.endswith((".jsonl", f"/{layout.ROUTING}"))


def _unlisted(path: str, *versions: Snapshot) -> bytes:
    before, after, now = (side.read(path).splitlines() if path in side else [] for side in versions)
    added, kept = set(after) - set(before), {*after, *now}
    lines = [line for line in now if line not in added] + [line for line in before if line not in kept]
    return b"".join(line + b"\n" for line in lines)


def _consequences(name: str, commit: str, undone: Verdict) -> Rollback:
    if undone.rollback:
        return Rollback(name, commit, given_up=undone.rollback.regained, regained=undone.rollback.given_up)
    flips = {each: FlipSummary.of(comparison.flips) for each, comparison in undone.blueprints.items()}
    return Rollback(
        name,
        commit,
        given_up={each: summary.gained for each, summary in flips.items()},
        regained={each: summary.lost for each, summary in flips.items()},
    )
