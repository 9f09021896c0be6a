"""How a local branch stands to the branch that it follows, as of the last fetch."""

import shlex

from selfrelease.core.text import counted
from selfrelease.git.repository import Repository


def lag_of(repository: Repository, branch: str) -> str | None:
    """Says what the branch lacks and which command catches up. None if it lacks nothing, or is not local."""
    tip = repository.branch_tip(branch)
    if tip is None or (upstream := _upstream_of(repository, branch)) is None:
        return None
    counts = repository.text("rev-list", "--left-right", "--count", f"{tip}...{upstream}", "--")
    ahead, behind = map(int, counts.split())
    if not behind:
        return None
    name = repository.optional_text("rev-parse", "--abbrev-ref=strict", upstream) or upstream
    own = f", and has {ahead:,} of its own" if ahead else ""
    command = _catching_up(repository, branch, name, has_diverged=ahead > 0)
    return f"{branch} is {counted(behind, 'commit')} behind {name}{own}: run `{command}`."


def _upstream_of(repository: Repository, branch: str) -> str | None:
    """The configured upstream, or else the branch of the same name on the first remote that has one."""
    configured = repository.text("for-each-ref", "--format=%(upstream)", f"refs/heads/{branch}")
    namesakes = [f"refs/remotes/{remote}/{branch}" for remote in repository.remotes()]
    return next((ref for ref in [configured, *namesakes] if ref and repository.target_of(ref)), None)


def _catching_up(repository: Repository, branch: str, upstream: str, *, has_diverged: bool) -> str:
    # A rebase would rewrite commits that release tags point to.
    merge = ["merge", *([] if has_diverged else ["--ff-only"]), upstream]
    for worktree in repository.worktrees():
        if worktree.branch == branch:
            elsewhere = [] if repository.current_branch() == branch else ["-C", str(worktree.path)]
            return shlex.join(["git", *elsewhere, *merge])
    if has_diverged:
        return f"{shlex.join(['git', 'switch', branch])} && {shlex.join(['git', *merge])}"
    return shlex.join(["git", "fetch", ".", f"{upstream}:{branch}"])
